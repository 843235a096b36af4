# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Blocks of the suffix array and of the prefix table, with the new suffixes or again without them."""
from libc.stdint cimport int64_t, uint8_t, uint64_t

from mpirna.index.insertion.packed cimport Packer, Suffix, bases_in, entry_of, first_prefix, pack, prefix_of

import numpy as np

cdef enum:
    RECIPROCAL_BITS = 40
    STRIDE = 64


cdef class Renumbering:
    """Reads an index's suffix array, and gives its entries as they are once the junctions' sequences have moved."""

    cdef const uint8_t[::1] array
    cdef const int64_t[:, ::1] shifts
    cdef uint64_t bases, junction_bytes, reciprocal, stuck
    cdef int strand_bit

    def __init__(self, memory, shape, shifts, int64_t stuck):
        """`shifts` has a row for each sequence from the strand's start, then one for the contigs, and a column for
        each strand. The entry `stuck` stays as it is."""
        self.array, self.shifts, self.stuck = memory[shape.suffixes_at :], shifts, stuck
        self.bases, self.junction_bytes, self.strand_bit = shape.bases, shape.junction_bytes, shape.strand_bit
        self.reciprocal = (1ULL << RECIPROCAL_BITS) // shape.junction_length + 1

    cdef inline void copy(self, int64_t first, int64_t stop, Packer* out) noexcept nogil:
        # Strands and junctions follow no pattern, so there is no branch on them.
        cdef const uint8_t* array = &self.array[0]
        cdef const int64_t* shifts = &self.shifts[0, 0]
        cdef uint64_t bases = self.bases, junction_bytes = self.junction_bytes, reciprocal = self.reciprocal
        cdef uint64_t entry, strand, among_junctions, stuck = self.stuck
        cdef int bit = self.strand_bit
        cdef uint64_t other_origin = bases ^ 1ULL << bit
        cdef Packer packer = out[0]
        cdef int64_t number
        for number in range(first, stop):
            entry = entry_of(array, number, bit + 1)
            strand = entry >> bit
            among_junctions = min(entry - (bases ^ other_origin & -strand), junction_bytes)
            if entry != stuck:
                entry += shifts[2 * (among_junctions * reciprocal >> RECIPROCAL_BITS) + strand]
            pack(&packer, entry, bit + 1)
        out[0] = packer

    def grown(self, int64_t first, int64_t stop, const Suffix[::1] new, int64_t before, uint64_t text_half):
        """These entries of the array with the `new` suffixes, of which so many come `before`."""
        block = np.zeros((stop - first) * (self.strand_bit + 1) // 8 + 16, np.uint8)
        cdef uint8_t[::1] out = block
        cdef Packer packer = Packer(&out[0], 0, 0)
        cdef int64_t until
        cdef uint64_t start
        with nogil:
            while first < stop:
                until = min(stop, new[before].place + before) if before < new.shape[0] else stop
                self.copy(first - before, until - before, &packer)
                if until < stop:
                    start = new[before].start
                    start += self.bases if start < text_half else (1ULL << self.strand_bit) - text_half
                    pack(&packer, start, self.strand_bit + 1)
                first, before = until + 1, before + 1
        return block

    def shrunk(self, int64_t first, int64_t stop, const Suffix[::1] new, int64_t before):
        """These entries of the array without them."""
        block = np.zeros((stop - first) * (self.strand_bit + 1) // 8 + 16, np.uint8)
        cdef uint8_t[::1] out = block
        cdef Packer packer = Packer(&out[0], 0, 0)
        cdef int64_t until
        with nogil:
            while first < stop:
                until = min(stop, new[before].place) if before < new.shape[0] else stop
                self.copy(first + before, until + before, &packer)
                first, before = until, before + 1
        return block


cdef void update_prefixes(
    const uint8_t* table, int bits, int length, int64_t first, int64_t stop, const Suffix[::1] new, uint64_t* out
) noexcept nogil:
    """Those of one length, from the last down, since an absent one points to the next that is there."""
    cdef uint64_t absent = 1ULL << bits - 1, flag_n = absent >> 1, entry, following = 0, flag = 0
    cdef int64_t origin = first_prefix(length), number, prefix, end, low = 0, before = new.shape[0]
    # An N that follows an absent prefix flags the last one that is there.
    cdef int64_t top = min(stop, first_prefix(length + 1) - 1)
    while entry_of(table, top, bits) & absent:
        top += 1
    while low < before:
        end = (low + before) >> 1
        if prefix_of(new[end].key, length) > top - origin:
            before = end
        else:
            low = end + 1
    for number in range(top, first - 1, -1):
        prefix, end, entry = number - origin, before, entry_of(table, number, bits)
        while before and prefix_of(new[before - 1].key, length) == prefix:
            before -= STRIDE if before > STRIDE and prefix_of(new[before - STRIDE].key, length) == prefix else 1
        if before < end and bases_in(new[end - 1].key) < length:
            flag = flag_n
        if entry & absent and before < end and bases_in(new[before].key) >= length:
            entry = new[before].place
        if entry & absent:
            entry = following | absent
        else:
            following = entry + before & ~flag_n
            entry, flag = entry + before | flag, 0
        if number < stop:
            out[number - first] = entry


def updated_table(const uint8_t[::1] table, shape, int64_t first, int64_t stop, const Suffix[::1] new):
    """These entries of the table. For each length, the old one must have the last prefix."""
    cdef int length, bits = shape.table_bits, longest = shape.prefix_length
    block = np.zeros((stop - first) * bits // 8 + 16, np.uint8)
    cdef uint8_t[::1] out = block
    cdef uint64_t[::1] entries = np.empty(stop - first, np.uint64)
    cdef Packer packer = Packer(&out[0], 0, 0)
    cdef int64_t low, high, number
    with nogil:
        for length in range(1, longest + 1):
            low, high = max(first, first_prefix(length)), min(stop, first_prefix(length + 1))
            if low < high:
                update_prefixes(&table[0], bits, length, low, high, new, &entries[low - first])
        for number in range(stop - first):
            pack(&packer, entries[number], bits)
    return block
