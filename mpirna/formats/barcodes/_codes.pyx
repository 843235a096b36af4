# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Reading the codes of barcodes and UMIs, and finding those that differ in one base."""
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport strlen

from mpirna.formats.bam_layout cimport Record, find_tag, name_of
from mpirna.formats.columns cimport find

import numpy as np

cdef enum:
    MAX_BASES = 21
    HIGHEST_DIGIT = 5

cdef uint8_t[256] DIGITS = bytes(b"ACGTN".find(bytes([letter]).upper()) + 1 for letter in range(256))


cdef inline int64_t code_of(const char* text, const char* stop) noexcept nogil:
    """A +, - or _ may join two parts. BCL Convert puts an r before a part that it has reversed."""
    cdef int64_t code = 0
    cdef int bases = 0
    cdef bint starts_part = True
    if stop - text > 2 and (stop - 2)[0] == b"-" and (stop - 1)[0] == b"1":  # Cell Ranger's suffix
        stop -= 2
    while text < stop:
        if text[0] not in b"+-_" and not (starts_part and text[0] == b"r"):
            if not DIGITS[<uint8_t>text[0]] or bases == MAX_BASES:
                return 0
            code, bases = code << 3 | DIGITS[<uint8_t>text[0]], bases + 1
        starts_part = text[0] in b"+-_"
        text += 1
    return code


def of_lines(bytes lines):
    """Of each line's first column, or -1 if that is empty."""
    cdef int64_t[::1] codes = np.empty(lines.count(b"\n"), np.int64)
    cdef const char* at = lines
    cdef const char* end = at + len(lines)
    cdef const char* stop
    cdef int64_t i
    for i in range(codes.shape[0]):
        while at[0] in b' \t"':
            at += 1
        stop = at
        while stop[0] not in b' \t",;\r\n':
            stop += 1
        codes[i] = code_of(at, stop) if stop > at else -1
        at = find(stop, end, b"\n") + 1
    return np.asarray(codes)


def of_tags(const uint8_t[::1] data, const int64_t[::1] starts, const char* name):
    cdef int64_t[::1] codes = np.zeros(starts.shape[0], np.int64)
    cdef const char* tag
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            tag = <const char*>find_tag(<const Record*>&data[starts[i]], name)
            if tag and tag[2] == b"Z":
                codes[i] = code_of(tag + 3, tag + 3 + strlen(tag + 3))
    return np.asarray(codes)


cdef inline const char* field_before(const char* name, const char* stop) noexcept nogil:
    """Where the field that ends at `stop` starts: after a _ or :, or else with the name."""
    while stop > name and (stop - 1)[0] not in b"_:":
        stop -= 1
    return stop


def of_names(const uint8_t[::1] data, const int64_t[::1] starts, bint has_two_halves):
    """Of what follows a read name's last _ or :. With two halves, of the bases before a last _ too."""
    cdef int64_t[::1] codes = np.zeros(starts.shape[0], np.int64)
    cdef const char* name
    cdef const char* start
    cdef const char* stop
    cdef const char* first_half
    cdef int64_t i
    with nogil:
        for i in range(starts.shape[0]):
            name = name_of(<const Record*>&data[starts[i]])
            stop = name + strlen(name)
            start = field_before(name, stop)
            if start == name:
                continue
            if has_two_halves and (start - 1)[0] == b"_":
                first_half = field_before(name, start - 1)
                if first_half > name and code_of(first_half, start - 1):
                    start = first_half
            codes[i] = code_of(start, stop)
    return np.asarray(codes)


cdef inline int64_t place_of(int64_t code, const int64_t* codes, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t middle
    while start < stop:
        middle = (start + stop) // 2
        if codes[middle] == code:
            return middle
        start, stop = (middle + 1, stop) if codes[middle] < code else (start, middle)
    return -1


def neighbours(const int64_t[::1] codes, const int64_t[::1] edges):
    """The pairs of places, within each stretch of rising codes between two `edges`, that differ in one base."""
    cdef int64_t[:, ::1] pairs = np.empty((1024, 2), np.int64)
    cdef int64_t count = 0, stretch, stop, i, other, digit, code, rest
    cdef int shift
    for stretch in range(edges.shape[0] - 1):
        stop = edges[stretch + 1]
        for i in range(edges[stretch], stop - 1):
            if count + MAX_BASES * HIGHEST_DIGIT > pairs.shape[0]:
                pairs = np.concatenate([pairs, pairs])
            rest, shift = codes[i], 0
            while rest:
                for digit in range((rest & 7) + 1, HIGHEST_DIGIT + 1):
                    code = codes[i] + (digit - (rest & 7) << shift)
                    if codes[i + 1] <= code <= codes[stop - 1]:
                        other = place_of(code, &codes[0], i + 1, stop)
                        pairs[count, 0], pairs[count, 1] = i, other
                        count += other >= 0
                rest, shift = rest >> 3, shift + 3
    return np.asarray(pairs)[:count].T
