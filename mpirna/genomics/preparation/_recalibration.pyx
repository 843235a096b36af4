# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Counting mismatches by covariate, and rewriting qualities.

Tables are indexed by unit, reported quality and a column, as recalibration_report.py lays them out. A unit is what
GATK's report calls a read group. The columns are:

    0 to 15   the contexts: 4 * previous base + base, as sequenced, with A, C, G and T as 0 to 3
    16        no context
    17 on     the cycles 1, -1, 2, -2 and so on, of which second mates have the negative ones
"""
from libc.stdint cimport int8_t, int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from mpirna.formats.bam_layout cimport (
    DELETION, DUPLICATE, INSERTION, INTRON, MATE_REVERSE, MATE_UNMAPPED, NO_QUALITY, PAIRED, QC_FAIL, REVERSE, SECOND,
    SECONDARY, UNMAPPED, Record, base_at, bases_of, cigar_at, is_aligned, length_of, nibble_at, operation_of,
    qualities_of, uses_read, uses_reference,
)
from mpirna.formats.sites.site_bits cimport COVERED, JOINED, marks_at
from mpirna.genomics.preparation.alignment cimport (
    MAX_ELEMENTS, Alignment, clip_before, clip_from, end_position, load, tidy, unclipped_bases,
)

import numpy as np

cdef enum:
    NO_CONTEXT = 16
    FIRST_CYCLE = 17
    NOT_A_BASE = 4
    LOW_TAIL_QUALITY = 2
    LOWEST_USABLE_QUALITY = 6
    HIGHEST_QUALITY = 93
    UNKNOWN_MAPQ = 255

# These are the verdicts on a base. One at a known site is not counted, whether it has the bit WRONG or not.
cdef enum:
    CORRECT = 0
    WRONG = 1
    KNOWN = 2

# This turns BAM's four-bit codes into 0 to 3 for A, C, G and T, and NOT_A_BASE for the others.
cdef uint8_t[16] CODE_OF_NIBBLE = [4, 0, 1, 4, 2, 4, 4, 4, 3, 4, 4, 4, 4, 4, 4, 4]


cdef struct Covariates:
    # These have an entry for each base of a stretch of a read, in the order of the record.
    uint8_t* codes
    uint8_t* contexts
    # The column for the cycle of base i is cycle_column + i * cycle_step.
    int64_t cycle_column, cycle_step


cdef inline void describe(const Record* record, int first, int length, Covariates* out) noexcept nogil:
    """Fill in `out` with the covariates of `length` bases of the record, from the index `first` on."""
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record) + first
    cdef uint8_t* codes = out.codes
    cdef uint8_t* contexts = out.contexts
    cdef int start = 0
    cdef int stop = length
    cdef int i
    cdef bint is_second_mate
    for i in range(first, first + length):
        codes[i - first] = CODE_OF_NIBBLE[nibble_at(bases, i)]
    # Bases in a tail of low quality, at either end, have no context.
    while start < stop and qualities[start] <= LOW_TAIL_QUALITY:
        start += 1
    while start < stop and qualities[stop - 1] <= LOW_TAIL_QUALITY:
        stop -= 1
    memset(contexts, NO_CONTEXT, length)
    is_second_mate = (record.flag & (PAIRED | SECOND)) == (PAIRED | SECOND)
    out.cycle_column = FIRST_CYCLE + is_second_mate
    out.cycle_step = 2
    if record.flag & REVERSE:
        out.cycle_column += 2 * (<int64_t>length - 1)
        out.cycle_step = -2
        # The read was sequenced from the other end. Taking a context from 15 complements both its bases.
        for i in range(start, stop - 1):
            contexts[i] = NO_CONTEXT if (codes[i + 1] | codes[i]) & NOT_A_BASE else 15 - 4 * codes[i + 1] - codes[i]
    else:
        for i in range(start + 1, stop):
            contexts[i] = NO_CONTEXT if (codes[i - 1] | codes[i]) & NOT_A_BASE else 4 * codes[i - 1] + codes[i]


cdef inline bint is_well_formed(const Record* record) noexcept nogil:
    """Tell whether the record has qualities and spans no intron. GATK passes over all others."""
    cdef int i
    for i in range(record.cigar_length):
        if operation_of(cigar_at(record, i)) == INTRON:
            return False
    return record.length > 0 and qualities_of(record)[0] != NO_QUALITY


cdef inline bint is_evidence(const Record* record) noexcept nogil:
    """Tell whether the record's bases count towards the recalibration table."""
    return (
        not record.flag & (UNMAPPED | SECONDARY | DUPLICATE | QC_FAIL)
        and 0 < record.mapq < UNKNOWN_MAPQ
        and is_well_formed(record)
    )


cdef int first_base_from(const Alignment* alignment, int64_t position, bint after) noexcept nogil:
    """Return the index of the read's base at `position`, or of the next base if `after` is true.

    For a position in a deletion, return the index of the base that follows the deletion.
    """
    cdef int64_t offset = position - alignment.position
    cdef int64_t length
    cdef int base = alignment.soft_left
    cdef int i
    for i in range(alignment.count):
        length = length_of(alignment.core[i])
        if uses_reference(alignment.core[i]):
            if offset < length:
                return base + offset + after if uses_read(alignment.core[i]) else base
            offset -= length
        base += length * uses_read(alignment.core[i])
    return base


