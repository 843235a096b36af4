# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""The checks that let the other kernels trust a record's CIGAR, qualities and tags.

In each kernel, `data` holds BAM records and `starts` has the offset of each.
"""
from libc.stdint cimport INT32_MAX, int64_t, uint8_t, uint32_t
from libc.string cimport strcmp

from mpirna.formats.bam_layout cimport (
    DIFFERENT, HARD_CLIP, NO_QUALITY, SECONDARY, SOFT_CLIP, UNMAPPED, Record, after_tag, cigar_at, end_of, find_tag,
    length_of, operation_of, qualities_of, reference_end, tags_of, uses_read,
)

import numpy as np

cdef enum:
    HIGHEST_QUALITY = 93
    # This leaves room for the clips that splitting adds.
    MAX_ELEMENTS = 65000
    # The length of a CIGAR element has so many bits.
    LENGTH_BITS = 28


cdef const char* cigar_fault(const Record* record) noexcept nogil:
    """Return what is wrong with a mapped record's CIGAR, or NULL if nothing is."""
    cdef int first = 0
    cdef int last = record.cigar_length
    cdef int i
    cdef int64_t bases = 0
    cdef int64_t total = 0
    cdef bint aligned = False
    cdef uint32_t element
    # Narrow `first` and `last` to the elements between the clips.
    while first < last and operation_of(cigar_at(record, first)) == HARD_CLIP:
        first += 1
    while first < last and operation_of(cigar_at(record, first)) == SOFT_CLIP:
        first += 1
    while first < last and operation_of(cigar_at(record, last - 1)) == HARD_CLIP:
        last -= 1
    while first < last and operation_of(cigar_at(record, last - 1)) == SOFT_CLIP:
        last -= 1
    for i in range(record.cigar_length):
        element = cigar_at(record, i)
        if operation_of(element) > DIFFERENT:
            return "its CIGAR has an unknown operation"
        if first <= i < last and (operation_of(element) == SOFT_CLIP or operation_of(element) == HARD_CLIP):
            return "its CIGAR has a clip in the middle"
        aligned |= first <= i < last and uses_read(element) and length_of(element) > 0
        bases += length_of(element) * uses_read(element)
        total += length_of(element)
    if not aligned:
        return "it is mapped, but its CIGAR aligns no base"
    if total >= (1 << LENGTH_BITS) or record.cigar_length > MAX_ELEMENTS:
        return "its CIGAR is too long"
    if record.length and bases != record.length:
        return "its CIGAR does not match the length of its sequence"
    return NULL


cdef inline bint lacks_qualities(const Record* record) noexcept nogil:
    return record.length == 0 or qualities_of(record)[0] == NO_QUALITY


cdef const char* fault_of(
    const Record* record, const int64_t* lengths, int64_t contig_count, bint only_counted
) noexcept nogil:
    """Return what is wrong with the record, or NULL if nothing is.

    `lengths` has the lengths of the genome's `contig_count` contigs, or is NULL if there is no genome to check.
    Counting looks up no base or quality, so a record that is `only_counted` needs none that make sense.
    """
    cdef const uint8_t* qualities = qualities_of(record)
    cdef const uint8_t* tag = tags_of(record)
    cdef const char* fault
    cdef int64_t needed_length
    cdef uint8_t highest = 0
    cdef int i
    if not record.flag & UNMAPPED:
        fault = cigar_fault(record)
        if fault:
            return fault
        if record.contig < 0 or (lengths and record.contig >= contig_count):
            return "it is mapped, but to no contig of the genome"
        if record.position < 0 or reference_end(record) > INT32_MAX:
            return "it is aligned beyond the end of its contig"
        if lengths:
            needed_length = record.position + 1 if only_counted else reference_end(record)
            if needed_length > lengths[record.contig]:
                return "it is aligned beyond the end of its contig"
    if lacks_qualities(record):
        if not (only_counted or record.flag & (UNMAPPED | SECONDARY)):
            return "it has no base qualities"
    elif not only_counted:
        for i in range(record.length):
            highest = max(highest, qualities[i])
        if highest > HIGHEST_QUALITY:
            return "it has a base quality above 93"
    while tag != end_of(record):
        tag = after_tag(tag, end_of(record))
        if tag == NULL:
            return "its tags are malformed"
    return NULL


def first_fault(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] contig_lengths, bint only_counted
):
    """Return the index of the first faulty record and what is wrong with it, or None if all are sound.

    `contig_lengths` is empty if there is no genome to check. Records that are `only_counted` may lack qualities and
    may overhang their contig.
    """
    cdef const int64_t* lengths = &contig_lengths[0] if contig_lengths.shape[0] else NULL
    cdef const char* fault = NULL
    cdef Py_ssize_t i = 0
    with nogil:
        for i in range(starts.shape[0]):
            fault = fault_of(<const Record*>&data[starts[i]], lengths, contig_lengths.shape[0], only_counted)
            if fault:
                break
    return (i, fault.decode()) if fault else None


def count_oddities(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] contig_lengths):
    """Return how many mapped records lack qualities, and how many overhang their contig's entry in `contig_lengths`.

    The records must have passed `first_fault` as only counted.
    """
    cdef const Record* record
    cdef int64_t without_qualities = 0
    cdef int64_t overhanging = 0
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            if not record.flag & UNMAPPED:
                without_qualities += lacks_qualities(record) and not record.flag & SECONDARY
                overhanging += reference_end(record) > contig_lengths[record.contig]
    return without_qualities, overhanging


def find_groups(const uint8_t[::1] data, const int64_t[::1] starts, const char* ids, const int64_t[::1] id_starts):
    """Return the index of each record's read group, or -1 if it has none of the known ones.

    `ids` holds the groups' IDs, each closed by a NUL, and `id_starts` has the offset of each.
    """
    numbers = np.full(starts.shape[0], -1, np.int64)
    cdef int64_t[::1] out = numbers
    cdef const uint8_t* tag
    cdef Py_ssize_t group = 0
    cdef Py_ssize_t i, _
    with nogil:
        for i in range(starts.shape[0]):
            tag = find_tag(<const Record*>&data[starts[i]], b"RG")
            if tag == NULL or tag[2] != b"Z":
                continue
            # Neighbours mostly share a group, so the search starts at the last one found.
            for _ in range(id_starts.shape[0]):
                if strcmp(<const char*>tag + 3, ids + id_starts[group]) == 0:
                    out[i] = group
                    break
                group = (group + 1) % id_starts.shape[0]
    return numbers
