# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Finding, copying and ordering raw BAM records."""
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, strcmp

from mpirna.formats.bam_layout cimport REVERSE, SIZE_FIELD_BYTES, Record, after_tag, cigar_of, end_of, name_of, tags_of

import numpy as np

cdef enum:
    # These are the bytes of a `Record` after its size field.
    FIXED_FIELD_BYTES = 32
    # The name of a record for counting is ten hex digits and a NUL.
    NAME_LENGTH = 11
    # So many sound records in a row are enough to trust a guessed offset.
    ENOUGH_RECORDS = 8
    PREFETCH_RECORDS_AHEAD = 8
    MAX_PREFETCHED_BYTES = 512

cdef extern from *:
    void __builtin_prefetch(const void*) nogil


cdef inline int64_t size_without_tags(const Record* record) noexcept nogil:
    """Return what the record's size field would be if it had no tags."""
    # A base takes half a byte, and its quality a whole one.
    cdef int64_t sequence_bytes = (3 * <int64_t>record.length + 1) // 2
    return FIXED_FIELD_BYTES + record.name_length + 4 * record.cigar_length + sequence_bytes


def find_offsets(const uint8_t[::1] data):
    """Return the offset of each whole record at the start of `data`, and then the end of the last one.

    A record that is cut off by the end of `data` is left out. A corrupt one raises ValueError.
    """
    cdef int64_t[::1] offsets = np.empty(data.shape[0] // sizeof(Record) + 1, np.int64)
    cdef int64_t count = 0
    cdef int64_t at = 0
    cdef int64_t min_size
    cdef const Record* record
    cdef bint corrupt = False
    with nogil:
        while at + <int64_t>sizeof(Record) <= data.shape[0]:
            record = <const Record*>&data[at]
            min_size = size_without_tags(record)
            corrupt = record.length < 0 or record.name_length == 0 or record.size < min_size
            if corrupt or at + SIZE_FIELD_BYTES + record.size > data.shape[0]:
                break
            # The name must end with a NUL.
            corrupt = data[at + sizeof(Record) + record.name_length - 1] != 0
            if corrupt:
                break
            offsets[count] = at
            count += 1
            at += SIZE_FIELD_BYTES + <int64_t>record.size
        offsets[count] = at
    if corrupt:
        raise ValueError("corrupt BAM record")
    return np.array(offsets[:count + 1])


cdef bint looks_real(const Record* record, int contig_count) noexcept nogil:
    """Tell whether these bytes could be a record of a file with `contig_count` contigs.

    The bytes must reach as far as their size field says.
    """
    cdef int64_t min_size = size_without_tags(record)
    cdef const uint8_t* tag
    cdef int i
    if record.length < 0 or record.name_length < 2 or record.size < min_size:
        return False
    if name_of(record)[record.name_length - 1] != 0:
        return False
    if not (-1 <= record.contig < contig_count and -1 <= record.mate_contig < contig_count):
        return False
    # A name has no control characters.
    for i in range(record.name_length - 1):
        if <uint8_t>name_of(record)[i] < 32:
            return False
    tag = tags_of(record)
    while tag and tag != end_of(record):
        tag = after_tag(tag, end_of(record))
    return tag != NULL


def guess_first_offset(const uint8_t[::1] data, int contig_count):
    """Return the first offset in `data` from which records follow one another, or else the data's length.

    `data` may start inside a record. `contig_count` is the number of contigs in the file's header.
    """
    cdef int64_t size = data.shape[0]
    cdef int64_t start, at
    cdef int found
    cdef const Record* record
    for start in range(size):
        at = start
        found = 0
        while found < ENOUGH_RECORDS and at + <int64_t>sizeof(Record) <= size:
            record = <const Record*>&data[at]
            if at + SIZE_FIELD_BYTES + record.size > size:
                break
            if not looks_real(record, contig_count):
                found = 0
                break
            at = at + SIZE_FIELD_BYTES + record.size
            found += 1
        if found:
            return start
    return size


def copy_records(const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] new_offsets):
    """Return a copy of the records that begin at `starts` in `data`, in that order.

    `new_offsets` has the offset of each record in the copy, and then the copy's size.
    """
    copied = np.empty(new_offsets[starts.shape[0]], np.uint8)
    cdef uint8_t[::1] out = copied
    cdef Py_ssize_t i, ahead, cache_line
    cdef int64_t prefetched_bytes
    with nogil:
        for i in range(starts.shape[0]):
            # Records that are taken in another order are in no cache, so they are fetched early, 64 bytes at a time.
            ahead = i + PREFETCH_RECORDS_AHEAD
            if ahead < starts.shape[0]:
                prefetched_bytes = min(new_offsets[ahead + 1] - new_offsets[ahead], <int64_t>MAX_PREFETCHED_BYTES)
                for cache_line in range(0, prefetched_bytes, 64):
                    __builtin_prefetch(&data[starts[ahead] + cache_line])
            memcpy(&out[new_offsets[i]], &data[starts[i]], new_offsets[i + 1] - new_offsets[i])
    return copied


