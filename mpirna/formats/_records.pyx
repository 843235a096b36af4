# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Finding, copying and ordering raw BAM records."""
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, strcmp

from mpirna.formats.bam_layout cimport REVERSE, Record, after_tag, cigar_of, end_of, name_of, tags_of

import numpy as np

cdef enum:
    NAME_LENGTH = 11
    AHEAD = 8

cdef extern from *:
    void __builtin_prefetch(const void*) nogil


def find_offsets(const uint8_t[::1] data):
    cdef int64_t[::1] offsets = np.empty(data.shape[0] // sizeof(Record) + 1, np.int64)
    cdef int64_t count = 0, at = 0, needed
    cdef const Record* record
    cdef bint corrupt = False
    with nogil:
        while at + <int64_t>sizeof(Record) <= data.shape[0]:
            record = <const Record*>&data[at]
            needed = 32 + record.name_length + 4 * record.cigar_length + (3 * <int64_t>record.length + 1) // 2
            corrupt = record.length < 0 or record.name_length == 0 or record.size < needed
            if corrupt or at + 4 + record.size > data.shape[0]:
                break
            corrupt = data[at + sizeof(Record) + record.name_length - 1] != 0
            if corrupt:
                break
            offsets[count] = at
            count += 1
            at += 4 + <int64_t>record.size
        offsets[count] = at
    if corrupt:
        raise ValueError("corrupt BAM record")
    return np.array(offsets[:count + 1])


cdef bint looks_real(const Record* record, int contig_count) noexcept nogil:
    """Of bytes that reach as far as their size field says."""
    cdef int64_t needed = 32 + record.name_length + 4 * record.cigar_length + (3 * <int64_t>record.length + 1) // 2
    cdef const uint8_t* tag
    cdef int i
    if record.length < 0 or record.name_length < 2 or record.size < needed or name_of(record)[record.name_length - 1]:
        return False
    if not (-1 <= record.contig < contig_count and -1 <= record.mate_contig < contig_count):
        return False
    for i in range(record.name_length - 1):
        if <uint8_t>name_of(record)[i] < 32:
            return False
    tag = tags_of(record)
    while tag and tag != end_of(record):
        tag = after_tag(tag, end_of(record))
    return tag != NULL


def guess_first_offset(const uint8_t[::1] data, int contig_count):
    """The first place from which records follow one another, or the data's length."""
    cdef int64_t size = data.shape[0], start, at
    cdef int found
    cdef const Record* record
    for start in range(size):
        at, found = start, 0
        while found < 8 and at + <int64_t>sizeof(Record) <= size:
            record = <const Record*>&data[at]
            if at + 4 + record.size > size:
                break
            if not looks_real(record, contig_count):
                found = 0
                break
            at, found = at + 4 + record.size, found + 1
        if found:
            return start
    return size


def copy_records(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] new_offsets):
    copied = np.empty(new_offsets[starts.shape[0]], np.uint8)
    cdef uint8_t[::1] out = copied
    cdef Py_ssize_t i, line
    with nogil:
        for i in range(starts.shape[0]):
            # Records that are taken in another order are in no cache.
            if i + AHEAD < starts.shape[0]:
                for line in range(0, min(new_offsets[i + AHEAD + 1] - new_offsets[i + AHEAD], 512), 64):
                    __builtin_prefetch(&data[starts[i + AHEAD] + line])
            memcpy(&out[new_offsets[i]], &data[starts[i]], new_offsets[i + 1] - new_offsets[i])
    return copied


def copy_for_counting(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] numbers, bint with_bases):
    """With each record's number, in hex, as its name."""
    copied = np.empty(data.shape[0] + NAME_LENGTH * numbers.shape[0], np.uint8)
    cdef uint8_t[::1] out = copied
    cdef int64_t i, at = 0
    cdef int digit
    cdef const Record* record
    cdef Record* copy
    with nogil:
        for i in range(numbers.shape[0]):
            record, copy = <const Record*>&data[offsets[i]], <Record*>&out[at]
            memcpy(copy, record, sizeof(Record))
            copy.name_length, copy.length = NAME_LENGTH, record.length * with_bases
            for digit in range(NAME_LENGTH - 1):
                name_of(copy)[digit] = (<const char*>b"0123456789abcdef")[numbers[i] >> 4 * digit & 15]
            name_of(copy)[NAME_LENGTH - 1] = 0
            memcpy(cigar_of(copy), cigar_of(record), tags_of(copy) - cigar_of(copy))
            memcpy(tags_of(copy), tags_of(record), end_of(record) - tags_of(record))
            copy.size = (tags_of(copy) - <uint8_t*>copy) + (end_of(record) - tags_of(record)) - 4
            at += 4 + copy.size
    return copied[:at]


def copy_with_tails(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint8_t[:, ::1] tails, const int64_t[::1] lengths
):
    copied = np.empty(data.shape[0] + np.sum(lengths), np.uint8)
    cdef uint8_t[::1] out = copied
    cdef int64_t i, size, at = 0
    with nogil:
        for i in range(lengths.shape[0]):
            size = offsets[i + 1] - offsets[i]
            memcpy(&out[at], &data[offsets[i]], size)
            memcpy(&out[at] + size, &tails[i, 0], lengths[i])
            (<Record*>&out[at]).size += lengths[i]
            at += size + lengths[i]
    return copied


def copy_heads(const uint8_t[::1] data, const int64_t[::1] starts):
    heads = np.empty(starts.shape[0] * sizeof(Record), np.uint8)
    cdef uint8_t[::1] out = heads
    cdef Py_ssize_t i
    with nogil:
        for i in range(starts.shape[0]):
            memcpy(&out[i * sizeof(Record)], &data[starts[i]], sizeof(Record))
    return heads


cdef inline int sign(int64_t difference) noexcept nogil:
    return (difference > 0) - (difference < 0)


cdef int compare_fully(const void* left, const void* right) noexcept nogil:
    cdef const Record* a = (<const Record**>left)[0]
    cdef const Record* b = (<const Record**>right)[0]
    return (
        sign(<int64_t><unsigned int>a.contig - <unsigned int>b.contig)
        or sign(<int64_t>a.position - b.position)
        or sign((a.flag & REVERSE) - (b.flag & REVERSE))
        or strcmp(<const char*>(a + 1), <const char*>(b + 1))
        or sign(a.flag - b.flag)
        or sign(a.mapq - b.mapq)
        or sign(<int64_t>a.mate_contig - b.mate_contig)
        or sign(<int64_t>a.mate_position - b.mate_position)
        or sign(<int64_t>a.template_length - b.template_length)
        or sign(<const char*>a - <const char*>b)
    )


def starts_in_htsjdk_order(const uint8_t[::1] data, const int64_t[::1] starts):
    if starts.shape[0] == 0:
        return np.empty(0, np.int64)
    cdef int64_t base = <int64_t><uintptr_t>&data[0]
    addresses = np.asarray(starts) + base
    cdef int64_t[::1] view = addresses
    with nogil:
        qsort(&view[0], view.shape[0], sizeof(int64_t), compare_fully)
    return addresses - base
