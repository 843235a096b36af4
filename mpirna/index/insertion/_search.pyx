# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Sorting the new junctions' suffixes, and finding where they belong among the old ones.

A text has one byte a base: 0 to 3 for A, C, G and T, 4 for N, and 5 for a spacer. Suffixes end at a spacer.
"""
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mpirna.index.insertion.packed cimport (
    KEY_BASES, MISSING_BITS, Suffix, bases_in, entry_of, first_prefix, prefix_of, word_at,
)

import numpy as np

cdef extern from "stdlib.h":
    uint64_t __builtin_bswap64(uint64_t) nogil
    int __builtin_ctzll(uint64_t) nogil
    void __builtin_prefetch(const void*) nogil
    void qsort_r(void*, size_t, size_t, int (*)(const void*, const void*, void*) noexcept nogil, void*) nogil

cdef enum:
    # A suffix's bin is given by so many of its first bases.
    BIN_BASES = 6
    # The memory for a search is fetched so many suffixes ahead, from about so many points of its range.
    AHEAD = 8

BINS = 1 << (2 * BIN_BASES)
LONGEST_PREFIX = KEY_BASES

# This has the lowest bit of each byte of a word.
cdef uint64_t LOW_BITS = 0x0101010101010101ULL
# This is the key in which all bases are missing. The layout of a key is in packed.pxd.
cdef uint32_t NO_BASES = 0xFFFFFFF0U | KEY_BASES

# This is the old index, with `count` suffixes. The layouts of its two packed arrays are in _merge.pyx.
cdef struct Index:
    const uint8_t* genome
    const uint8_t* suffixes
    const uint8_t* table
    int64_t genome_bytes, count
    int strand_bit, prefix_length


cdef inline uint32_t key_before(uint32_t key, uint32_t base) noexcept nogil:
    """Return the key of the suffix that is `base` and then the suffix with this `key`."""
    cdef uint32_t missing = KEY_BASES - bases_in(key)
    cdef uint32_t shifted_bases
    if base > 3:
        return NO_BASES
    # The key's last base drops out, which leaves the highest two bits free.
    shifted_bases = (key >> (MISSING_BITS + 2)) << MISSING_BITS
    missing -= missing > 0
    return (base << 30) | shifted_bases | missing


def count_by_bin(const uint8_t[::1] text, const int64_t[::1] sequences, int length):
    """Return how many suffixes of some sequences fall into each bin. A suffix that starts with N is not counted.

    `sequences` has the offset of each sequence in `text`, and each is `length` bases long.
    """
    counts = np.zeros(BINS, np.int64)
    cdef int64_t[::1] out = counts
    cdef int64_t i, at
    cdef uint32_t key
    with nogil:
        for i in range(sequences.shape[0]):
            key = NO_BASES
            for at in range(sequences[i] + length - 1, sequences[i] - 1, -1):
                key = key_before(key, text[at])
                out[prefix_of(key, BIN_BASES)] += text[at] < 4
    return counts


# A keyed suffix has 64 bits: the suffix's key in bits 32 to 63, and its offset in the text in bits 0 to 31.
def keys_in(
    const uint8_t[::1] text, const int64_t[::1] sequences, int length, int64_t first_bin, uint64_t bins, int64_t count
):
    """Return the keyed suffixes of the `bins` bins from `first_bin` on.

    `text`, `sequences` and `length` are as for `count_by_bin`, and `count` must be its total for these bins.
    """
    keys = np.empty(count + 1, np.uint64)
    cdef uint64_t[::1] out = keys
    cdef int64_t found = 0
    cdef int64_t i, at
    cdef uint64_t bin_offset
    cdef uint32_t key
    with nogil:
        for i in range(sequences.shape[0]):
            key = NO_BASES
            for at in range(sequences[i] + length - 1, sequences[i] - 1, -1):
                key = key_before(key, text[at])
                out[found] = (<uint64_t>key << 32) | at
                # The entry is kept only if it is wanted. A bin below the first wraps around to a large number.
                bin_offset = <uint64_t>(prefix_of(key, BIN_BASES) - first_bin)
                found += (text[at] < 4) & (bin_offset < bins)
    return keys[:count]


cdef inline int order_of(const uint8_t* one, const uint8_t* other, bint is_reverse) noexcept nogil:
    """Compare two suffixes. The result is negative if `one` comes first, and zero if both are alike to their ends.

    If `is_reverse` is true, `other` is read backwards and complemented. Eight bases are compared at a time.
    """
    cdef uint64_t ours, theirs, spacers, stops
    cdef int shift
    while True:
        ours = word_at(one)
        if is_reverse:
            theirs = __builtin_bswap64(word_at(other - 7))
            # An XOR with 3 complements a base. N and the spacer have bit 2 set, and stay as they are.
            theirs ^= 3 * ((~theirs >> 2) & LOW_BITS)
        else:
            theirs = word_at(other)
        # Only a spacer has both bit 0 and bit 2 set.
        spacers = ours & (ours >> 2) & LOW_BITS
        stops = (ours ^ theirs) | spacers
        if stops:
            # The first byte that differs or is a spacer decides.
            shift = __builtin_ctzll(stops) & ~7
            return <int>((ours >> shift) & 255) - <int>((theirs >> shift) & 255)
        one += 8
        other += -8 if is_reverse else 8


cdef int compare_new(const void* one, const void* other, void* text) noexcept nogil:
    """Compare two keyed suffixes of `text`, for qsort_r. Those that are alike go by their offsets."""
    # The lower 32 bits are the offsets.
    cdef uint32_t first = (<const uint64_t*>one)[0]
    cdef uint32_t second = (<const uint64_t*>other)[0]
    cdef int order = order_of(<uint8_t*>text + first, <uint8_t*>text + second, False)
    if order:
        return order
    return (first > second) - (first < second)


cdef inline const uint8_t* old_suffix(const Index* index, int64_t number, bint* is_reverse) noexcept nogil:
    """Return where old suffix `number` starts in the genome, and store its strand in `is_reverse`."""
    cdef uint64_t entry = entry_of(index.suffixes, number, index.strand_bit + 1)
    cdef int64_t start = entry & ((1ULL << index.strand_bit) - 1)
    is_reverse[0] = entry >> index.strand_bit
    return index.genome + (index.genome_bytes - 1 - start if is_reverse[0] else start)


cdef inline void narrow(const Index* index, uint32_t key, int64_t* low, int64_t* high) noexcept nogil:
    """Set `low` and `high` to the range of old suffixes that share the key's longest prefix in the table."""
    cdef int bits = index.strand_bit + 3
    cdef int length
    cdef int64_t index_mask = (2LL << index.strand_bit) - 1
    cdef int64_t number
    cdef uint64_t entry
    low[0] = 0
    high[0] = index.count
    for length in range(min(index.prefix_length, bases_in(key)), 0, -1):
        number = first_prefix(length) + prefix_of(key, length)
        entry = entry_of(index.table, number, bits)
        # The entry's highest bit says that the prefix is absent.
        if not (entry >> (bits - 1)):
            low[0] = entry & index_mask
            if number + 1 < first_prefix(length + 1):
                high[0] = entry_of(index.table, number + 1, bits) & index_mask
            return


