# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""How split reads differ from the reference."""
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mpirna.formats.bam_layout cimport (
    DELETION, INSERTION, Record, base_at, bases_of, cigar_at, is_aligned, length_of, name_of, operation_of,
    qualities_of, uses_read, uses_reference,
)

import numpy as np

# A difference is one number. It has its site from bit 8 up, and its allele in bits 0 to 7.
# The allele is the letter of the read's base, or INDEL_ALLELE.
cdef enum:
    ALLELE_BITS = 8
    ALLELE_MASK = 255
    INDEL_ALLELE = 0

INDEL = INDEL_ALLELE


cdef int64_t list_differences(
    const Record* record, int64_t site, const uint8_t[::1] genome, int lowest_quality, int64_t* out
) noexcept nogil:
    """Write to `out` how a record that starts at `site` differs from `genome`, and return the number of differences.

    A mismatch is left out if its base is N or its quality is below `lowest_quality`.
    """
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* qualities = qualities_of(record)
    cdef int64_t count = 0
    cdef int64_t start_in_read = 0
    cdef int64_t length, k
    cdef uint32_t element
    cdef uint8_t base
    cdef int j
    for j in range(record.cigar_length):
        element = cigar_at(record, j)
        length = length_of(element)
        if is_aligned(element):
            for k in range(min(length, record.length - start_in_read, genome.shape[0] - site)):
                base = base_at(bases, start_in_read + k)
                if base != genome[site + k] and base != b"N" and qualities[start_in_read + k] >= lowest_quality:
                    out[count] = ((site + k) << ALLELE_BITS) | base
                    count += 1
        elif operation_of(element) == INSERTION or operation_of(element) == DELETION:
            out[count] = (site << ALLELE_BITS) | INDEL_ALLELE
            count += 1
        if uses_read(element):
            start_in_read += length
        if uses_reference(element):
            site += length
    return count


def differences(
    const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] sites, const uint8_t[::1] genome,
    int lowest_quality,
):
    """Return three arrays, with the record, the site and the allele of each mismatch and indel.

    The records begin at `offsets` in `data`, and `sites` are where they start in `genome`.
    A mismatch is left out if its base is N or its quality is below `lowest_quality`.
    """
    # Only the pages that are written take memory.
    found = np.empty(data.shape[0] + 1, np.int64)
    counts = np.empty(sites.shape[0], np.int64)
    cdef int64_t[::1] out = found
    cdef int64_t[::1] count_view = counts
    cdef int64_t total = 0
    cdef int64_t i
    with nogil:
        for i in range(sites.shape[0]):
            count_view[i] = list_differences(
                <const Record*>&data[offsets[i]], sites[i], genome, lowest_quality, &out[total]
            )
            total += count_view[i]
    record_indices = np.repeat(np.arange(len(counts)), counts)
    return record_indices, found[:total] >> ALLELE_BITS, found[:total] & ALLELE_MASK


def name_hashes(const uint8_t[::1] data, const int64_t[::1] offsets):
    """Return the 64-bit FNV-1a hash of each record's name with its closing NUL.

    `data` holds BAM records, and `offsets` has the start of each and then the end of the last.
    """
    hashes = np.empty(offsets.shape[0] - 1, np.uint64)
    cdef uint64_t[::1] out = hashes
    cdef const Record* record
    cdef int64_t i
    cdef int j
    with nogil:
        for i in range(out.shape[0]):
            record = <const Record*>&data[offsets[i]]
            out[i] = 0xCBF29CE484222325ULL
            for j in range(record.name_length):
                out[i] = (out[i] ^ <uint8_t>name_of(record)[j]) * 0x100000001B3ULL
    return hashes
