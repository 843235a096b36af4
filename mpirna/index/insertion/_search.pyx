# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Sorting the new junctions' suffixes, and finding their places among the old ones. Suffixes end at a spacer."""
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
    BIN_BASES = 6
    AHEAD = 8

BINS, LONGEST_PREFIX = 1 << 2 * BIN_BASES, KEY_BASES

cdef uint64_t LOW_BITS = 0x0101010101010101ULL
cdef uint32_t NO_BASES = 0xFFFFFFF0U | KEY_BASES

cdef struct Index:
    const uint8_t* genome
    const uint8_t* suffixes
    const uint8_t* table
    int64_t genome_bytes, count
    int strand_bit, prefix_length


cdef inline uint32_t key_before(uint32_t key, uint32_t base) noexcept nogil:
    """The key of the suffix that is longer by this base."""
    cdef uint32_t missing = KEY_BASES - bases_in(key)
    if base > 3:
        return NO_BASES
    return base << 30 | key >> MISSING_BITS + 2 << MISSING_BITS | missing - (missing > 0)


def count_by_bin(const uint8_t[::1] text, const int64_t[::1] sequences, int length):
    """How many of these sequences' suffixes begin in each way."""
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


def keys_in(
    const uint8_t[::1] text, const int64_t[::1] sequences, int length, int64_t first_bin, uint64_t bins, int64_t count
):
    """The key and, below it, the start of each of the `count` suffixes in these bins."""
    keys = np.empty(count + 1, np.uint64)
    cdef uint64_t[::1] out = keys
    cdef int64_t i, at, found = 0
    cdef uint32_t key
    with nogil:
        for i in range(sequences.shape[0]):
            key = NO_BASES
            for at in range(sequences[i] + length - 1, sequences[i] - 1, -1):
                key = key_before(key, text[at])
                out[found] = <uint64_t>key << 32 | at
                found += (text[at] < 4) & (<uint64_t>(prefix_of(key, BIN_BASES) - first_bin) < bins)
    return keys[:count]


cdef inline int order_of(const uint8_t* one, const uint8_t* other, bint is_reverse) noexcept nogil:
    """Negative if `one` comes first, and zero if both are alike to their ends. `other` may be read backwards."""
    cdef uint64_t ours, theirs, stops
    cdef int shift
    while True:
        ours = word_at(one)
        if is_reverse:
            theirs = __builtin_bswap64(word_at(other - 7))
            theirs ^= 3 * (~theirs >> 2 & LOW_BITS)
        else:
            theirs = word_at(other)
        stops = ours ^ theirs | ours & ours >> 2 & LOW_BITS
        if stops:
            shift = __builtin_ctzll(stops) & ~7
            return <int>(ours >> shift & 255) - <int>(theirs >> shift & 255)
        one += 8
        other += -8 if is_reverse else 8


cdef int compare_new(const void* one, const void* other, void* text) noexcept nogil:
    cdef uint32_t first = (<const uint64_t*>one)[0], second = (<const uint64_t*>other)[0]
    return order_of(<uint8_t*>text + first, <uint8_t*>text + second, False) or (first > second) - (first < second)


cdef inline const uint8_t* old_suffix(const Index* index, int64_t number, bint* is_reverse) noexcept nogil:
    cdef uint64_t entry = entry_of(index.suffixes, number, index.strand_bit + 1)
    cdef int64_t start = entry & (1ULL << index.strand_bit) - 1
    is_reverse[0] = entry >> index.strand_bit
    return index.genome + (index.genome_bytes - 1 - start if is_reverse[0] else start)


cdef inline void narrow(const Index* index, uint32_t key, int64_t* low, int64_t* high) noexcept nogil:
    """To the old suffixes that share the key's longest prefix in the table."""
    cdef int length, bits = index.strand_bit + 3
    cdef int64_t number, starts = (2LL << index.strand_bit) - 1
    cdef uint64_t entry
    low[0], high[0] = 0, index.count
    for length in range(min(index.prefix_length, bases_in(key)), 0, -1):
        number = first_prefix(length) + prefix_of(key, length)
        entry = entry_of(index.table, number, bits)
        if not entry >> bits - 1:
            low[0] = entry & starts
            if number + 1 < first_prefix(length + 1):
                high[0] = entry_of(index.table, number + 1, bits) & starts
            return


cdef int64_t place_of(const Index* index, const uint8_t* suffix, uint32_t key) noexcept nogil:
    """Among its equals it follows those of the forward strand."""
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


cdef inline void fetch_ahead(const Index* index, const uint8_t* text, uint64_t item) noexcept nogil:
    """Nearly all of a search's time is spent on waiting for memory."""
    cdef int64_t low, high, number
    cdef bint is_reverse
    __builtin_prefetch(text + <uint32_t>item)
    __builtin_prefetch(text + <uint32_t>item + 64)
    narrow(index, item >> 32, &low, &high)
    number = low
    while number < high:
        __builtin_prefetch(old_suffix(index, number, &is_reverse))
        number += 1 + (high - low) // AHEAD


def place_all(
    uint64_t[::1] keys, const uint8_t[::1] text, const uint8_t[::1] memory, int64_t genome_at, shape, Suffix[::1] out
):
    """`keys` are those of `keys_in`, sorted. `memory` has an index of that shape."""
    cdef Index index = Index(
        genome=&memory[genome_at], suffixes=&memory[<int64_t>shape.suffixes_at], table=&memory[<int64_t>shape.table_at],
        genome_bytes=shape.genome_bytes, count=shape.suffixes, strand_bit=shape.strand_bit,
        prefix_length=shape.prefix_length,
    )
    cdef int64_t i, sorted_until = 0, count = keys.shape[0]
    with nogil:
        for i in range(count):
            if i + AHEAD < count:
                fetch_ahead(&index, &text[0], keys[i + AHEAD])
            if i == sorted_until:
                while sorted_until < count and keys[sorted_until] >> 32 == keys[i] >> 32:
                    sorted_until += 1
                if sorted_until > i + 1:
                    qsort_r(&keys[i], sorted_until - i, 8, compare_new, <void*>&text[0])
            out[i].start, out[i].key = <uint32_t>keys[i], keys[i] >> 32
            out[i].place = place_of(&index, &text[out[i].start], out[i].key)
