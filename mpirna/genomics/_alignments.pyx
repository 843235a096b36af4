# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Where alignments lie, and what they add up to."""
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, strncpy

from mpirna.formats.bam_layout cimport (
    DELETION, INSERTION, INTRON, Record, cigar_at, find_tag, is_aligned, qualities_of, reference_end,
    unclipped_five_prime, uses_reference, value_size,
)

import numpy as np


def extents(const uint8_t[::1] data, const int64_t[::1] offsets):
    found = np.empty((2, offsets.shape[0] - 1), np.int64)
    cdef int64_t[:, ::1] out = found
    cdef int64_t i
    with nogil:
        for i in range(offsets.shape[0] - 1):
            out[0, i] = reference_end(<const Record*>&data[offsets[i]])
            out[1, i] = unclipped_five_prime(<const Record*>&data[offsets[i]])
    return found[0], found[1]


def exon_blocks(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef int64_t i, count = 0, start, end, room = 0
    cdef int j
    cdef uint32_t element
    cdef const Record* record
    for i in range(offsets.shape[0] - 1):
        room += (<const Record*>&data[offsets[i]]).cigar_length
    found = np.empty((3, room), np.int64)
    cdef int64_t[:, ::1] out = found
    with nogil:
        for i in range(offsets.shape[0] - 1):
            record = <const Record*>&data[offsets[i]]
            start = end = record.position
            for j in range(record.cigar_length + 1):
                element = cigar_at(record, j) if j < record.cigar_length else INTRON
                if element & 15 == INTRON:
                    if end > start:
                        out[0, count], out[1, count], out[2, count] = i, start, end
                        count += 1
                    start = end = end + (element >> 4)
                elif uses_reference(element):
                    end += element >> 4
    return found[0, :count], found[1, :count], found[2, :count]


cdef inline int64_t count_in_tag(const Record* record, const char* name) noexcept nogil:
    cdef const uint8_t* tag = find_tag(record, name)
    cdef uint32_t value = 0
    if tag:
        memcpy(&value, tag + 3, value_size(tag[2]) or 1)
    return value


def tag_values(const uint8_t[::1] data, const int64_t[::1] offsets, const char* name):
    found = np.empty(offsets.shape[0] - 1, np.int64)
    cdef int64_t[::1] out = found
    cdef int64_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = count_in_tag(<const Record*>&data[offsets[i]], name)
    return found


def unique_bases(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] templates):
    cdef int64_t aligned = 0, mismatched = 0, deletions = 0, deleted = 0, insertions = 0, inserted = 0, i
    cdef int j
    cdef uint32_t element
    cdef const Record* record
    with nogil:
        for i in range(offsets.shape[0] - 1):
            record = <const Record*>&data[offsets[i]]
            if count_in_tag(record, b"NH") != 1:
                continue
            if i == 0 or templates[i] != templates[i - 1]:  # nM counts both mates' mismatches
                mismatched += count_in_tag(record, b"nM")
            for j in range(record.cigar_length):
                element = cigar_at(record, j)
                if is_aligned(element):
                    aligned += element >> 4
                elif element & 15 == DELETION:
                    deletions += 1
                    deleted += element >> 4
                elif element & 15 == INSERTION:
                    insertions += 1
                    inserted += element >> 4
    return np.array([aligned, mismatched, deletions, deleted, insertions, inserted], np.int64)


def has_tag(const uint8_t[::1] data, const int64_t[::1] offsets, const char* name):
    found = np.empty(offsets.shape[0] - 1, np.uint8)
    cdef uint8_t[::1] out = found
    cdef int64_t i
    with nogil:
        for i in range(out.shape[0]):
            out[i] = find_tag(<const Record*>&data[offsets[i]], name) != NULL
    return found.view(np.bool_)


def tag_texts(const uint8_t[::1] data, const int64_t[::1] starts, const char* name, int width):
    found = np.zeros((starts.shape[0], width), np.uint8)
    cdef uint8_t[:, ::1] out = found
    cdef const uint8_t* tag
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            tag = find_tag(<const Record*>&data[starts[i]], name)
            if tag and tag[2] == b"Z":
                strncpy(<char*>&out[i, 0], <const char*>tag + 3, width)
    return found


def quality_sums(const uint8_t[::1] data, const int64_t[::1] offsets):
    found = np.zeros(offsets.shape[0] - 1, np.int64)
    cdef int64_t[::1] out = found
    cdef const Record* record
    cdef int64_t i, j
    with nogil:
        for i in range(out.shape[0]):
            record = <const Record*>&data[offsets[i]]
            for j in range(record.length):
                out[i] += qualities_of(record)[j]
    return found
