# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Reading the codes of barcodes and UMIs, and finding those that differ in one base."""
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport strlen

from mpirna.formats.bam_layout cimport Record, find_tag, name_of
from mpirna.formats.columns cimport find
from mpirna.formats.searching cimport count_below

import numpy as np

# A code has three bits for each base, with the last base in bits 0 to 2. The digits 1 to 5 are A, C, G, T and N.
# The code zero means that there is no sequence.
cdef enum:
    DIGIT_BITS = 3
    DIGIT_MASK = 7
    MAX_BASES = 21
    HIGHEST_DIGIT = 5
    # Comparing a code with so many others is faster than looking for all its neighbours.
    FEW_CODES = 64

cdef int64_t LOWEST_BIT_OF_EACH_DIGIT = 0o111111111111111111111

# This has the digit of each letter in either case, and zero for a letter that is no base.
cdef uint8_t[256] DIGITS = bytes(b"ACGTN".find(bytes([letter]).upper()) + 1 for letter in range(256))


cdef inline int64_t code_of(const char* text, const char* stop) noexcept nogil:
    """Return the code of the text from `text` to `stop`, or zero if it is no sequence or is too long.

    A +, - or _ may join two parts. BCL Convert puts an r before a part that it has reversed.
    """
    cdef int64_t code = 0
    cdef int bases = 0
    cdef bint starts_part = True
    # Cell Ranger ends a barcode with -1.
    if stop - text > 2 and (stop - 2)[0] == b"-" and (stop - 1)[0] == b"1":
        stop -= 2
    while text < stop:
        if text[0] not in b"+-_" and not (starts_part and text[0] == b"r"):
            if not DIGITS[<uint8_t>text[0]] or bases == MAX_BASES:
                return 0
            code = (code << DIGIT_BITS) | DIGITS[<uint8_t>text[0]]
            bases += 1
        starts_part = text[0] in b"+-_"
        text += 1
    return code


def of_lines(bytes lines, int column=0):
    """Return the code of one column of each line, or -1 if that is empty. Each line must end with a newline."""
    cdef int64_t[::1] codes = np.empty(lines.count(b"\n"), np.int64)
    cdef const char* at = lines
    cdef const char* end = at + len(lines)
    cdef const char* stop
    cdef int64_t i
    for i in range(codes.shape[0]):
        while at[0] in b' \t"':
            at += 1
        for _ in range(column):
            while at[0] not in b' \t",;\r\n':
                at += 1
            while at[0] in b' \t",;':
                at += 1
        stop = at
        while stop[0] not in b' \t",;\r\n':
            stop += 1
        codes[i] = code_of(at, stop) if stop > at else -1
        at = find(stop, end, b"\n") + 1
    return np.asarray(codes)


def of_letters(const uint8_t[:, ::1] letters):
    """Return the code of each row of up to MAX_BASES letters, or zero if one of them is no base."""
    cdef int64_t[::1] codes = np.empty(letters.shape[0], np.int64)
    cdef int64_t i, j, code
    cdef bint is_sequence
    with nogil:
        for i in range(letters.shape[0]):
            code = 0
            is_sequence = True
            for j in range(letters.shape[1]):
                code = (code << DIGIT_BITS) | DIGITS[letters[i, j]]
                is_sequence &= DIGITS[letters[i, j]] != 0
            codes[i] = code if is_sequence else 0
    return np.asarray(codes)


def letters_at(
    const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] ends, const int64_t[::1] positions,
    uint8_t filler,
):
    """Return a row for each line `text[starts[i]:ends[i]]`, with its letters at the positions, or else the `filler`."""
    cdef uint8_t[:, ::1] letters = np.empty((starts.shape[0], positions.shape[0]), np.uint8)
    cdef int64_t i, j
    with nogil:
        for i in range(starts.shape[0]):
            for j in range(positions.shape[0]):
                letters[i, j] = text[starts[i] + positions[j]] if starts[i] + positions[j] < ends[i] else filler
    return np.asarray(letters)


def of_tags(const uint8_t[::1] data, const int64_t[::1] starts, const char* name):
    """Return the code in the text tag `name` of each record at `starts` in `data`, or zero if it has no such tag."""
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
    """Return where the field that ends at `stop` starts: after a _ or :, or else at the start of `name`."""
    while stop > name and (stop - 1)[0] not in b"_:":
        stop -= 1
    return stop


def of_names(const uint8_t[::1] data, const int64_t[::1] starts, bint has_two_halves):
    """Return the code of what follows the last _ or : in the name of each record at `starts` in `data`.

    If `has_two_halves` is true, a field of bases before a last _ is part of the code too.
    """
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


cdef inline bint differ_in_one_base(int64_t code, int64_t higher) noexcept nogil:
    cdef int64_t difference = code ^ higher
    # Each base that differs leaves one bit.
    cdef int64_t bases = (difference | difference >> 1 | difference >> 2) & LOWEST_BIT_OF_EACH_DIGIT
    # If the higher code is the longer one, they differ where the lower one has no digit.
    return bases & (bases - 1) == 0 and bases <= code


def neighbours(const int64_t[::1] codes, const int64_t[::1] edges):
    """Return the pairs of indices of `codes` that differ in one base, as two rows with the lower indices first.

    `edges` cuts `codes` into stretches, in each of which the codes rise. Both codes of a pair are of one stretch.
    """
    cdef int64_t[:, ::1] pairs = np.empty((1024, 2), np.int64)
    cdef int64_t count = 0
    cdef int64_t stretch, stop, i, other, digit, old_digit, code, rest
    cdef int shift
    for stretch in range(edges.shape[0] - 1):
        stop = edges[stretch + 1]
        for i in range(edges[stretch], stop - 1):
            if count + MAX_BASES * HIGHEST_DIGIT > pairs.shape[0]:
                pairs = np.concatenate([pairs, pairs])
            if stop - i <= FEW_CODES:
                for other in range(i + 1, stop):
                    pairs[count, 0] = i
                    pairs[count, 1] = other
                    count += differ_in_one_base(codes[i], codes[other])
                continue
            rest = codes[i]
            shift = 0
            while rest:
                old_digit = rest & DIGIT_MASK
                # Only higher digits are tried, so that each pair is found once.
                for digit in range(old_digit + 1, HIGHEST_DIGIT + 1):
                    code = codes[i] + ((digit - old_digit) << shift)
                    if codes[i + 1] <= code <= codes[stop - 1]:
                        other = i + count_below(&codes[i], stop - i, code)
                        pairs[count, 0] = i
                        pairs[count, 1] = other
                        # The row is kept only if the other code is there.
                        count += codes[other] == code
                rest >>= DIGIT_BITS
                shift += DIGIT_BITS
    return np.asarray(pairs)[:count].T
