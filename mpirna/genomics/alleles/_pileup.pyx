# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""What each record shows at some sites."""
from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport (
    DELETION, Record, base_at, bases_of, cigar_at, fragment_end, fragment_start, is_aligned, qualities_of, uses_read,
    uses_reference,
)

import numpy as np


cdef inline int64_t first_from(const int64_t[::1] sites, int64_t site) noexcept nogil:
    cdef int64_t low = 0, high = sites.shape[0], middle
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if sites[middle] < site else (low, middle)
    return low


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
                    count += fragment_start(record) <= sites[place] - origins[i] < fragment_end(record)
                    place += 1
            base += uses_read(element) * <int64_t>(element >> 4)
            site += uses_reference(element) * <int64_t>(element >> 4)
    return found[:count]
