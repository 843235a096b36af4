# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Moving UMIs from the starts of reads to the ends of their names, and keeping them there through the aligner."""
from libc.stdint cimport int64_t
from libc.string cimport memcpy, strcspn

from mpirna.formats.columns cimport find

cdef enum:
    MAX_ADDED = 32  # to a name

cdef struct Mate:
    const char* header
    const char* bases
    const char* next
    const char* end
    int64_t length
    const char* pattern
    int64_t pattern_length
    char* out


cdef inline char* put(char* out, const char* text, int64_t length) noexcept nogil:
    memcpy(out, text, length)
    return out + length


cdef inline char* put_kept(char* out, const char* line, const Mate* mate) noexcept nogil:
    """With its newline."""
    cdef int64_t i
    for i in range(mate.pattern_length):
        out[0] = line[i]
        out += mate.pattern[i] == b"X"
    return put(out, line + mate.pattern_length, mate.length - mate.pattern_length + 1)


cdef void write_template(Mate* mates, int count) noexcept nogil:
    """Both mates get the first one's name, up to the / at which STAR would cut the UMI off."""
    cdef const char* comment
    cdef char* out
    cdef int64_t i
    cdef int mate, other
    for mate in range(count):
        out = put(put(mates[mate].out, mates[0].header, strcspn(mates[0].header, b"/ \t\n")), b"_", 1)
        for other in range(count):
            for i in range(mates[other].pattern_length):
                out[0] = mates[other].bases[i] & ~32 if mates[other].bases[i] in b"ACGTacgt" else <char>b"N"
                out += mates[other].pattern[i] == b"N"
        comment = mates[mate].header + strcspn(mates[mate].header, b" \t\n")
        out = put_kept(put(out, comment, mates[mate].bases - comment), mates[mate].bases, &mates[mate])
        mates[mate].out = put_kept(put(out, b"+\n", 2), mates[mate].bases + mates[mate].length + 3, &mates[mate])


def take_umis(list fastqs, list patterns):
    """Of checked reads. One that is shorter than its pattern is dropped with its mate."""
    cdef Mate mates[2]
    cdef Mate* own
    cdef int mate, count = len(fastqs)
    cdef bint fits
    room = sum(map(len, fastqs)) + fastqs[0].count(b"\n") // 4 * MAX_ADDED + 1
    outputs = [bytearray(room) for _ in fastqs]
    for mate in range(count):
        own = &mates[mate]
        own.next, own.pattern, own.out = <bytes>fastqs[mate], <bytes>patterns[mate], <bytearray>outputs[mate]
        own.end, own.pattern_length = own.next + len(fastqs[mate]), len(patterns[mate])
    with nogil:
        while mates[0].next < mates[0].end:
            fits = True
            for mate in range(count):
                own = &mates[mate]
                own.header, own.bases = own.next, find(own.next, own.end, b"\n") + 1
                own.length = find(own.bases, own.end, b"\n") - own.bases
                own.next = own.bases + 2 * own.length + 4
                fits &= own.length >= own.pattern_length
            if fits:
                write_template(mates, count)
    return [bytes(outputs[mate][:mates[mate].out - <char*>outputs[mate]]) for mate in range(count)]


def drop_mate_numbers(bytes fastq):
    """Turn the names NAME/1:UMI of checked reads into NAME:UMI, since aligners cut a name at its /."""
    output = bytearray(len(fastq))
    cdef const char* record = fastq
    cdef const char* end = record + len(fastq)
    cdef const char* stop
    cdef char* start = output
    cdef char* out = start
    cdef int64_t length
    cdef int line
    with nogil:
        while record < end:
            stop = record
            for line in range(4):
                stop = find(stop, end, b"\n") + 1
            length = strcspn(record, b"/ \t\n")
            if record[length] == b"/" and record[length + 1] in b"123" and record[length + 2] in b"_:":
                out = put(out, record, length)
                record += length + 2
            out = put(out, record, stop - record)
            record = stop
    return bytes(output[:out - start])
