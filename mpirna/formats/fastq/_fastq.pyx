# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Cutting and checking FASTQ bytes, and carrying each read's position in the input through the aligner.

Aligners keep read names, so a stamp before the name (four hex digits of read group, twelve of template
number) tells where an alignment came from, whatever its chunk or thread. The digits are written twice:
HISAT2 breaks ties with a seed that XORs the name's bytes, and in it the two copies cancel out.
"""
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy

from mpirna.formats.bam_layout cimport SIZE_FIELD_BYTES, Record, end_of, name_of
from mpirna.formats.fastq.mate_names cimport Mark, are_mates, hash_without, mate_mark
from mpirna.formats.fastq.stamps cimport GROUP_DIGITS, STAMP_DIGITS, STAMP_LENGTH, TEMPLATE_BITS, parse_hex, put, put_hex

import numpy as np

cdef enum:
    # BAM allows a name of 254 letters.
    LONGEST_NAME = 254 - STAMP_LENGTH
    # This is STAR's limit for both mates together.
    LONGEST_TEMPLATE = 649

cdef enum:
    SANGER_OFFSET = 33
    LOWER_CASE_BIT = 32

# This is a stretch of text: one line, or all that is left to read.
cdef struct Line:
    const uint8_t* text
    int64_t length

cdef struct Read:
    Line header, bases, qualities
    int64_t name_length


class BadRecord(Exception):
    """A FASTQ record is faulty. The arguments are the mate, the record's index in the chunk, and the problem."""


def skip_lines(const uint8_t[::1] data, int64_t start, int64_t wanted):
    """Pass over up to `wanted` lines of `data` from the offset `start`.

    Return the offset reached and the number of newlines passed.
    """
    cdef const uint8_t* newline
    cdef int64_t found = 0
    cdef int64_t size = data.shape[0]
    with nogil:
        while found < wanted and start < size:
            newline = <const uint8_t*>memchr(&data[start], <char>b"\n", size - start)
            start = size if newline == NULL else newline - &data[0] + 1
            found += newline != NULL
    return start, found


def line_ends(bytes data):
    """Return the offset of each newline."""
    _, count = skip_lines(data, 0, len(data))
    cdef int64_t[::1] ends = np.empty(count, np.int64)
    cdef const char* text = data
    cdef int64_t size = len(data)
    cdef int64_t start = 0
    cdef int64_t i
    with nogil:
        for i in range(ends.shape[0]):
            ends[i] = <const char*>memchr(text + start, <char>b"\n", size - start) - text
            start = ends[i] + 1
    return np.asarray(ends)


cdef inline bint take_line(Line* rest, Line* line) noexcept nogil:
    """Move the first line of `rest` into `line`, without trailing spaces. Return False if `rest` is empty."""
    if rest.length == 0:
        return False
    cdef const uint8_t* newline = <const uint8_t*>memchr(rest.text, <char>b"\n", rest.length)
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
    """Move the first record of `rest` into `read`. Return what is wrong with it, or NULL if nothing is.

    `lowest_quality` is the lowest letter that the file's encoding of qualities allows.
    """
    cdef Line plus
    cdef int64_t i
    cdef uint8_t bad = 0
    cdef uint8_t letter, alphabet_index
    take_line(rest, &read.header)
    if read.header.length == 0 or read.header.text[0] != b"@":
        return "it does not start with '@'. Is this a FASTQ file with four lines a read and no empty lines?"
    if not (take_line(rest, &read.bases) and take_line(rest, &plus) and take_line(rest, &read.qualities)):
        return "the file ends inside this record. Copy the file again."
    if plus.length == 0 or plus.text[0] != b"+":
        return "its third line does not start with '+'. Each read must have four lines, none of them wrapped."
    if read.bases.length != read.qualities.length:
        return "it has more or fewer qualities than bases. Copy the file again, or unwrap its lines."
    # A base may be a letter of either case, or a dot. The two checks have no branches, for speed.
    for i in range(read.bases.length):
        letter = read.bases.text[i]
        alphabet_index = <uint8_t>((letter | LOWER_CASE_BIT) - <char>b"a")
        bad |= (alphabet_index > 25) & (letter != b".")
    if bad:
        return "its sequence holds something other than letters. The file is damaged: copy it again."
    for i in range(read.qualities.length):
        bad |= (read.qualities.text[i] < lowest_quality) | (read.qualities.text[i] > b"~")
    if bad:
        return "a quality is out of range for the file's encoding. Check the file, or set --quality-offset."
    # The name follows the @, and ends at a space or a control character.
    read.name_length = 0
    while 1 + read.name_length < read.header.length and read.header.text[1 + read.name_length] > b" ":
        read.name_length += 1
    if not 0 < read.name_length <= LONGEST_NAME:
        return "its name is empty or longer than 222 characters. Rename the reads."
    return NULL


cdef inline bint is_pair(const Read* a, const Read* b) noexcept nogil:
    return are_mates(a.header.text + 1, a.name_length, b.header.text + 1, b.name_length)


def are_mates_names(bytes a, bytes b):
    """Tell whether the read names `a` and `b` are the same, or the same but for their mate numbers."""
    return are_mates(a, len(a), b, len(b))


