# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Making another aligner's records like mpirna's: their labels, and their order by name.

In each kernel, `data` holds BAM records and `starts` has the offset of each.
"""
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, strcmp, strlen

from mpirna.formats.bam_layout cimport (
    MATE_REVERSE, MATE_UNMAPPED, NO_QUALITY, PROPER_PAIR, SIZE_FIELD_BYTES, SUPPLEMENTARY, Record, after_tag, end_of,
    find_tag, name_of, qualities_of,
)
from mpirna.formats.fastq.mate_names cimport Mark, hash_without, mate_mark

import numpy as np


cdef inline uint8_t* put(uint8_t* out, const void* source, int64_t size) noexcept nogil:
    """Copy `size` bytes of `source` to `out`, and return the end of the copy."""
    return <uint8_t*>memcpy(out, source, size) + size


def relabelled(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] contigs, const int64_t[::1] groups,
    list group_ids, int quality_shift,
):
    """Return a copy of the records with other RG tags, renumbered contigs and lowered qualities.

    `contigs` has the number that each contig gets. The records' contigs must be -1 or indices into it.
    A mate on a contig that becomes -1 counts as unmapped.
    `groups` has each record's read group, as an index into `group_ids`.
    `quality_shift` is taken from each quality, down to zero.
    """
    tags = [b"RGZ" + group_id.encode() + b"\0" for group_id in group_ids]
    cdef const uint8_t[::1] tag_text = b"".join(tags)
    cdef const int64_t[::1] tag_starts = np.cumsum([0, *map(len, tags)])
    copied = np.empty(data.shape[0] + starts.shape[0] * max(map(len, tags)) + 1, np.uint8)
    cdef uint8_t[::1] out = copied
    cdef uint8_t* end = &out[0]
    cdef uint8_t* qualities
    cdef const uint8_t* old_tag
    cdef const uint8_t* after_old_tag
    cdef const Record* record
    cdef Record* copy
    cdef int64_t i, j, group
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            copy = <Record*>end
            old_tag = find_tag(record, b"RG")
            if old_tag:
                end = put(end, record, old_tag - <const uint8_t*>record)
                after_old_tag = after_tag(old_tag, end_of(record))
                end = put(end, after_old_tag, end_of(record) - after_old_tag)
            else:
                end = put(end, record, end_of(record) - <const uint8_t*>record)
            group = groups[i]
            end = put(end, &tag_text[tag_starts[group]], tag_starts[group + 1] - tag_starts[group])
            copy.size = end - <uint8_t*>copy - SIZE_FIELD_BYTES
            copy.contig = contigs[copy.contig] if copy.contig >= 0 else -1
            copy.mate_contig = contigs[copy.mate_contig] if copy.mate_contig >= 0 else -1
            if copy.mate_contig < 0 <= record.mate_contig:
                copy.flag = (copy.flag & ~(PROPER_PAIR | MATE_REVERSE)) | MATE_UNMAPPED
                copy.mate_position = -1
                copy.template_length = 0
            qualities = qualities_of(copy)
            if quality_shift and copy.length and qualities[0] != NO_QUALITY:
                for j in range(copy.length):
                    qualities[j] = max(0, <int>qualities[j] - quality_shift)
    return copied[:end - &out[0]]


def has_split_piece(const uint8_t[::1] data, const int64_t[::1] starts):
    """Tell whether any record is a supplementary piece of a read that SplitNCigarReads has split.

    That tool links pieces by SA tags in which, unlike an aligner, it gives no edit distance.
    """
    cdef const Record* record
    cdef const uint8_t* tag
    cdef int64_t i, size
    for i in range(starts.shape[0]):
        record = <const Record*>&data[starts[i]]
        tag = find_tag(record, b"SA") if record.flag & SUPPLEMENTARY else NULL
        if tag and tag[2] == b"Z":
            size = strlen(<const char*>tag + 3)
            # The text starts at tag + 3, so its last three letters start at tag + size.
            if size >= 3 and memcmp(tag + size, b",*;", 3) == 0:
                return True
    return False


cdef inline Mark mark_of(const Record* record) noexcept nogil:
    """Return the bounds of the mate number in the record's name."""
    return mate_mark(<const uint8_t*>name_of(record), record.name_length - 1)


def name_stems(const uint8_t[::1] data, const int64_t[::1] starts):
    """Return a hash of each record's name without its mate number, and whether the name has such a number."""
    hashes = np.empty(starts.shape[0], np.uint64)
    marked = np.empty(starts.shape[0], np.uint8)
    cdef uint64_t[::1] out = hashes
    cdef uint8_t[::1] is_marked = marked
    cdef const Record* record
    cdef Mark mark
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            mark = mark_of(record)
            out[i] = hash_without(<const uint8_t*>name_of(record), record.name_length - 1, mark)
            is_marked[i] = mark.start < mark.end
    return hashes, marked.view(bool)


def without_mate_numbers(const uint8_t[::1] data, const int64_t[::1] starts, const uint8_t[::1] is_chosen):
    """Return a copy of the records in which those that `is_chosen` marks have no mate number in their name."""
    copied = np.empty(data.shape[0] + 1, np.uint8)
    cdef uint8_t[::1] out = copied
    cdef uint8_t* end = &out[0]
    cdef const uint8_t* rest
    cdef const Record* record
    cdef Record* copy
    cdef Mark mark
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            copy = <Record*>end
            mark = mark_of(record) if is_chosen[i] else Mark(0, 0)
            rest = <const uint8_t*>name_of(record) + mark.end
            end = put(end, record, sizeof(Record) + mark.start)
            end = put(end, rest, end_of(record) - rest)
            copy.name_length -= mark.end - mark.start
            copy.size -= mark.end - mark.start
    return copied[:end - &out[0]]


cdef int by_name(const void* left, const void* right) noexcept nogil:
    """Compare two pointers to records by the records' names, for qsort."""
    return strcmp(name_of((<const Record**>left)[0]), name_of((<const Record**>right)[0]))


def name_numbers(const uint8_t[::1] data, const int64_t[::1] starts):
    """Return a number for each record, which all records of one name share. `starts` must be in rising order."""
    numbers = np.zeros(starts.shape[0], np.int64)
    if starts.shape[0] == 0:
        return numbers
    cdef int64_t data_address = <int64_t><uintptr_t>&data[0]
    cdef int64_t i
    addresses = np.asarray(starts) + data_address
    changes = np.zeros(starts.shape[0], np.int64)
    cdef int64_t[::1] view = addresses
    cdef int64_t[::1] is_new = changes
    with nogil:
        qsort(&view[0], view.shape[0], sizeof(int64_t), by_name)
        for i in range(1, view.shape[0]):
            is_new[i] = by_name(&view[i - 1], &view[i]) != 0
    numbers[np.searchsorted(starts, addresses - data_address)] = np.cumsum(changes)
    return numbers
