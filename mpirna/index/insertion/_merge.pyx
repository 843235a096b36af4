# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Blocks of the suffix array and of the prefix table, with the new suffixes or again without them."""
from libc.stdint cimport int64_t, uint8_t, uint64_t

from mpirna.index.insertion.packed cimport Packer, Suffix, bases_in, entry_of, first_prefix, pack, prefix_of

import numpy as np

cdef enum:
    # A division by the length of a junction's sequence is done as a product, with so many bits after the point.
    RECIPROCAL_BITS = 40
    # A long run of suffixes with one prefix is passed in steps of so many.
    STRIDE = 64


# An entry of the suffix array has strand_bit + 1 bits:
#
#   bit strand_bit   set on the reverse strand
#   the bits below   the suffix's offset on that strand
#
# The junctions' sequences follow the contigs on the forward strand, and so come first on the reverse strand.
cdef class Renumbering:
    """Reads an index's suffix array, and gives its entries as they are once the junctions' sequences have moved."""

    cdef const uint8_t[::1] array
    cdef const int64_t[:, ::1] shifts
    cdef uint64_t bases, junction_bytes, reciprocal, stuck
    cdef int strand_bit

    def __init__(self, memory, shape, shifts, int64_t stuck):
        """Prepare to read the index in `memory`, which has this `shape`.

        `shifts` says how far the entries move. It has a row for each junction's sequence from the strand's start, then
        one for the contigs, and a column for each strand.
        An entry that equals `stuck` stays as it is.
        """
        self.array = memory[shape.suffixes_at :]
        self.shifts = shifts
        self.stuck = stuck
        self.bases = shape.bases
        self.junction_bytes = shape.junction_bytes
        self.strand_bit = shape.strand_bit
        self.reciprocal = (1ULL << RECIPROCAL_BITS) // shape.junction_length + 1

    cdef inline void copy(self, int64_t first, int64_t stop, Packer* out) noexcept nogil:
        """Append the entries from `first` to `stop` to `out`, each moved by its shift."""
        # Strands and junctions follow no pattern, so there is no branch on them.
        cdef const uint8_t* array = &self.array[0]
        cdef const int64_t* shifts = &self.shifts[0, 0]
        cdef uint64_t bases = self.bases
        cdef uint64_t junction_bytes = self.junction_bytes
        cdef uint64_t reciprocal = self.reciprocal
        cdef uint64_t stuck = self.stuck
        cdef uint64_t entry, strand, junctions_start, among_junctions, row
        cdef int bit = self.strand_bit
        # The junctions start at the entry `bases` on the forward strand, and at 1 << bit on the reverse strand.
        # An XOR with this turns the one into the other.
        cdef uint64_t to_reverse = bases ^ (1ULL << bit)
        cdef Packer packer = out[0]
        cdef int64_t number
        for number in range(first, stop):
            entry = entry_of(array, number, bit + 1)
            strand = entry >> bit
            # All bits of -strand are set on the reverse strand, and none on the forward strand.
            junctions_start = bases ^ (to_reverse & -strand)
            # For an entry in the contigs, the difference is too large or wraps around. That gives the last row.
            among_junctions = min(entry - junctions_start, junction_bytes)
            if entry != stuck:
                row = (among_junctions * reciprocal) >> RECIPROCAL_BITS
                entry += shifts[2 * row + strand]
            pack(&packer, entry, bit + 1)
        out[0] = packer

    def grown(self, int64_t first, int64_t stop, const Suffix[::1] new, int64_t before, uint64_t text_half):
        """Return the packed entries from `first` to `stop` of the array as it is with the `new` suffixes.

        `before` is how many of those suffixes come before the entry `first`.
        `text_half` is where the reverse strand starts in the junctions' text.
        """
        block = np.zeros((stop - first) * (self.strand_bit + 1) // 8 + 16, np.uint8)
        cdef uint8_t[::1] out = block
        cdef Packer packer = Packer(&out[0], 0, 0)
        cdef int64_t until
        cdef uint64_t start
        with nogil:
            while first < stop:
                # Copy the old entries up to the next inserted suffix, and then add that suffix.
                until = min(stop, new[before].old_before + before) if before < new.shape[0] else stop
                self.copy(first - before, until - before, &packer)
                if until < stop:
                    start = new[before].start
                    if start < text_half:
                        start += self.bases
                    else:
                        start += (1ULL << self.strand_bit) - text_half
                    pack(&packer, start, self.strand_bit + 1)
                first = until + 1
                before += 1
        return block

    def shrunk(self, int64_t first, int64_t stop, const Suffix[::1] new, int64_t before):
        """Return the packed entries from `first` to `stop` of the array as it is without the `new` suffixes.

        `before` is how many of those suffixes come before the entry `first`.
        """
        block = np.zeros((stop - first) * (self.strand_bit + 1) // 8 + 16, np.uint8)
        cdef uint8_t[::1] out = block
        cdef Packer packer = Packer(&out[0], 0, 0)
        cdef int64_t until
        with nogil:
            while first < stop:
                until = min(stop, new[before].old_before) if before < new.shape[0] else stop
                self.copy(first + before, until + before, &packer)
                first = until
                before += 1
        return block


# An entry of the prefix table has `bits` bits:
#
#   bit bits - 1     set if the prefix is absent from the genome
#   bit bits - 2     set if suffixes with an N follow those of the prefix
#   the bits below   the index in the suffix array of the prefix's first suffix
cdef void update_prefixes(
    const uint8_t* table, int bits, int length, int64_t first, int64_t stop, const Suffix[::1] new, uint64_t* out
) noexcept nogil:
    """Write to `out` the entries from `first` to `stop` of the old `table`, as they are with the `new` suffixes.

    All these entries must be of prefixes with `length` bases. They are worked out from the last down, since an absent
    prefix points to the next that is there.
    """
    cdef uint64_t absent = 1ULL << (bits - 1)
    cdef uint64_t n_flag = absent >> 1
    # This is the entry of the next prefix that is there, without its flag.
    cdef uint64_t following = 0
    # An N that follows an absent prefix flags the last one that is there, so the flag waits here until then.
    cdef uint64_t pending_flag = 0
    cdef uint64_t entry
    cdef int64_t origin = first_prefix(length)
    cdef int64_t low = 0
    cdef int64_t before = new.shape[0]
    cdef int64_t number, prefix, middle, end

    # Start from a prefix that the old table has.
    cdef int64_t top = min(stop, first_prefix(length + 1) - 1)
    while entry_of(table, top, bits) & absent:
        top += 1

    # Find how many of the inserted suffixes have that prefix or a lower one.
    while low < before:
        middle = (low + before) >> 1
        if prefix_of(new[middle].key, length) > top - origin:
            before = middle
        else:
            low = middle + 1

    for number in range(top, first - 1, -1):
        prefix = number - origin
        entry = entry_of(table, number, bits)
        # Move `before` down, so that the inserted suffixes with this prefix are those from `before` to `end`.
        end = before
        while before and prefix_of(new[before - 1].key, length) == prefix:
            if before > STRIDE and prefix_of(new[before - STRIDE].key, length) == prefix:
                before -= STRIDE
            else:
                before -= 1
        if before < end and bases_in(new[end - 1].key) < length:
            pending_flag = n_flag
        if entry & absent and before < end and bases_in(new[before].key) >= length:
            entry = new[before].old_before
        if entry & absent:
            entry = following | absent
        else:
            following = (entry + before) & ~n_flag
            entry = (entry + before) | pending_flag
            pending_flag = 0
        if number < stop:
            out[number - first] = entry


def updated_table(const uint8_t[::1] table, shape, int64_t first, int64_t stop, const Suffix[::1] new):
    """Return the packed entries from `first` to `stop` of the prefix table, as they are with the `new` suffixes.

    `table` is the old table, of an index with this `shape`. For each length, its last prefix must not be absent.
    """
    cdef int bits = shape.table_bits
    cdef int longest = shape.prefix_length
    cdef int length
    block = np.zeros((stop - first) * bits // 8 + 16, np.uint8)
    cdef uint8_t[::1] out = block
    cdef uint64_t[::1] entries = np.empty(stop - first, np.uint64)
    cdef Packer packer = Packer(&out[0], 0, 0)
    cdef int64_t low, high, number
    with nogil:
        for length in range(1, longest + 1):
            low = max(first, first_prefix(length))
            high = min(stop, first_prefix(length + 1))
            if low < high:
                update_prefixes(&table[0], bits, length, low, high, new, &entries[low - first])
        for number in range(stop - first):
            pack(&packer, entries[number], bits)
    return block