cdef uint8_t* write_read(uint8_t* out, const Read* read, bint stamped, uint64_t stamp, uint8_t shift) noexcept nogil:
    """Write `read` to `out` as a FASTQ record, and return the record's end.

    If `stamped` is true, `stamp` goes before the name. Each quality is lowered by `shift`.
    """
    cdef int64_t i
    out = put(out, b"@", 1)
    if stamped:
        out = put_hex(out, stamp, STAMP_DIGITS)
        out = put(out, out - STAMP_DIGITS, STAMP_DIGITS)
    out = put(out, read.header.text + 1, min(read.header.length - 1, 2 * LONGEST_NAME))
    # STAR cannot read an empty sequence.
    if read.bases.length == 0:
        return put(out, b"\nN\n+\n!\n", 7)
    out = put(out, b"\n", 1)
    out = put(out, read.bases.text, read.bases.length)
    out = put(out, b"\n+\n", 3)
    for i in range(read.qualities.length):
        out[i] = read.qualities.text[i] - shift
    return put(out + read.qualities.length, b"\n", 1)


def split_pairs(bytes data):
    """Split the interleaved FASTQ text `data` into its odd records and its even ones, taken to be four lines each."""
    cdef Line rest = Line(data, len(data))
    cdef Line line
    cdef uint8_t[:, ::1] out = np.empty((2, len(data) + 1), np.uint8)
    cdef int64_t[2] sizes = [0, 0]
    cdef int64_t lines = 0
    cdef int64_t mate, length
    with nogil:
        while take_line(&rest, &line):
            mate = lines // 4 % 2
            # This length includes the line's end.
            length = rest.text - line.text
            memcpy(&out[mate, sizes[mate]], line.text, length)
            sizes[mate] += length
            lines += 1
    return [bytes(out[mate, :sizes[mate]]) for mate in range(2)]


def clean_reads(
    list mates, bint stamped, uint64_t group, int64_t first_template, int quality_offset, bint one_file=False
):
    """Check a chunk of reads, and write them again in the form that an aligner is sure to accept.

    `mates` has the FASTQ text of each mate, so one text or two.
    `stamped` says whether each name gets a stamp.
    `group` is the number of the read group, for the stamps.
    `first_template` is the number of the chunk's first template, for the stamps.
    `quality_offset` is the input's encoding of qualities. The output's is always 33.
    `one_file` says that the mates came interleaved in one file, which only changes the messages.

    Return the text of each mate, the number of templates and the number of bases. A fault raises BadRecord.
    """
    cdef int mate = 0
    cdef int mate_count = len(mates)
    cdef Line rest[2]
    cdef Read reads[2]
    cdef uint8_t* starts[2]
    cdef uint8_t* ends[2]
    cdef uint8_t[::1] view
    cdef int64_t count = 0
    cdef int64_t bases = 0
    cdef int64_t length
    cdef const char* problem = NULL
    cdef uint64_t stamp
    clean = []
    for data in mates:
        _, newlines = skip_lines(data, 0, len(data))
        max_reads = newlines // 4 + 1
        # A read grows by its stamp, and by a few bytes if it is empty or lacks its last newline.
        clean.append(np.empty(len(data) + max_reads * (STAMP_LENGTH + 4), np.uint8))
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
            stamp = (group << TEMPLATE_BITS) | (first_template + count)
            for mate in range(mate_count):
                ends[mate] = write_read(ends[mate], &reads[mate], stamped, stamp, quality_offset - SANGER_OFFSET)
            count += 1
            bases += length
    if problem:
        raise BadRecord(mate, count, problem.decode())
    texts = [clean[mate][:ends[mate] - starts[mate]].tobytes() for mate in range(mate_count)]
    return texts, count, bases


def hash_names(bytes data, int mate):
    """Return the offsets of the FASTQ records in `data`, a hash of each name, and one without its mate number.

    The offsets end with the end of the last record. `mate` only says, in a BadRecord, which mate was at fault.
    """
    cdef int64_t capacity = data.count(b"\n") // 4 + 2
    cdef int64_t count = 0
    cdef int64_t name_length
    offsets = np.zeros(capacity, np.int64)
    hashes = np.empty((2, capacity), np.uint64)
    cdef int64_t[::1] ends = offsets
    cdef uint64_t[:, ::1] out = hashes
    cdef const uint8_t* name
    cdef Line rest = Line(data, len(data))
    cdef Read read
    cdef const char* problem
    while not is_blank(rest):
        problem = take_read(&rest, &read, SANGER_OFFSET)
        if problem:
            raise BadRecord(mate, count, problem.decode())
        name = read.header.text + 1
        name_length = read.name_length
        out[0, count] = hash_without(name, name_length, Mark(name_length, name_length))
        out[1, count] = hash_without(name, name_length, mate_mark(name, name_length))
        count += 1
        ends[count] = len(data) - rest.length
    return offsets[:count + 1], hashes[0, :count], hashes[1, :count]


def unstamp_records(const uint8_t[::1] data, const int64_t[::1] offsets, list group_ids):
    """Take the stamps off the names of the BAM records at `offsets` in `data`, and give each record an RG tag.

    `group_ids` has the ID of each read group by its number. Return the records' bytes and their template numbers.
    """
    cdef int64_t count = offsets.shape[0] - 1
    cdef int64_t group_count = len(group_ids)
    cdef int64_t i, group, bytes_after_stamp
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
            if record.name_length <= STAMP_LENGTH or group >= group_count:
                with gil:
                    raise ValueError("the aligner changed a read's name")
            template_view[i] = parse_hex(name_of(record) + GROUP_DIGITS, STAMP_DIGITS - GROUP_DIGITS)
            copy = <Record*>end
            bytes_after_stamp = end_of(record) - <uint8_t*>name_of(record) - STAMP_LENGTH
            end = put(end, record, sizeof(Record))
            end = put(end, name_of(record) + STAMP_LENGTH, bytes_after_stamp)
            end = put(end, &tag_text[tag_starts[group]], tag_starts[group + 1] - tag_starts[group])
            copy.name_length -= STAMP_LENGTH
            copy.size = end - <uint8_t*>copy - SIZE_FIELD_BYTES
    return restored[:end - &out[0]], templates