def copy_for_counting(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] numbers, bint with_bases):
    """Return a copy of the records at `offsets` in `data`, each named by its entry of `numbers`.

    The name is in hex, with the lowest digit first. Bases and qualities are left out unless `with_bases` is true.
    """
    copied = np.empty(data.shape[0] + NAME_LENGTH * numbers.shape[0], np.uint8)
    cdef uint8_t[::1] out = copied
    cdef int64_t at = 0
    cdef int64_t i
    cdef int64_t nibble, tag_bytes
    cdef int digit
    cdef const Record* record
    cdef Record* copy
    with nogil:
        for i in range(numbers.shape[0]):
            record = <const Record*>&data[offsets[i]]
            copy = <Record*>&out[at]
            memcpy(copy, record, sizeof(Record))
            copy.name_length = NAME_LENGTH
            copy.length = record.length * with_bases
            for digit in range(NAME_LENGTH - 1):
                nibble = (numbers[i] >> (4 * digit)) & 15
                name_of(copy)[digit] = (<const char*>b"0123456789abcdef")[nibble]
            name_of(copy)[NAME_LENGTH - 1] = 0
            memcpy(cigar_of(copy), cigar_of(record), tags_of(copy) - cigar_of(copy))
            tag_bytes = end_of(record) - tags_of(record)
            memcpy(tags_of(copy), tags_of(record), tag_bytes)
            copy.size = (tags_of(copy) - <uint8_t*>copy) + tag_bytes - SIZE_FIELD_BYTES
            at += SIZE_FIELD_BYTES + copy.size
    return copied[:at]


def copy_with_tails(
    const uint8_t[::1] data, const int64_t[::1] offsets, const uint8_t[:, ::1] tails, const int64_t[::1] lengths
):
    """Return a copy of the records at `offsets` in `data`, each with more bytes at its end.

    Record i gets the first `lengths[i]` bytes of row i of `tails`.
    """
    copied = np.empty(data.shape[0] + np.sum(lengths), np.uint8)
    cdef uint8_t[::1] out = copied
    cdef int64_t at = 0
    cdef int64_t i, size
    with nogil:
        for i in range(lengths.shape[0]):
            size = offsets[i + 1] - offsets[i]
            memcpy(&out[at], &data[offsets[i]], size)
            memcpy(&out[at] + size, &tails[i, 0], lengths[i])
            (<Record*>&out[at]).size += lengths[i]
            at += size + lengths[i]
    return copied


def copy_heads(const uint8_t[::1] data, const int64_t[::1] starts):
    """Return the fixed fields of the records that begin at `starts` in `data`, one `Record` after another."""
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
    """Compare two pointers to records for qsort, in htsjdk's coordinate order. Ties keep their order in memory."""
    cdef const Record* a = (<const Record**>left)[0]
    cdef const Record* b = (<const Record**>right)[0]
    # As an unsigned number, the contig -1 comes last.
    return (
        sign(<int64_t><unsigned int>a.contig - <unsigned int>b.contig)
        or sign(<int64_t>a.position - b.position)
        or sign((a.flag & REVERSE) - (b.flag & REVERSE))
        or strcmp(name_of(a), name_of(b))
        or sign(a.flag - b.flag)
        or sign(a.mapq - b.mapq)
        or sign(<int64_t>a.mate_contig - b.mate_contig)
        or sign(<int64_t>a.mate_position - b.mate_position)
        or sign(<int64_t>a.template_length - b.template_length)
        or sign(<const char*>a - <const char*>b)
    )


def starts_in_htsjdk_order(const uint8_t[::1] data, const int64_t[::1] starts):
    """Return `starts`, the offsets of records in `data`, sorted as htsjdk sorts records by coordinate."""
    if starts.shape[0] == 0:
        return np.empty(0, np.int64)
    cdef int64_t data_address = <int64_t><uintptr_t>&data[0]
    addresses = np.asarray(starts) + data_address
    cdef int64_t[::1] view = addresses
    with nogil:
        qsort(&view[0], view.shape[0], sizeof(int64_t), compare_fully)
    return addresses - data_address
