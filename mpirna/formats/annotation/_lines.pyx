# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Cutting the lines of GTF and GFF3 files into columns, and finding attributes."""
cimport cython
from libc.stdint cimport int64_t
from libc.string cimport memcmp

from mpirna.formats.columns cimport find

import numpy as np

cdef extern from "string.h" nogil:
    void* memmem(const void* text, size_t size, const void* word, size_t word_size)

# This is a row that `scan` returns. The contig, kind and strand are codes of words, and the text's ends are offsets.
cdef struct Line:
    int64_t number, contig, kind, strand, start, end, phase, text_start, text_end

cdef enum:
    CONTIG, SOURCE, KIND, START, END, SCORE, STRAND, PHASE, ATTRIBUTES, COLUMNS


@cython.final
cdef class Words:
    """A table that gives each distinct word a code, which is its index in `texts`."""

    cdef dict codes
    cdef readonly list texts
    cdef list spellings

    def __init__(self):
        self.codes = {}
        self.texts = []
        self.spellings = []
        self.code(b"")

    cpdef int64_t code(self, bytes word):
        """Return the word's code, and add the word to the table if it is not there."""
        found = self.codes.get(word)
        if found is None:
            found = len(self.texts)
            self.codes[word] = found
            self.texts.append(word.decode())
            self.spellings.append(word)
        return found

    cdef int64_t code_at(self, const char* start, const char* stop, int64_t guess) except -1:
        """Return the code of the word from `start` to `stop`, trying the code `guess` first.

        Most words are those of the line before, and then need no look-up.
        """
        cdef bytes word = self.spellings[guess]
        if len(word) == stop - start and memcmp(<const char*>word, start, stop - start) == 0:
            return guess
        return self.code(start[:stop - start])


cdef int64_t count_lines(const char* start, const char* stop) noexcept nogil:
    """Return one more than the number of newlines in the text. This is several times as fast as bytes.count."""
    cdef int64_t count = 0
    while start <= stop:
        start = find(start, stop, b"\n") + 1
        count += 1
    return count


cdef inline bint is_space(char letter) noexcept nogil:
    """Tell whether this is an ASCII letter that Python's str.strip removes."""
    return 9 <= letter <= 13 or 28 <= letter <= 32


cdef inline int64_t parse_capped(const char* start, const char* stop) noexcept nogil:
    """Return the number that the text from `start` to `stop` spells, or -1 unless it is 1 to 19 digits.

    The number is capped at 2**40, so one that no contig could reach stays out of reach and does not overflow.
    """
    cdef int64_t value = 0
    if not 0 < stop - start < 20:
        return -1
    while start < stop:
        if not b"0" <= start[0] <= b"9":
            return -1
        value = min(10 * value + start[0] - <char>b"0", <int64_t>1 << 40)
        start += 1
    return value


def scan(bytes block, int64_t lines_before, Words words):
    """Cut the lines of `block` into columns. The block must be whole lines of UTF-8.

    `lines_before` is how many lines of the file precede the block, and `words` gives the codes of the words.

    Return a `Line` row for each line that is no comment, the last line's number, and whether FASTA sequences follow.
    A row's text is the ninth column. A line that has fewer columns has the kind -1, and is all text.
    """
    cdef const char* block_start = block
    cdef const char* block_end = block_start + len(block)
    cdef const char* next_line = block_start
    cdef const char* line
    cdef const char* stop
    # Column i starts at edges[i], and its tab is the byte before edges[i + 1].
    cdef const char* edges[COLUMNS + 1]
    cdef int64_t count = 0
    cdef int64_t number = lines_before
    cdef int column
    cdef Line last_row = Line(0, 0, 0, 0, 0, 0, 0, 0, 0)
    rows = np.empty((count_lines(block_start, block_end), sizeof(Line) // 8), np.int64)
    cdef int64_t[:, ::1] view = rows
    cdef Line* out = <Line*>&view[0, 0]
    while next_line < block_end:
        line = next_line
        stop = find(next_line, block_end, b"\n")
        next_line = stop + 1
        number += 1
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
        edges[0] = line
        column = 0
        while column < COLUMNS and edges[column] <= stop:
            edges[column + 1] = find(edges[column], stop, b"\t") + 1
            column += 1
        if column < COLUMNS:
            out[count] = Line(number, -1, -1, -1, -1, -1, -1, line - block_start, stop - block_start)
        else:
            last_row = Line(
                number,
                words.code_at(edges[CONTIG], edges[CONTIG + 1] - 1, last_row.contig),
                words.code_at(edges[KIND], edges[KIND + 1] - 1, last_row.kind),
                words.code_at(edges[STRAND], edges[STRAND + 1] - 1, last_row.strand),
                parse_capped(edges[START], edges[START + 1] - 1),
                parse_capped(edges[END], edges[END + 1] - 1),
                parse_capped(edges[PHASE], edges[PHASE + 1] - 1),
                edges[ATTRIBUTES] - block_start,
                edges[ATTRIBUTES + 1] - 1 - block_start,
            )
            out[count] = last_row
        count += 1
    return rows[:count], number, False


cdef bint starts_attribute(const char* text, const char* at) noexcept nogil:
    """Tell whether an attribute can start at `at`: first in `text` or after a semicolon, and outside quotes."""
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
    """Return the code in `words` of each text's value of `key`. A text without one gets the code of the empty word.

    The texts lie from `starts` to `ends` in `block`. The common form `key "value"` is read here. Any other text that
    holds the key goes to the function `attribute(text, key)`, which returns the value or None.
    """
    cdef bytes name = key.encode()
    cdef const char* block_start = block
    cdef const char* text
    cdef const char* stop
    cdef const char* found
    cdef const char* value
    cdef const char* closing
    cdef int64_t previous_code
    cdef Py_ssize_t size = len(name)
    cdef Py_ssize_t i
    codes = np.full(starts.shape[0], words.code(b""), np.int64)
    cdef int64_t[::1] out = codes
    for i in range(starts.shape[0]):
        text = block_start + starts[i]
        stop = block_start + ends[i]
        found = <const char*>memmem(text, stop - text, <const char*>name, size)
        if not found:
            continue
        if stop - found > size + 2 and memcmp(found + size, b' "', 2) == 0 and starts_attribute(text, found):
            value = found + size + 2
            closing = find(value, stop, b'"')
            if closing < stop:
                previous_code = out[max(i - 1, 0)]
                out[i] = words.code_at(value, closing, previous_code)
                continue
        parsed = attribute(text[:stop - text].decode(), key) or ""
        out[i] = words.code(parsed.encode())
    return codes
