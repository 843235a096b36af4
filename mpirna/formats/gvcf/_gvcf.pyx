# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Where the records of a gVCF file lie."""
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from mpirna.formats.columns cimport find, parse_position

import numpy as np

cdef enum:
    CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, FORMAT, SAMPLE, COLUMNS

cdef struct Row:
    int64_t site, block_end, line_start, line_end, ref_base


cdef inline int64_t parse_coordinate(const char* start, const char* stop) noexcept nogil:
    """Return the number that the text from `start` to `stop` spells, or -1 unless it is 1 to 10 digits.

    No contig is longer than ten digits can tell.
    """
    return parse_position(start, stop) if stop - start <= 10 else -1


def locate_records(bytes block, dict start_of):
    """Return a row for each record in `block`, which is whole lines. `start_of` has each contig's first site.

    A row has the record's site, the site just past its reference block (or zero if it is no such block), the offsets
    of the start and end of its line, and the first letter of REF.

    Raise ValueError with the first line that is no record on one of these contigs.
    """
    cdef const char* text_start = block
    cdef const char* text_end = text_start + len(block)
    # Column i starts at edges[i], and its tab is the byte before edges[i + 1].
    cdef const char* edges[COLUMNS + 1]
    cdef const char* stop = text_start - 1
    cdef int64_t count = 0
    cdef int64_t position, contig_start, end
    cdef int column
    rows = np.empty((block.count(b"\n") + 1, sizeof(Row) // 8), np.int64)
    cdef int64_t[:, ::1] view = rows
    cdef Row* out = <Row*>&view[0, 0]
    while stop + 1 < text_end:
        edges[0] = stop + 1
        stop = find(edges[0], text_end, b"\n")
        column = 0
        if edges[0][0] in b"#\r\n":
            continue
        while column < COLUMNS and edges[column] <= stop:
            edges[column + 1] = find(edges[column], stop, b"\t") + 1
            column += 1
        contig_start = start_of.get(edges[CHROM][:edges[POS] - edges[CHROM] - 1], -1)
        position = parse_coordinate(edges[POS], edges[ID] - 1) if column == COLUMNS else -1
        if contig_start < 0 or position < 1:
            raise ValueError(edges[0][:stop - edges[0]])
        end = -1
        if edges[QUAL] - edges[ALT] == 10 and memcmp(edges[ALT], b"<NON_REF>", 9) == 0:
            if edges[FORMAT] - edges[INFO] > 5 and memcmp(edges[INFO], b"END=", 4) == 0:
                end = parse_coordinate(edges[INFO] + 4, edges[FORMAT] - 1)
        out[count] = Row(
            site=contig_start + position - 1,
            block_end=contig_start + end if end >= 0 else 0,
            line_start=edges[0] - text_start,
            line_end=stop + 1 - text_start,
            ref_base=edges[REF][0],
        )
        count += 1
    return rows[:count]
