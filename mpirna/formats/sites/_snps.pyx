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

cdef enum:
    LONGEST_ID = 64
    LOWER_CASE_BIT = 32

# These are the columns of the rows that `scan` returns.
cdef enum:
    ROW_SITE, ROW_REF, ROW_ALT, ROW_PASSES, ROW_COLUMNS

# These are the genotypes 0/0, 0|1, 1|0, 0/1, 1/1 and any other.
cdef enum:
    HOM_REF, ALT_SECOND, ALT_FIRST, UNPHASED, HOM_ALT, MISSING


cdef inline uint8_t genotype_of(const char* start, const char* stop) noexcept nogil:
    """Return the genotype in the first field of the sample's column that lies from `start` to `stop`."""
    cdef int64_t size = find(start, stop, b":") - start
    if size not in (1, 3) or start[0] not in b"01" or start[size - 1] not in b"01":
        return MISSING
    if start[0] == start[size - 1]:
        return HOM_ALT if start[0] == b"1" else HOM_REF
    if start[1] != b"|":
        return UNPHASED
    return ALT_FIRST if start[0] == b"1" else ALT_SECOND


cdef inline int32_t number_in(const char* start, const char* stop, int field) noexcept nogil:
    """Return the number in one field of the sample's column from `start` to `stop`. `field` is the field's index.

    A missing field gives zero. So does any text, such as PATMAT, which thus counts as one number.
    """
    while field > 0 and start < stop:
        start = find(start, stop, b":") + 1
        field -= 1
    if start >= stop or field != 0:
        return 0
    return <int32_t>max(0, parse_position(start, find(start, stop, b":")))


def scan(bytes block, dict spans, const int64_t[::1] samples):
    """Return the SNPs in `block`, which is whole lines of a VCF, as four arrays: rows, IDs, genotypes and phase sets.

    `spans` has each contig's first site and length, by its name.
    `samples` has the indices of the wanted samples among the file's, in rising order.

    A row has the site (or -1 past the contig's end), REF, ALT, and whether the record passes its filters.
    A bad line raises ValueError with its index and its fault.
    """
    cdef int64_t capacity = block.count(b"\n")
    cdef int64_t count = 0
    cdef int64_t line_index = -1
    cdef int64_t contig_start = 0
    cdef int64_t contig_length = 0
    cdef int64_t position, id_length, column, sample, samples_passed
    rows = np.empty((capacity, ROW_COLUMNS), np.int64)
    ids = np.zeros((capacity, LONGEST_ID), np.uint8)
    genotypes = np.empty((capacity, len(samples)), np.uint8)
    phase_sets = np.zeros((capacity, len(samples)), np.int32)
    cdef int64_t[:, ::1] out = rows
    cdef uint8_t[:, ::1] out_ids = ids
    cdef uint8_t[:, ::1] out_genotypes = genotypes
    cdef int32_t[:, ::1] out_sets = phase_sets
    cdef const char* next_line = block
    cdef const char* block_end = next_line + len(block)
    cdef const char* line
    cdef const char* stop
    cdef const char* sample_start
    cdef const char* sample_end
    # Column i starts at edges[i], and its tab is the byte before edges[i + 1].
    cdef const char* edges[FORMAT + 2]
    # These are the last CHROM and FORMAT that were seen. No column can equal a tab.
    cdef bytes contig = b"\t"
    cdef bytes format_text = b"\t"
    cdef int phase_field = -1
    cdef bint has_genotypes = False
    while count < capacity and next_line < block_end:
        line = next_line
        stop = find(line, block_end, b"\n")
        next_line = stop + 1
        line_index += 1
        while stop > line and (stop - 1)[0] in b"\r \t":
            stop -= 1
        if line == stop or line[0] == b"#":
            continue

        edges[0] = line
        for column in range(FORMAT + 1):
            edges[column + 1] = find(min(edges[column], stop), stop, b"\t") + 1
        if edges[FILTER + 1] > stop:
            raise ValueError(line_index, "it has fewer than 8 tab-separated columns")
        position = parse_position(edges[POS], edges[POS + 1] - 1)
        if position < 0:
            raise ValueError(line_index, "POS is not a position")
        if edges[POS] - 1 - line != len(contig) or memcmp(line, <const char*>contig, len(contig)):
            contig = line[:edges[POS] - 1 - line]
            contig_start, contig_length = spans.get(contig, (0, 0))
        if not contig_length:
            continue
        # A SNP's REF and ALT are each one letter and a tab.
        if edges[ALT] - edges[REF] != 2 or edges[ALT + 1] - edges[ALT] != 2 or edges[ALT][0] not in b"ACGTacgt":
            continue

        out[count, ROW_SITE] = contig_start + position - 1 if 0 < position <= contig_length else -1
        out[count, ROW_REF] = edges[REF][0] & ~LOWER_CASE_BIT
        out[count, ROW_ALT] = edges[ALT][0] & ~LOWER_CASE_BIT
        out[count, ROW_PASSES] = edges[FILTER][:edges[FILTER + 1] - 1 - edges[FILTER]] in (b"PASS", b".")
        id_length = edges[REF] - 1 - edges[ID]
        if id_length <= LONGEST_ID:
            memcpy(&out_ids[count, 0], edges[ID], id_length)

        sample_start = edges[FORMAT + 1]
        samples_passed = 0
        if samples.shape[0] and sample_start <= stop:
            if edges[FORMAT][:sample_start - 1 - edges[FORMAT]] != format_text:
                format_text = edges[FORMAT][:sample_start - 1 - edges[FORMAT]]
                keys = format_text.split(b":")
                has_genotypes = keys[0] == b"GT"
                phase_field = keys.index(b"PS") if b"PS" in keys else -1
        for sample in range(samples.shape[0]):
            while samples_passed < samples[sample] and sample_start <= stop:
                sample_start = find(sample_start, stop, b"\t") + 1
                samples_passed += 1
            if sample_start > stop:
                raise ValueError(line_index, "it has fewer samples than the header")
            sample_end = find(sample_start, stop, b"\t")
            out_genotypes[count, sample] = genotype_of(sample_start, sample_end) if has_genotypes else MISSING
            out_sets[count, sample] = number_in(sample_start, sample_end, phase_field)
        count += 1
    id_texts = ids[:count].view(f"S{LONGEST_ID}")[:, 0]
    return rows[:count], id_texts, genotypes[:count], phase_sets[:count]
