# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Cutting the lines of GTF and GFF3 files into columns, and finding attributes."""
cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from mpirna.formats.columns cimport find

import numpy as np

cdef extern from "string.h" nogil:
    void* memmem(const void* text, size_t size, const void* word, size_t word_size)

cdef struct Line:
    int64_t number, contig, kind, strand, start, end, phase, text_start, text_end

cdef enum:
    COLUMNS = 9


@cython.final
cdef class Words:
    """Each distinct word gets a code, which is its place in `texts`."""

    cdef dict codes
    cdef readonly list texts
    cdef list spellings

    def __init__(self):
        self.codes, self.texts, self.spellings = {}, [], []
        self.code(b"")

    cpdef int64_t code(self, bytes word):
        found = self.codes.get(word)
        if found is None:
            found = self.codes[word] = len(self.texts)
            self.texts.append(word.decode())
            self.spellings.append(word)
        return found

    cdef int64_t code_at(self, const char* start, const char* stop, int64_t guess) except -1:
        """Most words are those of the line before, and then need no look-up."""
        cdef bytes word = self.spellings[guess]
        if len(word) == stop - start and memcmp(<const char*>word, start, stop - start) == 0:
            return guess
        return self.code(start[:stop - start])


cdef int64_t count_lines(const char* start, const char* stop) noexcept nogil:
    """Several times as fast as bytes.count."""
    cdef int64_t count = 0
    while start <= stop:
        start, count = find(start, stop, b"\n") + 1, count + 1
    return count


cdef inline bint is_space(char letter) noexcept nogil:
    return 9 <= letter <= 13 or 28 <= letter <= 32


cdef inline int64_t position(const char* start, const char* stop) noexcept nogil:
    """Or -1. One that no contig could reach stays so."""
    cdef int64_t value = 0
    if not 0 < stop - start < 20:
        return -1
    while start < stop:
        if not b"0" <= start[0] <= b"9":
            return -1
        value = min(10 * value + start[0] - 48, <int64_t>1 << 40)
        start += 1
    return value


def scan(bytes block, int64_t lines_before, Words words):
    """Whole lines of UTF-8. Returns a row for each that is no comment, the last line's number, and whether bases follow.

    A row's text is the ninth column. A line that has fewer has the kind -1, and is all text.
    """
    cdef const char* base = block
    cdef const char* block_end = base + len(block)
    cdef const char* next_line = base
    cdef const char* line
    cdef const char* stop
    cdef const char* edges[COLUMNS + 1]
    cdef int64_t count = 0, number = lines_before
    cdef int column
    cdef Line last = Line(0, 0, 0, 0, 0, 0, 0, 0, 0)
    rows = np.empty((count_lines(base, block_end), sizeof(Line) // 8), np.int64)
    cdef int64_t[:, ::1] view = rows
    cdef Line* out = <Line*>&view[0, 0]
    while next_line < block_end:
        line, stop = next_line, find(next_line, block_end, b"\n")
        next_line, number = stop + 1, number + 1
        while line < stop and is_space(line[0]):
            line += 1
        while line < stop and is_space((stop - 1)[0]):
            stop -= 1
        if stop - line == 7 and memcmp(line, b"##FASTA", 7) == 0:
            return rows[:count], number, True
        if line == stop or line[0] == b"#":
            continue
        if line[0] in b"tb" and line[:stop - line].startswith((b"track ", b"browser ")):
            continue
        edges[0], column = line, 0
        while column < COLUMNS and edges[column] <= stop:
            edges[column + 1] = find(edges[column], stop, b"\t") + 1
            column += 1
        if column < COLUMNS:
            out[count] = Line(number, -1, -1, -1, -1, -1, -1, line - base, stop - base)
        else:
            last = Line(
                number,
                words.code_at(edges[0], edges[1] - 1, last.contig),
                words.code_at(edges[2], edges[3] - 1, last.kind),
                words.code_at(edges[6], edges[7] - 1, last.strand),
                position(edges[3], edges[4] - 1),
                position(edges[4], edges[5] - 1),
                position(edges[7], edges[8] - 1),
                edges[8] - base,
                edges[9] - 1 - base,
            )
            out[count] = last
        count += 1
    return rows[:count], number, False


cdef bint starts_attribute(const char* text, const char* at) noexcept nogil:
    cdef int quotes = 0
    while at > text and (at - 1)[0] == b" ":
        at -= 1
    if at > text and (at - 1)[0] != b";":
        return False
    while text < at:
        quotes += text[0] == b'"'
        text += 1
    return quotes % 2 == 0


def values(bytes block, const int64_t[:] starts, const int64_t[:] ends, str key, Words words, attribute):
    """The code of each text's value of `key`, or of nothing. `attribute` decides unless it reads `key "value"`."""
    cdef bytes name = key.encode()
    cdef const char* base = block
    cdef const char* text
    cdef const char* stop
    cdef const char* found
    cdef const char* value
    cdef const char* closing
    cdef Py_ssize_t i, size = len(name)
    codes = np.full(starts.shape[0], words.code(b""), np.int64)
    cdef int64_t[::1] out = codes
    for i in range(starts.shape[0]):
        text, stop = base + starts[i], base + ends[i]
        found = <const char*>memmem(text, stop - text, <const char*>name, size)
        if not found:
            continue
        if stop - found > size + 2 and memcmp(found + size, b' "', 2) == 0 and starts_attribute(text, found):
            value = found + size + 2
            closing = find(value, stop, b'"')
            if closing < stop:
                out[i] = words.code_at(value, closing, out[max(i - 1, 0)])
                continue
        out[i] = words.code((attribute(text[:stop - text].decode(), key) or "").encode())
    return codes
