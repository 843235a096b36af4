# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""What each record shows at some sites."""
from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport (
    DELETION, Record, base_at, bases_of, cigar_at, fragment_end, fragment_start, is_aligned, length_of, operation_of,
    qualities_of, uses_read, uses_reference,
)
from mpirna.formats.searching cimport count_below

import numpy as np


cdef inline (int64_t, int64_t) aligned_part(const Record* record) noexcept nogil:
    """Return the indices of the read's first and last aligned bases."""
    cdef int64_t first = -1
    cdef int64_t last = -1
    cdef int64_t start_in_read = 0
    cdef uint32_t element
    cdef int j
    for j in range(record.cigar_length):
        element = cigar_at(record, j)
        if is_aligned(element):
            first = start_in_read if first < 0 else first
            last = start_in_read + length_of(element) - 1
        start_in_read += uses_read(element) * <int64_t>length_of(element)
    return first, last


def observe(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] origins, const int64_t[::1] sites):
    """Return a row of (record's index, site's index, base, quality, margin) wherever a record covers one of `sites`.

    `sites` must be sorted. The margin is the number of the read's bases to the nearer end of its aligned part.
    The records begin at `starts` in `data`, and `origins` has the first site of each record's contig.
    A deleted base is a dash with the quality zero. Bases that GATK takes for adaptor are left out.
    """
    found = np.empty((starts.shape[0] + 16, 5), np.int64)
    cdef int64_t[:, ::1] out = found
    cdef int64_t count = 0
    cdef int64_t i, site_index, site, start_in_read, index_in_read, position, first_aligned, last_aligned
    cdef int j
    cdef uint32_t element
    cdef const Record* record
    for i in range(starts.shape[0]):
        record = <const Record*>&data[starts[i]]
        site = origins[i] + record.position
        start_in_read = 0
        first_aligned, last_aligned = aligned_part(record)
        site_index = count_below(&sites[0], sites.shape[0], site)
        for j in range(record.cigar_length):
            element = cigar_at(record, j)
            if is_aligned(element) or operation_of(element) == DELETION:
                if site_index < sites.shape[0] and sites[site_index] < site:
                    site_index = count_below(&sites[0], sites.shape[0], site)
                while site_index < sites.shape[0] and sites[site_index] < site + length_of(element):
                    if count == out.shape[0]:
                        found = np.concatenate([found, found])
                        out = found
                    index_in_read = start_in_read + sites[site_index] - site
                    out[count, 0] = i
                    out[count, 1] = site_index
                    out[count, 2] = b"-"
                    out[count, 3] = 0
                    if is_aligned(element) and index_in_read < record.length:
                        out[count, 2] = base_at(bases_of(record), index_in_read)
                        out[count, 3] = qualities_of(record)[index_in_read]
                    out[count, 4] = min(index_in_read - first_aligned, last_aligned - index_in_read)
                    # The row is kept only if the site lies within the fragment.
                    position = sites[site_index] - origins[i]
                    count += fragment_start(record) <= position < fragment_end(record)
                    site_index += 1
            start_in_read += uses_read(element) * <int64_t>length_of(element)
            site += uses_reference(element) * <int64_t>length_of(element)
    return found[:count]
