# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""The pile-up from which HaplotypeCaller judges whether a site is active."""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport (
    DELETION, INSERTION, SOFT_CLIP, Record, base_at, bases_of, cigar_at, fragment_end, fragment_start, is_aligned,
    length_of, operation_of, qualities_of, uses_read, uses_reference,
)

cdef enum:
    MAX_IGNORED_QUALITY = 10
    DELETION_QUALITY = 30


cdef inline bint is_gap_or_clip(const Record* record, int index) noexcept nogil:
    """Tell whether the record's CIGAR has an insertion, a deletion or a soft clip at `index`."""
    if index < 0 or index >= record.cigar_length:
        return False
    cdef uint32_t operation = operation_of(cigar_at(record, index))
    return operation == INSERTION or operation == DELETION or operation == SOFT_CLIP


cdef void add_record(
    const Record* record, const uint8_t* reference, int64_t room, const float[:, ::1] weights, float* odds,
    int32_t* depths,
) noexcept nogil:
    """Add one record's bases to `odds` and `depths`, with `weights` as in `pile_up`.

    `reference`, `odds` and `depths` start where the record does, and have `room` sites from there on.
    """
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record)
    cdef int64_t first_counted = fragment_start(record) - record.position
    cdef int64_t end_of_counted = min(room, fragment_end(record) - max(record.position, 0))
    # These are where the CIGAR's current element starts, on the reference and in the read.
    cdef int64_t start = 0
    cdef int64_t start_in_read = 0
    cdef int64_t length, site, base, after_gap, before_gap
    cdef uint32_t element
    cdef bint differs
    cdef int index
    for index in range(record.cigar_length):
        element = cigar_at(record, index)
        length = length_of(element)
        if operation_of(element) == DELETION:
            for site in range(max(start, first_counted), min(start + length, end_of_counted)):
                odds[site] += weights[1, DELETION_QUALITY]
                depths[site] += 1
        elif is_aligned(element) and start_in_read + length <= record.length:
            # A base beside a gap or a soft clip counts as a difference.
            after_gap = start if is_gap_or_clip(record, index - 1) else -1
            before_gap = start + length - 1 if is_gap_or_clip(record, index + 1) else -1
            for site in range(max(start, first_counted), min(start + length, end_of_counted)):
                base = start_in_read + site - start
                if qualities[base] > MAX_IGNORED_QUALITY:
                    differs = base_at(bases, base) != reference[site] or site == after_gap or site == before_gap
                    odds[site] += weights[<int>differs, qualities[base]]
                    depths[site] += 1
        if uses_read(element):
            start_in_read += length
        if uses_reference(element):
            start += length


def pile_up(
    const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] sites, const uint8_t[::1] genome,
    const int64_t[::1] columns, const float[:, ::1] weights, float[::1] odds, int32_t[::1] depths,
):
    """Add each base that counts to `depths`, and its weight to `odds`.

    The records begin at `offsets` in `data`.
    `sites` are where the records start in `genome`, and `columns` where they start in `odds` and `depths`.
    `weights` is indexed by whether a base differs from the reference, and then by its quality.
    """
    cdef int64_t number, site, column, room
    with nogil:
        for number in range(sites.shape[0]):
            site = sites[number]
            column = columns[number]
            room = min(genome.shape[0] - site, odds.shape[0] - column)
            add_record(
                <const Record*>&data[offsets[number]], &genome[site], room, weights, &odds[column], &depths[column]
            )
