# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Where the records of a gVCF file lie."""
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from mpirna.formats.columns cimport find, parse_position

import numpy as np

cdef enum:
    CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, SAMPLE, COLUMNS

cdef struct Place:
    int64_t site, block_end, line_start, line_end, base


cdef inline int64_t number(const char* start, const char* stop) noexcept nogil:
    """Or -1. No contig is longer than ten digits can tell."""
    return parse_position(start, stop) if stop - start <= 10 else -1


def places(bytes block, dict start_of):
    """Raises ValueError with the first line that is no record on one of these contigs."""
    cdef const char* base = block
    cdef const char* block_end = base + len(block)
    cdef const char* edges[COLUMNS + 1]
    cdef const char* stop = base - 1
    cdef int64_t count = 0, position, offset, end
    cdef int column
    rows = np.empty((block.count(b"\n") + 1, sizeof(Place) // 8), np.int64)
    cdef int64_t[:, ::1] view = rows
    cdef Place* out = <Place*>&view[0, 0]
    while stop + 1 < block_end:
        edges[0], stop, column = stop + 1, find(stop + 1, block_end, b"\n"), 0
        if edges[0][0] in b"#\r\n":
            continue
        while column < COLUMNS and edges[column] <= stop:
            edges[column + 1] = find(edges[column], stop, b"\t") + 1
            column += 1
        offset = start_of.get(edges[CHROM][:edges[POS] - edges[CHROM] - 1], -1)
        position = number(edges[POS], edges[ID] - 1) if column == COLUMNS else -1
        if offset < 0 or position < 1:
            raise ValueError(edges[0][:stop - edges[0]])
        end = -1
        if edges[QUAL] - edges[ALT] == 10 and memcmp(edges[ALT], b"<NON_REF>", 9) == 0:
            if edges[FORMAT] - edges[INFO] > 5 and memcmp(edges[INFO], b"END=", 4) == 0:
                end = number(edges[INFO] + 4, edges[FORMAT] - 1)
        out[count] = Place(
            offset + position - 1, offset + end if end >= 0 else 0, edges[0] - base, stop + 1 - base, edges[REF][0]
        )
        count += 1
    return rows[:count]
