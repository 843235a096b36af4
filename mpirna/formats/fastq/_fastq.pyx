# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Cutting and checking FASTQ bytes, and carrying each read's place in the input through the aligner.

Aligners keep read names, so a stamp before the name (four hex digits of read group, twelve of template
number) tells where an alignment came from, whatever its chunk or thread. The digits are written twice:
HISAT2 breaks ties with a seed that XORs the name's bytes, and in it the two copies cancel out.
"""
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from mpirna.formats.bam_layout cimport Record, end_of, name_of
from mpirna.formats.fastq.mate_names cimport Mark, are_mates, hash_without, mate_mark

import numpy as np

cdef enum:
    GROUP_DIGITS = 4
    DIGITS = 16
    STAMP = 2 * DIGITS
    LONGEST_NAME = 254 - STAMP
    LONGEST_TEMPLATE = 649  # STAR's limit for both mates together

cdef struct Line:
    const uint8_t* text
    int64_t length

cdef struct Read:
    Line header, bases, qualities
    int64_t name_length


class BadRecord(Exception):
    """Its arguments are the mate, the record's index in the chunk, and the problem."""


def skip_lines(const uint8_t[::1] data, int64_t start, int64_t wanted):
    cdef const uint8_t* newline
    cdef int64_t found = 0, size = data.shape[0]
    with nogil:
        while found < wanted and start < size:
            newline = <const uint8_t*>memchr(&data[start], 10, size - start)
            start = size if newline == NULL else newline - &data[0] + 1
            found += newline != NULL
    return start, found


cdef inline bint take_line(Line* rest, Line* line) noexcept nogil:
    if rest.length == 0:
        return False
    cdef const uint8_t* newline = <const uint8_t*>memchr(rest.text, 10, rest.length)
    cdef int64_t taken = rest.length if newline == NULL else newline - rest.text + 1
    line[0] = Line(rest.text, taken - (newline != NULL))
    while line.length and line.text[line.length - 1] in b" \r":
        line.length -= 1
    rest[0] = Line(rest.text + taken, rest.length - taken)
    return True


cdef inline bint is_blank(Line rest) noexcept nogil:
    cdef int64_t i
    for i in range(rest.length):
        if rest.text[i] not in b" \t\r\n":
            return False
    return True


cdef const char* take_read(Line* rest, Read* read, uint8_t lowest_quality) noexcept nogil:
    """The next record, or what is wrong with it."""
    cdef Line plus
    cdef int64_t i
    cdef uint8_t bad = 0, letter
    take_line(rest, &read.header)
    if read.header.length == 0 or read.header.text[0] != b"@":
        return "it does not start with '@'. Is this a FASTQ file with four lines a read and no empty lines?"
    if not (take_line(rest, &read.bases) and take_line(rest, &plus) and take_line(rest, &read.qualities)):
        return "the file ends inside this record. Copy the file again."
    if plus.length == 0 or plus.text[0] != b"+":
        return "its third line does not start with '+'. Each read must have four lines, none of them wrapped."
    if read.bases.length != read.qualities.length:
        return "it has more or fewer qualities than bases. Copy the file again, or unwrap its lines."
    for i in range(read.bases.length):
        letter = read.bases.text[i]
        bad |= (<uint8_t>((letter | 32) - 97) > 25) & (letter != 46)
    if bad:
        return "its sequence holds something other than letters. The file is damaged: copy it again."
    for i in range(read.qualities.length):
        bad |= (read.qualities.text[i] < lowest_quality) | (read.qualities.text[i] > 126)
    if bad:
        return "a quality is out of range for the file's encoding. Check the file, or set --quality-offset."
    read.name_length = 0
    while 1 + read.name_length < read.header.length and read.header.text[1 + read.name_length] > 32:
        read.name_length += 1
    if not 0 < read.name_length <= LONGEST_NAME:
        return "its name is empty or longer than 222 characters. Rename the reads."
    return NULL


cdef inline bint is_pair(const Read* a, const Read* b) noexcept nogil:
    return are_mates(a.header.text + 1, a.name_length, b.header.text + 1, b.name_length)


def are_mates_names(bytes a, bytes b):
    return are_mates(a, len(a), b, len(b))


cdef inline uint8_t* put(uint8_t* out, const void* text, int64_t length) noexcept nogil:
    memcpy(out, text, length)
    return out + length


cdef uint8_t* write_read(uint8_t* out, const Read* read, bint stamped, uint64_t stamp, uint8_t shift) noexcept nogil:
    cdef int64_t i
    out[0] = b"@"
    if stamped:
        for i in range(DIGITS):
            out[DIGITS - i] = out[STAMP - i] = (<const char*>b"0123456789abcdef")[(stamp >> (4 * i)) & 15]
    out = put(out + 1 + STAMP * stamped, read.header.text + 1, min(read.header.length - 1, 2 * LONGEST_NAME))
    if read.bases.length == 0:  # STAR cannot read an empty sequence
        return put(out, b"\nN\n+\n!\n", 7)
    out = put(put(put(out, b"\n", 1), read.bases.text, read.bases.length), b"\n+\n", 3)
    for i in range(read.qualities.length):
        out[i] = read.qualities.text[i] - shift
    return put(out + read.qualities.length, b"\n", 1)


