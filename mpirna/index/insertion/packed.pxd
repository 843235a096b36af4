# Packed arrays, and the new suffixes that go into them.
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    KEY_BASES = 14
    MISSING_BITS = 4

# The key is the first bases, with T from an N or a spacer on, and below them how many were so replaced.
# Keys never fall along the suffix array.
cdef struct Suffix:
    int64_t place  # How many old suffixes come before it.
    uint32_t start  # In the junctions' text.
    uint32_t key

cdef struct Packer:
    uint8_t* out
    uint64_t word
    int filled


cdef inline uint64_t word_at(const uint8_t* at) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, at, 8)
    return word


cdef inline uint64_t entry_of(const uint8_t* array, int64_t number, int bits) noexcept nogil:
    return word_at(array + (number * bits >> 3)) >> (number * bits & 7) & (1ULL << bits) - 1


cdef inline void pack(Packer* packer, uint64_t entry, int bits) noexcept nogil:
    """It writes a whole word."""
    cdef uint64_t word = packer.word | entry << packer.filled
    cdef int filled = packer.filled + bits
    memcpy(packer.out, &word, 8)
    packer.out += filled >> 3
    packer.word, packer.filled = word >> (filled & ~7), filled & 7


cdef inline int64_t prefix_of(uint32_t key, int length) noexcept nogil:
    return key >> MISSING_BITS + 2 * (KEY_BASES - length)


cdef inline int bases_in(uint32_t key) noexcept nogil:
    return KEY_BASES - (key & (1 << MISSING_BITS) - 1)


cdef inline int64_t first_prefix(int length) noexcept nogil:
    """Where the table's prefixes of that length begin."""
    return ((1LL << 2 * length) - 4) // 3
