# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""How split reads differ from the reference."""
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mpirna.formats.bam_layout cimport (
    DELETION, INSERTION, Record, base_at, bases_of, cigar_at, is_aligned, name_of, qualities_of, uses_read,
    uses_reference,
)

import numpy as np

cdef enum:
    INDEL_ALLELE = 0

INDEL = INDEL_ALLELE


cdef int64_t list_differences(
    const Record* record, int64_t site, const uint8_t[::1] genome, int lowest_quality, int64_t* out
) noexcept nogil:
    """Write site << 8 | allele for each difference, and return how many."""
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record)
    cdef int64_t count = 0, at = 0, length, k
    cdef uint32_t element
    cdef uint8_t base
    cdef int j
    for j in range(record.cigar_length):
        element = cigar_at(record, j)
        length = element >> 4
        if is_aligned(element):
            for k in range(min(length, record.length - at, genome.shape[0] - site)):
                base = base_at(bases, at + k)
                if base != genome[site + k] and base != b"N" and qualities[at + k] >= lowest_quality:
                    out[count] = (site + k) << 8 | base
                    count += 1
        elif element & 15 == INSERTION or element & 15 == DELETION:
            out[count] = site << 8 | INDEL_ALLELE
            count += 1
        if uses_read(element):
            at += length
        if uses_reference(element):
            site += length
    return count


def differences(
    const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] sites, const uint8_t[::1] genome,
    int lowest_quality,
):
    # Only the pages that are written take memory.
    found = np.empty(data.shape[0] + 1, np.int64)
    counts = np.empty(sites.shape[0], np.int64)
    cdef int64_t[::1] out = found, count_view = counts
    cdef int64_t i, total = 0
    with nogil:
        for i in range(sites.shape[0]):
            count_view[i] = list_differences(
                <const Record*>&data[offsets[i]], sites[i], genome, lowest_quality, &out[total]
            )
            total += count_view[i]
    return np.repeat(np.arange(len(counts)), counts), found[:total] >> 8, found[:total] & 255


def name_hashes(const uint8_t[::1] data, const int64_t[::1] offsets):
    hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef const Record* record
    cdef int64_t i
    cdef int j
    with nogil:
        for i in range(out.shape[0]):
            record = <const Record*>&data[offsets[i]]
            out[i] = 0xCBF29CE484222325ULL  # FNV-1a
            for j in range(record.name_length):
                out[i] = (out[i] ^ <uint8_t>name_of(record)[j]) * 0x100000001B3ULL
    return hashes