def split_pairs(bytes data):
    """The odd records and the even ones, taken to be of four lines each."""
    cdef Line rest = Line(data, len(data)), line
    cdef uint8_t[:, ::1] out = np.empty((2, len(data) + 1), np.uint8)
    cdef int64_t[2] sizes = [0, 0]
    cdef int64_t lines = 0, mate
    with nogil:
        while take_line(&rest, &line):
            mate = lines // 4 % 2
            sizes[mate] = put(&out[mate, sizes[mate]], line.text, rest.text - line.text) - &out[mate, 0]
            lines += 1
    return [bytes(out[mate, :sizes[mate]]) for mate in range(2)]


def clean_reads(list mates, bint stamped, uint64_t group, int64_t first_template, int quality_offset, bint one_file=False):
    cdef int mate = 0, mate_count = len(mates)
    cdef Line rest[2]
    cdef Read reads[2]
    cdef uint8_t* starts[2]
    cdef uint8_t* ends[2]
    cdef uint8_t[::1] view
    cdef int64_t count = 0, bases = 0, length
    cdef const char* problem = NULL
    clean = [np.empty(len(data) + (skip_lines(data, 0, len(data))[1] // 4 + 1) * (STAMP + 4), np.uint8) for data in mates]
    for mate in range(mate_count):
        rest[mate] = Line(<bytes>mates[mate], len(mates[mate]))
        view = clean[mate]
        starts[mate] = ends[mate] = &view[0]
    with nogil:
        while not (is_blank(rest[0]) and is_blank(rest[mate_count - 1])):
            length = 0
            for mate in range(mate_count):
                if is_blank(rest[mate]) and one_file:
                    problem = "the file ends without this mate. It holds interleaved pairs: remove its lone reads."
                elif is_blank(rest[mate]):
                    problem = "the file ends here, but its mate's file goes on. Are these two files one pair?"
                else:
                    problem = take_read(&rest[mate], &reads[mate], quality_offset)
                if problem:
                    break
                length += reads[mate].bases.length
            if not problem and mate_count == 2 and not is_pair(&reads[0], &reads[1]):
                if one_file:
                    problem = "name differs from its mate's. The file holds interleaved pairs: remove its lone reads."
                else:
                    problem = "name differs from its mate's. Are these two files one pair?"
            if not problem and length > LONGEST_TEMPLATE:
                problem = "the read or pair has more than 649 bases, STAR's limit. mpirna is for short reads."
            if problem:
                break
            for mate in range(mate_count):
                ends[mate] = write_read(
                    ends[mate], &reads[mate], stamped, group << 48 | first_template + count, quality_offset - 33
                )
            count += 1
            bases += length
    if problem:
        raise BadRecord(mate, count, problem.decode())
    return [clean[mate][:ends[mate] - starts[mate]].tobytes() for mate in range(mate_count)], count, bases


def hash_names(bytes data, int mate):
    """Each record's offset, a hash of its name, and one of its name without the mate number."""
    cdef int64_t room = data.count(b"\n") // 4 + 2, count = 0, n
    offsets, hashes = np.zeros(room, np.int64), np.empty((2, room), np.uint64)
    cdef int64_t[::1] ends = offsets
    cdef uint64_t[:, ::1] out = hashes
    cdef const uint8_t* name
    cdef Line rest = Line(data, len(data))
    cdef Read read
    cdef const char* problem
    while not is_blank(rest):
        problem = take_read(&rest, &read, 33)
        if problem:
            raise BadRecord(mate, count, problem.decode())
        name, n = read.header.text + 1, read.name_length
        out[0, count], out[1, count] = hash_without(name, n, Mark(n, n)), hash_without(name, n, mate_mark(name, n))
        count += 1
        ends[count] = len(data) - rest.length
    return offsets[:count + 1], hashes[0, :count], hashes[1, :count]


cdef inline int64_t parse_hex(const char* text, int digits) noexcept nogil:
    cdef int64_t value = 0
    cdef int i
    for i in range(digits):
        value = value << 4 | ((text[i] & 15) + 9 * (text[i] >> 6)) & 15
    return value


def unstamp_records(const uint8_t[::1] data, const int64_t[::1] offsets, list group_ids):
    cdef int64_t count = offsets.shape[0] - 1, i, group, group_count = len(group_ids), size
    tags = [b"RGZ" + group_id.encode() + b"\0" for group_id in group_ids]
    cdef const uint8_t[::1] tag_text = b"".join(tags)
    cdef const int64_t[::1] tag_starts = np.cumsum([0] + [len(tag) for tag in tags])
    restored = np.empty(data.shape[0] + count * max(map(len, tags)) + 1, np.uint8)
    templates = np.empty(count, np.int64)
    cdef uint8_t[::1] out = restored
    cdef int64_t[::1] template_view = templates
    cdef uint8_t* end = &out[0]
    cdef const Record* record
    cdef Record* copy
    with nogil:
        for i in range(count):
            record = <const Record*>&data[offsets[i]]
            group = parse_hex(name_of(record), GROUP_DIGITS)
            if record.name_length <= STAMP or group >= group_count:
                with gil:
                    raise ValueError("the aligner changed a read's name")
            template_view[i] = parse_hex(name_of(record) + GROUP_DIGITS, DIGITS - GROUP_DIGITS)
            copy = <Record*>end
            size = end_of(record) - <uint8_t*>name_of(record) - STAMP
            end = put(put(end, record, sizeof(Record)), name_of(record) + STAMP, size)
            end = put(end, &tag_text[tag_starts[group]], tag_starts[group + 1] - tag_starts[group])
            copy.name_length -= STAMP
            copy.size = end - <uint8_t*>copy - 4
    return restored[:end - &out[0]], templates