cdef int64_t count_old_before(const Index* index, const uint8_t* suffix, uint32_t key) noexcept nogil:
    """Return how many old suffixes come before `suffix`, which has this `key`.

    Among its equals, it follows those of the forward strand.
    """
    cdef int64_t low, high, middle
    cdef const uint8_t* old
    cdef bint is_reverse
    cdef int order
    narrow(index, key, &low, &high)
    while low < high:
        middle = (low + high) >> 1
        old = old_suffix(index, middle, &is_reverse)
        order = order_of(suffix, old, is_reverse)
        if order > 0 or (order == 0 and not is_reverse):
            low = middle + 1
        else:
            high = middle
    return low


cdef inline void fetch_ahead(const Index* index, const uint8_t* text, uint64_t keyed_suffix) noexcept nogil:
    """Start to load what the search for a keyed suffix of `text` will read.

    Nearly all of a search's time is spent on waiting for memory.
    """
    cdef int64_t low, high, number
    cdef bint is_reverse
    __builtin_prefetch(text + <uint32_t>keyed_suffix)
    __builtin_prefetch(text + <uint32_t>keyed_suffix + 64)
    narrow(index, keyed_suffix >> 32, &low, &high)
    number = low
    while number < high:
        __builtin_prefetch(old_suffix(index, number, &is_reverse))
        number += 1 + (high - low) // AHEAD


def locate_all(
    uint64_t[::1] keys, const uint8_t[::1] text, const uint8_t[::1] memory, int64_t genome_at, shape, Suffix[::1] out
):
    """Write a `Suffix` to `out` for each of `keys`, in the order of the suffix array.

    `keys` are the keyed suffixes of `text` from `keys_in`, sorted. Those with equal keys are reordered here.
    `memory` holds the old index, which has this `shape` and whose genome starts at the offset `genome_at`.
    """
    cdef Index index = Index(
        genome=&memory[genome_at],
        suffixes=&memory[<int64_t>shape.suffixes_at],
        table=&memory[<int64_t>shape.table_at],
        genome_bytes=shape.genome_bytes,
        count=shape.suffixes,
        strand_bit=shape.strand_bit,
        prefix_length=shape.prefix_length,
    )
    cdef int64_t sorted_until = 0
    cdef int64_t count = keys.shape[0]
    cdef int64_t i
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                fetch_ahead(&index, &text[0], keys[i + AHEAD])
            if i == sorted_until:
                # A run of equal keys starts here, and only the whole suffixes can put it in order.
                while sorted_until < count and (keys[sorted_until] >> 32) == (keys[i] >> 32):
                    sorted_until += 1
                if sorted_until > i + 1:
                    qsort_r(&keys[i], sorted_until - i, sizeof(uint64_t), compare_new, <void*>&text[0])
            out[i].start = <uint32_t>keys[i]
            out[i].key = keys[i] >> 32
            out[i].old_before = count_old_before(&index, &text[out[i].start], out[i].key)
