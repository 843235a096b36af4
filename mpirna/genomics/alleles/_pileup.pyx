# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""What each record shows at some sites."""
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs

from mpirna.formats.bam_layout cimport (
    DELETION, MATE_REVERSE, MATE_UNMAPPED, PAIRED, REVERSE, Record, base_at, bases_of, cigar_at, is_aligned,
    qualities_of, reference_end, uses_read, uses_reference,
)

import numpy as np

cdef enum:
    LONGEST_WITH_ADAPTOR = 100  # GATK looks for none in a longer fragment, by its signed length.


cdef inline int64_t first_from(const int64_t[::1] sites, int64_t site) noexcept nogil:
    cdef int64_t low = 0, high = sites.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sites[middle] < site else (low, middle)
    return low


cdef inline bint is_adaptor(const Record* record, int64_t position) noexcept nogil:
    """Whether the read has there gone beyond its fragment's end."""
    cdef int64_t size = record.template_length, mate = record.mate_position
    cdef int strands = record.flag & (REVERSE | MATE_REVERSE)
    if size == 0 or size > LONGEST_WITH_ADAPTOR or record.flag & (PAIRED | MATE_UNMAPPED) != PAIRED:
        return False
    if strands == REVERSE:
        return position < mate < reference_end(record) - 1
    return strands == MATE_REVERSE and record.position <= mate + size and position >= record.position + llabs(size)


def observe(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] origins, const int64_t[::1] sites):
    """`origins` are the first sites of the records' contigs. Returns rows of (record, site's index, base, quality).

    A deleted base is a dash.
    """
    found = np.empty((starts.shape[0] + 16, 4), np.int64)
    cdef int64_t[:, ::1] out = found
    cdef int64_t i, count = 0, place, site, base, at
    cdef int j
    cdef uint32_t element
    cdef const Record* record
    for i in range(starts.shape[0]):
        record = <const Record*>&data[starts[i]]
        site, base = origins[i] + record.position, 0
        place = first_from(sites, site)
        for j in range(record.cigar_length):
            element = cigar_at(record, j)
            if is_aligned(element) or element & 15 == DELETION:
                if place < sites.shape[0] and sites[place] < site:
                    place = first_from(sites, site)
                while place < sites.shape[0] and sites[place] < site + (element >> 4):
                    if count == out.shape[0]:
                        out = found = np.concatenate([found, found])
                    at = base + sites[place] - site
                    out[count, 0], out[count, 1], out[count, 2], out[count, 3] = i, place, b"-", 0
                    if is_aligned(element) and at < record.length:
                        out[count, 2], out[count, 3] = base_at(bases_of(record), at), qualities_of(record)[at]
                    count += not is_adaptor(record, sites[place] - origins[i])
                    place += 1
            base += uses_read(element) * <int64_t>(element >> 4)
            site += uses_reference(element) * <int64_t>(element >> 4)
    return found[:count]
