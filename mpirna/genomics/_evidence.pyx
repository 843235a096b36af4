# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""How split reads differ from the reference, and what HaplotypeCaller need not see of them."""
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from mpirna.formats.bam_layout cimport (
    DELETION, HARD_CLIP, INSERTION, SOFT_CLIP, Record, after_tag, base_at, bases_of, cigar_at, cigar_of, end_of,
    find_tag, is_aligned, is_clip, name_of, qualities_of, uses_read, uses_reference,
)

import numpy as np

INDEL = 0


cdef int64_t list_differences(
    const Record* record, int64_t site, const uint8_t[::1] genome, int lowest_quality, int64_t* out
) noexcept nogil:
    """Write site << 8 | allele for each difference, and return how many. Indels get the allele 0."""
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
            out[count] = site << 8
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


cdef inline uint8_t* put_cigar(uint8_t* out, uint32_t element) noexcept nogil:
    memcpy(out, &element, 4)
    return out + 4


cdef uint8_t* write_without_clips(const Record* record, uint8_t* out) noexcept nogil:
    cdef Record* copy = <Record*>out
    cdef int first = 0, last = record.cigar_length, j
    cdef int64_t left = 0, right = 0, skipped = 0, length = record.length, k, source
    cdef const uint8_t* bases = bases_of(record)
    cdef const uint8_t* group = find_tag(record, b"RG")
    while first < last and is_clip(cigar_at(record, first)):
        left += cigar_at(record, first) >> 4
        skipped += (cigar_at(record, first) >> 4) * (cigar_at(record, first) & 15 == SOFT_CLIP)
        first += 1
    while first < last and is_clip(cigar_at(record, last - 1)):
        last -= 1
        right += cigar_at(record, last) >> 4
        length -= (cigar_at(record, last) >> 4) * (cigar_at(record, last) & 15 == SOFT_CLIP)
    length -= skipped
    if length <= 0:
        memcpy(out, record, 4 + record.size)
        return end_of(copy)
    memcpy(out, record, sizeof(Record) + record.name_length)
    copy.cigar_length = last - first + (left > 0) + (right > 0)
    copy.length = length
    out = cigar_of(copy)
    if left:
        out = put_cigar(out, left << 4 | HARD_CLIP)
    for j in range(first, last):
        out = put_cigar(out, cigar_at(record, j))
    if right:
        out = put_cigar(out, right << 4 | HARD_CLIP)
    memset(out, 0, (length + 1) // 2)
    for k in range(length):
        source = skipped + k
        out[k >> 1] |= ((bases[source >> 1] >> (4 - 4 * (source & 1))) & 15) << (4 - 4 * (k & 1))
    memcpy(qualities_of(copy), qualities_of(record) + skipped, length)
    out = qualities_of(copy) + length
    if group:
        k = after_tag(group, end_of(record)) - group
        memcpy(out, group, k)
        out += k
    copy.size = out - <uint8_t*>copy - 4
    return out


def without_clips(const uint8_t[::1] data, const int64_t[::1] offsets):
    trimmed = np.empty(data.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] out = trimmed
    cdef uint8_t* end = &out[0]
    cdef int64_t i
    with nogil:
        for i in range(offsets.shape[0] - 1):
            end = write_without_clips(<const Record*>&data[offsets[i]], end)
    return trimmed[:end - &out[0]]
