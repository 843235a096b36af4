# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Tallying reads by cycle, and aligned bases by what they lie in."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from mpirna.formats.bam_layout cimport (
    REVERSE, Record, base_at, bases_of, cigar_at, is_aligned, qualities_of, uses_reference,
)
from mpirna.formats.columns cimport find

import numpy as np

cdef enum:
    MAX_CYCLES = 650
    N = 4
    QUALITY = 5
    SEED = 12  # An adaptor is known by so many of its first bases.
    SIEVE = 4096
    POINTS = 100

cdef enum:  # As in gene_map.py
    EXON = 1
    TRANSCRIPT = 8
    RRNA = 64

cdef uint8_t CODES[256]
memset(CODES, N, 256)
for code, letter in enumerate(bytearray(b"ACGT")):
    CODES[letter] = CODES[letter | 32] = code


@cython.final
cdef class ReadTally:
    """Of one mate. `cycles` has the columns A, C, G, T, N and the sum of qualities."""

    cdef readonly int64_t longest, good_bases
    cdef readonly int64_t[:, ::1] cycles
    cdef readonly int64_t[::1] gc, adaptor_starts, adaptors
    cdef int64_t[::1] seeds
    cdef uint8_t sieve[SIEVE]

    def __init__(self, adaptors):
        self.cycles, self.gc = np.zeros((MAX_CYCLES, QUALITY + 1), np.int64), np.zeros(101, np.int64)
        self.adaptor_starts, self.adaptors = np.zeros(MAX_CYCLES, np.int64), np.zeros(len(adaptors), np.int64)
        self.seeds = np.array([int(own[:SEED].translate(str.maketrans("ACGT", "0123")), 4) for own in adaptors])
        for seed in self.seeds:
            self.sieve[seed % SIEVE] = True

    def add_fastq(self, bytes text):
        """Of checked reads."""
        cdef const char* line = text
        cdef const char* stop = line + len(text)
        cdef const char* bases
        cdef int64_t length
        with nogil:
            while line < stop:
                bases = find(line, stop, b"\n") + 1
                length = find(bases, stop, b"\n") - bases
                self.add(<const uint8_t*>bases, <const uint8_t*>bases + length + 3, min(length, MAX_CYCLES), 33)
                line = bases + 2 * length + 4

    def add_records(self, const uint8_t[::1] data, const int64_t[::1] starts):
        cdef uint8_t bases[MAX_CYCLES]
        cdef uint8_t qualities[MAX_CYCLES]
        cdef const Record* record
        cdef int64_t i, j, at, length
        with nogil:
            for i in range(starts.shape[0]):
                record = <const Record*>&data[starts[i]]
                length = min(record.length, MAX_CYCLES)
                for j in range(length):
                    at = record.length - 1 - j if record.flag & REVERSE else j
                    bases[j], qualities[j] = base_at(bases_of(record), at), qualities_of(record)[at]
                    if record.flag & REVERSE:
                        bases[j] = (<const char*>b"TGCAN")[CODES[bases[j]]]
                if length and qualities[0] != 255:
                    self.add(bases, qualities, length, 0)

    cdef inline void add(self, const uint8_t* bases, const uint8_t* qualities, int64_t length, int offset) noexcept nogil:
        cdef int64_t* row = &self.cycles[0, 0]
        cdef int64_t j, k, strong = 0, good = 0, usable_from = SEED - 1
        cdef uint32_t word = 0
        cdef uint8_t code
        for j in range(length):
            code = CODES[bases[j]]
            row[code] += 1
            row[QUALITY] += qualities[j] - offset
            row += QUALITY + 1
            strong, good = strong + ((code + 1) >> 1 & 1), good + (qualities[j] >= offset + 30)
            word = (word << 2 | code & 3) & ((1 << 2 * SEED) - 1)
            if code == N:
                usable_from = max(usable_from, j + SEED)
            elif self.sieve[word & (SIEVE - 1)] and j >= usable_from:
                for k in range(self.seeds.shape[0]):
                    if word == self.seeds[k]:
                        self.adaptors[k] += 1
                        self.adaptor_starts[j + 1 - SEED] += 1
                        usable_from = length
        self.gc[(200 * strong + length) // max(2 * length, 1)] += 1
        self.good_bases += good
        self.longest = max(self.longest, length)


cdef inline int64_t segment_at(const int64_t[::1] edges, int64_t site) noexcept nogil:
    cdef int64_t low = 0, size = edges.shape[0], half
    while size > 1:
        half = size >> 1
        low, size = low + half * (edges[low + half] <= site), size - half
    return low


def tally_alignments(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] origins, const int64_t[:, ::1] segments
):
    """`origins` are the first sites of the records' contigs, and `segments` those of a GeneMap.

    Returns the bases in exons, introns, neither and rRNA, and the reads that cover each of some points along
    transcripts, from 5' to 3'.
    """
    found = np.zeros(4, np.int64), np.zeros(POINTS, np.int64)
    cdef int64_t[::1] bases = found[0], coverage = found[1]
    cdef const int64_t[::1] edges = segments[0]
    cdef int64_t i, at, site, start, stop, end, flags, length, along, point, last = edges.shape[0] - 1
    cdef int j
    cdef uint32_t element
    cdef const Record* record
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            site = origins[i] + record.position
            at = segment_at(edges, site)
            for j in range(record.cigar_length):
                element = cigar_at(record, j)
                start = site
                site += uses_reference(element) * <int64_t>(element >> 4)
                while is_aligned(element) and start < site:
                    while at < last and edges[at + 1] <= start:
                        at += 1
                    end = min(site, edges[at + 1]) if at < last else site
                    flags, length = segments[1, at], llabs(segments[3, at])
                    bases[0 if flags & EXON else 1 if flags & TRANSCRIPT else 2] += end - start
                    bases[3] += (end - start) * (flags & RRNA != 0)
                    if length:  # Point p lies at (p + 1/2) / POINTS of the length.
                        along = segments[2, at] + start - edges[at]
                        stop = min((2 * POINTS * (along + end - start) + length - 1) // (2 * length), POINTS)
                        for point in range((2 * POINTS * along + length - 1) // (2 * length), stop):
                            coverage[point if segments[3, at] > 0 else POINTS - 1 - point] += 1
                    start = end
    return found