cdef void clip_adaptor(const Record* record, Alignment* alignment) noexcept nogil:
    """Clip from the record's `alignment` what a read of a short fragment has sequenced beyond the fragment's end."""
    cdef int64_t start = alignment.position
    cdef int64_t stop = end_position(alignment)
    cdef int64_t size = record.template_length
    cdef int64_t mate_position = record.mate_position
    cdef int strands = record.flag & (REVERSE | MATE_REVERSE)
    if size == 0 or (record.flag & (PAIRED | MATE_UNMAPPED)) != PAIRED or record.mate_contig < 0 or mate_position < 0:
        return
    if strands == REVERSE and start < mate_position < stop - 1:
        clip_before(alignment, first_base_from(alignment, mate_position - 1, True))
    elif strands == MATE_REVERSE and start <= mate_position + size and start + llabs(size) < stop:
        clip_from(alignment, first_base_from(alignment, start + llabs(size), False))


cdef void judge_bases(
    const Record* record, const Alignment* alignment, int64_t site, const uint8_t* genome, const uint8_t* known,
    uint8_t* verdicts,
) noexcept nogil:
    """Write a verdict on each unclipped base of the record to `verdicts`.

    `alignment` is the record's, and starts at `site` in `genome`. It must be tidy, so that it has a base on both sides
    of every deletion. `known` is the store of known sites.
    """
    cdef const uint8_t* bases = bases_of(record)
    cdef int base = 0
    cdef int first = alignment.soft_left
    cdef int length, i, j
    cdef int is_wrong, is_known
    cdef uint32_t element
    memset(verdicts, CORRECT, unclipped_bases(alignment))
    for i in range(alignment.count):
        element = alignment.core[i]
        length = length_of(element)
        if is_aligned(element):
            for j in range(length):
                is_wrong = base_at(bases, first + base + j) != genome[site + j]
                is_known = marks_at(known, site + j) & COVERED
                verdicts[base + j] |= (is_wrong * WRONG) | (is_known * KNOWN)
        elif operation_of(element) == INSERTION and marks_at(known, site) & JOINED:
            memset(verdicts + base, KNOWN, length)
        elif operation_of(element) == DELETION:
            for j in range(length):
                if marks_at(known, site + j):
                    verdicts[max(base - 1, 0)] = verdicts[base] = KNOWN
        base += length * uses_read(element)
        site += length * uses_reference(element)


def count_errors(
    const uint8_t[::1] data,
    const int64_t[::1] starts,
    const int64_t[::1] units,
    const uint8_t[::1] genome,
    const int64_t[::1] contig_starts,
    const uint8_t[::1] known,
    int64_t[:, :, :, ::1] counts,
    int longest_read,
):
    """Add the correct and the wrong bases of the records at `starts` in `data` to `counts`.

    `units` has each record's unit.
    `genome` has the reference's bases, and `contig_starts` has each contig's first site in it.
    `known` is the store of known sites, whose bases are not counted.
    `counts` is indexed by unit, reported quality, column and verdict (correct or wrong).
    `longest_read` is at least the length of every record.
    """
    cdef uint8_t[:, ::1] scratch = np.empty((3, longest_read + 1), np.uint8)
    cdef uint32_t[::1] memory = np.empty(MAX_ELEMENTS, np.uint32)
    cdef Covariates covariates = Covariates(&scratch[0, 0], &scratch[1, 0], 0, 0)
    cdef uint8_t* verdicts = &scratch[2, 0]
    cdef const Record* record
    cdef const uint8_t* qualities
    cdef Alignment alignment
    cdef int64_t* table
    cdef int64_t* row
    cdef Py_ssize_t row_size = 2 * counts.shape[2]
    cdef Py_ssize_t i, j, length
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            if not is_evidence(record):
                continue
            load(&alignment, record, &memory[0])
            tidy(&alignment)
            clip_adaptor(record, &alignment)
            length = unclipped_bases(&alignment)
            describe(record, alignment.soft_left, length, &covariates)
            judge_bases(
                record, &alignment, contig_starts[record.contig] + alignment.position, &genome[0], &known[0], verdicts
            )
            qualities = qualities_of(record) + alignment.soft_left
            table = &counts[units[i], 0, 0, 0]
            for j in range(length):
                if verdicts[j] < KNOWN and qualities[j] >= LOWEST_USABLE_QUALITY and covariates.codes[j] != NOT_A_BASE:
                    # A column has two counts, one for each verdict.
                    row = table + qualities[j] * row_size + verdicts[j]
                    row[2 * covariates.contexts[j]] += 1
                    row[2 * (covariates.cycle_column + j * covariates.cycle_step)] += 1


def rewrite_qualities(
    uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] units, const int8_t[:, :, ::1] terms,
    int longest_read,
):
    """Recalibrate the qualities of the records at `starts`, within `data` itself.

    `units` has each record's unit. A record whose unit is below zero is left alone.
    `terms` is indexed by unit, reported quality and column. A base's quality becomes the sum of the terms for its
    context and its cycle.
    `longest_read` is at least the length of every record.
    """
    cdef uint8_t[:, ::1] scratch = np.empty((2, longest_read + 1), np.uint8)
    cdef Covariates covariates = Covariates(&scratch[0, 0], &scratch[1, 0], 0, 0)
    cdef const uint8_t* contexts = covariates.contexts
    cdef const Record* record
    cdef const int8_t* table
    cdef const int8_t* row
    cdef uint8_t* qualities
    cdef int quality
    cdef Py_ssize_t row_size = terms.shape[2]
    cdef Py_ssize_t i, j, column, step
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            if units[i] < 0 or not is_well_formed(record):
                continue
            describe(record, 0, record.length, &covariates)
            qualities = qualities_of(record)
            table = &terms[units[i], 0, 0]
            column = covariates.cycle_column
            step = covariates.cycle_step
            for j in range(record.length):
                if qualities[j] >= LOWEST_USABLE_QUALITY:
                    row = table + qualities[j] * row_size
                    quality = row[contexts[j]] + row[column + j * step]
                    qualities[j] = max(1, min(<int>HIGHEST_QUALITY, quality))
