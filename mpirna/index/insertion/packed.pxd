# Packed arrays, and the new suffixes that go into them.
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    KEY_BASES = 14
    MISSING_BITS = 4

# A suffix's key has 32 bits:
#
#   bits 4 to 31   its first 14 bases, two bits each, with the first base highest
#   bits 0 to 3    how many of those bases are missing
#
# The bases from an N or a spacer on are missing, and are written as T. So keys never fall along the suffix array.
cdef struct Suffix:
    # This is how many old suffixes come before it. The fields have the names of those in the numpy type SUFFIX.
    int64_t old_before
    # This is its offset in the junctions' text.
    uint32_t start
    uint32_t key

# In a packed array, entry n of b bits takes the bits from n * b on. Each byte is filled from its lowest bit up.
cdef struct Packer:
    # This is the first byte that is not full. Its lowest `filled` bits are taken, and `word` holds them.
    uint8_t* out
    uint64_t word
    int filled


cdef inline uint64_t word_at(const uint8_t* at) noexcept nogil:
    """Return the eight bytes from `at` on as one number. They need not be aligned in memory."""
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline uint64_t entry_of(const uint8_t* array, int64_t number, int bits) noexcept nogil:
    """Return the entry with the index `number` of a packed `array`, whose entries have `bits` bits."""
    cdef int64_t first_bit = number * bits
    cdef uint64_t word = word_at(array + (first_bit >> 3))
    return (word >> (first_bit & 7)) & ((1ULL << bits) - 1)


cdef inline void pack(Packer* packer, uint64_t entry, int bits) noexcept nogil:
    """Append an `entry` of `bits` bits to a packed array. This writes a whole word, so it needs eight bytes of room."""
    cdef uint64_t word = packer.word | (entry << packer.filled)
    cdef int filled = packer.filled + bits
    memcpy(packer.out, &word, 8)
    packer.out += filled >> 3
    packer.word = word >> (filled & ~7)
    packer.filled = filled & 7


cdef inline int64_t prefix_of(uint32_t key, int length) noexcept nogil:
    """Return the first `length` bases of `key` as a number."""
    return key >> (MISSING_BITS + 2 * (KEY_BASES - length))


cdef inline int bases_in(uint32_t key) noexcept nogil:
    """Return how many of the key's bases are not missing."""
    return KEY_BASES - (key & ((1 << MISSING_BITS) - 1))


cdef inline int64_t first_prefix(int length) noexcept nogil:
    """Return the index in the prefix table at which the prefixes of `length` bases begin."""
    return ((1LL << (2 * length)) - 4) // 3
