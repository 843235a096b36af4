# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Looking for features' sequences in reads.

A sequence with one mismatch has one half without any. So only those that share a half with the read are compared.
"""
from libc.stdint cimport int64_t, uint8_t, uint64_t

from mpirna.formats.searching cimport count_below

import numpy as np

cdef enum:
    # This must agree with cell_reads.py.
    NO_GENE = -1
    MAX_ERRORS = 1
    UPPER_CASE = 0xDF

cdef uint64_t ODD_MULTIPLIER = 0x9E3779B97F4A7C15


cdef inline int64_t hash_of_half(const uint8_t* letters, int64_t length, int half) noexcept nogil:
    cdef uint64_t value = 0
    cdef int64_t i
    for i in range(half * (length // 2), length if half else length // 2):
        value = value * ODD_MULTIPLIER + (letters[i] & UPPER_CASE)
    return value


def half_hashes(const uint8_t[:, ::1] sequences):
    """Return a row with the hashes of the sequences' first halves, and one with those of their second halves."""
    cdef int64_t[:, ::1] hashes = np.empty((2, sequences.shape[0]), np.int64)
    cdef int64_t i
    cdef int half
    for half in range(2):
        for i in range(sequences.shape[0]):
            hashes[half, i] = hash_of_half(&sequences[i, 0], sequences.shape[1], half)
    return np.asarray(hashes)


cdef inline bint has_flank(const uint8_t* letters, const uint8_t* flank, int64_t length) noexcept nogil:
    cdef int64_t i
    for i in range(length):
        if flank[i] != b"N" and flank[i] != letters[i] & UPPER_CASE:
            return False
    return True


cdef inline int64_t mismatches(const uint8_t* letters, const uint8_t* sequence, int64_t length) noexcept nogil:
    cdef int64_t count = 0
    cdef int64_t i
    for i in range(length):
        count += sequence[i] != letters[i] & UPPER_CASE
    return count


def find(
    const uint8_t[::1] text, const int64_t[::1] starts, const int64_t[::1] ends,
    bytes before, bytes after, bint is_at_start, bint is_at_end,
    const int64_t[::1] numbers, const uint8_t[:, ::1] sequences, const int64_t[:, ::1] hashes,
    const int64_t[:, ::1] order, int64_t[::1] features, int64_t[::1] errors,
):
    """Update each read's best match in `features`, and its mismatches in `errors`. A tie gives NO_GENE.

    Read i has `text[starts[i]:ends[i]]`. The next four arguments are a `Pattern`, and the next four are a `_Panel`'s.
    """
    cdef const uint8_t* left_flank = before
    cdef const uint8_t* right_flank = after
    cdef int64_t left_length = len(before)
    cdef int64_t right_length = len(after)
    cdef int64_t count = sequences.shape[0]
    cdef int64_t length = sequences.shape[1]
    cdef const uint8_t* letters
    cdef int64_t read, first, last, position, value, index, sequence, found
    cdef int half
    with nogil:
        for read in range(starts.shape[0]):
            first = starts[read] + left_length
            last = ends[read] - right_length - length
            if last < first:
                continue
            for position in range(last if is_at_end else first, 1 + (first if is_at_start else last)):
                letters = &text[position]
                if not has_flank(letters - left_length, left_flank, left_length):
                    continue
                if not has_flank(letters + length, right_flank, right_length):
                    continue
                for half in range(2):
                    value = hash_of_half(letters, length, half)
                    for index in range(count_below(&hashes[half, 0], count, value), count):
                        if hashes[half, index] != value:
                            break
                        sequence = order[half, index]
                        found = mismatches(letters, &sequences[sequence, 0], length)
                        if found > MAX_ERRORS or found > errors[read]:
                            continue
                        if found < errors[read]:
                            features[read] = numbers[sequence]
                            errors[read] = found
                        elif features[read] != numbers[sequence]:
                            features[read] = NO_GENE
