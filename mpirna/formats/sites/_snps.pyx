# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Picking the SNPs of two alleles out of VCF lines, with some samples' genotypes."""
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcmp, memcpy

from mpirna.formats.columns cimport find, parse_position

import numpy as np

cdef enum:
    CHROM = 0
    POS = 1
    ID = 2
    REF = 3
    ALT = 4
    FILTER = 6
    FORMAT = 8
    LONGEST_ID = 64

cdef enum:
    HOM_REF, ALT_SECOND, ALT_FIRST, UNPHASED, HOM_ALT, MISSING


cdef inline uint8_t genotype_of(const char* start, const char* stop) noexcept nogil:
    cdef int64_t size = find(start, stop, b":") - start
    if size not in (1, 3) or start[0] not in b"01" or start[size - 1] not in b"01":
        return MISSING
    if start[0] == start[size - 1]:
        return HOM_ALT if start[0] == b"1" else HOM_REF
    if start[1] != b"|":
        return UNPHASED
    return ALT_FIRST if start[0] == b"1" else ALT_SECOND


cdef inline int32_t number_in(const char* start, const char* stop, int field) noexcept nogil:
    """Of a sample's fields. Text, such as PATMAT, counts as one number."""
    while field > 0 and start < stop:
        start, field = find(start, stop, b":") + 1, field - 1
    return <int32_t>max(0, parse_position(start, find(start, stop, b":"))) if start < stop and field == 0 else 0


def scan(bytes block, dict spans, const int64_t[::1] samples):
    """Whole lines. `spans` has each contig's first site and length, and `samples` are places among the samples, in order.

    Returns rows of (site or -1 past the contig's end, REF, ALT, whether it passes), IDs, genotypes and phase sets.
    A bad line raises ValueError with its index and its fault.
    """
    cdef int64_t room = block.count(b"\n"), count = 0, index = -1, position, first = 0, length = 0, sample, column
    rows, ids = np.empty((room, 4), np.int64), np.zeros((room, LONGEST_ID), np.uint8)
    genotypes, phase_sets = np.empty((room, len(samples)), np.uint8), np.zeros((room, len(samples)), np.int32)
    cdef int64_t[:, ::1] out = rows
    cdef uint8_t[:, ::1] out_ids = ids, out_genotypes = genotypes
    cdef int32_t[:, ::1] out_sets = phase_sets
    cdef const char* following = block
    cdef const char* block_end = following + len(block)
    cdef const char* line
    cdef const char* stop
    cdef const char* at[FORMAT + 2]
    cdef bytes contig = b"\t", layout = b"\t"
    cdef int phase_field = -1
    cdef bint has_genotypes = False
    while count < room and following < block_end:
        line, stop, index = following, find(following, block_end, b"\n"), index + 1
        following = stop + 1
        while stop > line and (stop - 1)[0] in b"\r \t":
            stop -= 1
        if line == stop or line[0] == b"#":
            continue
        at[0] = line
        for column in range(FORMAT + 1):
            at[column + 1] = find(min(at[column], stop), stop, b"\t") + 1
        if at[FILTER + 1] > stop:
            raise ValueError(index, "it has fewer than 8 tab-separated columns")
        position = parse_position(at[POS], at[POS + 1] - 1)
        if position < 0:
            raise ValueError(index, "POS is not a position")
        if at[POS] - 1 - line != len(contig) or memcmp(line, <const char*>contig, len(contig)):
            contig = line[:at[POS] - 1 - line]
            first, length = spans.get(contig, (0, 0))
        if not length or at[ALT] - at[REF] != 2 or at[ALT + 1] - at[ALT] != 2 or at[ALT][0] not in b"ACGTacgt":
            continue
        out[count, 0] = first + position - 1 if 0 < position <= length else -1
        out[count, 1], out[count, 2] = at[REF][0] & ~32, at[ALT][0] & ~32
        out[count, 3] = at[FILTER][:at[FILTER + 1] - 1 - at[FILTER]] in (b"PASS", b".")
        if at[REF] - 1 - at[ID] <= LONGEST_ID:
            memcpy(&out_ids[count, 0], at[ID], at[REF] - 1 - at[ID])
        line, column = at[FORMAT + 1], 0
        if samples.shape[0] and line <= stop and at[FORMAT][:line - 1 - at[FORMAT]] != layout:
            layout = at[FORMAT][:line - 1 - at[FORMAT]]
            keys = layout.split(b":")
            has_genotypes, phase_field = keys[0] == b"GT", keys.index(b"PS") if b"PS" in keys else -1
        for sample in range(samples.shape[0]):
            while column < samples[sample] and line <= stop:
                line, column = find(line, stop, b"\t") + 1, column + 1
            if line > stop:
                raise ValueError(index, "it has fewer samples than the header")
            out_genotypes[count, sample] = genotype_of(line, find(line, stop, b"\t")) if has_genotypes else MISSING
            out_sets[count, sample] = number_in(line, find(line, stop, b"\t"), phase_field)
        count += 1
    return rows[:count], ids[:count].view(f"S{LONGEST_ID}")[:, 0], genotypes[:count], phase_sets[:count]
