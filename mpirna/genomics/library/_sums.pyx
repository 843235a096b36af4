# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Tallying reads by cycle, and aligned bases by what they lie in."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.stdlib cimport llabs
from libc.string cimport memset

from mpirna.formats.bam_layout cimport (
    NO_QUALITY, REVERSE, Record, base_at, bases_of, cigar_at, is_aligned, length_of, qualities_of, uses_reference,
)
from mpirna.formats.columns cimport find
from mpirna.formats.searching cimport count_below

import numpy as np

cdef enum:
    MAX_CYCLES = 650
    # These are columns of `ReadTally.cycles`. Those of A, C, G and T come before them.
    N = 4
    QUALITY = 5
    GOOD_QUALITY = 30
    SANGER_OFFSET = 33
    # An adaptor is known by its seed, which is so many of its first bases.
    SEED_BASES = 12
    SIEVE_SIZE = 4096
    # Coverage is counted at so many points along a transcript.
    POINTS = 100

# These are the kinds of aligned bases that `tally_alignments` counts.
cdef enum:
    IN_EXON, IN_INTRON, IN_NEITHER, IN_RRNA, BASE_KINDS

# These are the rows of a GeneMap's segments.
cdef enum:
    STARTS, FLAGS, BASES_BEFORE, SIGNED_LENGTHS

# These are flags of a segment, as in gene_map.py.
cdef enum:
    EXON = 1
    TRANSCRIPT = 8
    RRNA = 64

# A, C, G and T in either case have the codes 0 to 3. Every other letter has the code N.
cdef uint8_t CODES[256]
memset(CODES, N, 256)
for code, letter in enumerate(bytearray(b"ACGT")):
    CODES[letter] = CODES[letter | 32] = code


@cython.final
cdef class ReadTally:
    """Counts over the reads of one mate.

    `longest` is the length of the longest read, and `good_bases` counts the bases of at least GOOD_QUALITY.
    `cycles` has a row for each cycle, with the counts of A, C, G, T and N and the sum of qualities.
    `gc` counts reads by their percentage of G and C.
    `adaptor_starts` counts reads by the cycle at which an adaptor starts, and `adaptors` by which adaptor it is.
    """

    cdef readonly int64_t longest, good_bases
    cdef readonly int64_t[:, ::1] cycles
    cdef readonly int64_t[::1] gc, adaptor_starts, adaptors
    # A seed has two bits for each base, with the last base in bits 0 and 1.
    cdef int64_t[::1] seeds
    # This marks the lowest bits of each seed, so that most of a read's words need no comparison with the seeds.
    cdef uint8_t sieve[SIEVE_SIZE]

    def __init__(self, adaptors):
        """Start with empty counts. `adaptors` has the sequences to look for."""
        self.cycles = np.zeros((MAX_CYCLES, QUALITY + 1), np.int64)
        self.gc = np.zeros(101, np.int64)
        self.adaptor_starts = np.zeros(MAX_CYCLES, np.int64)
        self.adaptors = np.zeros(len(adaptors), np.int64)
        to_digits = str.maketrans("ACGT", "0123")
        self.seeds = np.array([int(adaptor[:SEED_BASES].translate(to_digits), 4) for adaptor in adaptors])
        for seed in self.seeds:
            self.sieve[seed % SIEVE_SIZE] = True

    def add_fastq(self, bytes text):
        """Count the reads in `text`, which is checked FASTQ."""
        cdef const char* line = text
        cdef const char* stop = line + len(text)
        cdef const char* bases
        cdef const char* qualities
        cdef int64_t length
        with nogil:
            while line < stop:
                bases = find(line, stop, b"\n") + 1
                length = find(bases, stop, b"\n") - bases
                # A newline, a + and another newline lie between the bases and the qualities.
                qualities = bases + length + 3
                self.add(<const uint8_t*>bases, <const uint8_t*>qualities, min(length, MAX_CYCLES), SANGER_OFFSET)
                line = qualities + length + 1

    def add_records(self, const uint8_t[::1] data, const int64_t[::1] starts):
        """Count the BAM records at `starts` in `data`, each as it was sequenced. Skip those without qualities."""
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
                    bases[j] = base_at(bases_of(record), at)
                    qualities[j] = qualities_of(record)[at]
                    if record.flag & REVERSE:
                        bases[j] = (<const char*>b"TGCAN")[CODES[bases[j]]]
                if length and qualities[0] != NO_QUALITY:
                    self.add(bases, qualities, length, 0)

    cdef inline void add(
        self, const uint8_t* bases, const uint8_t* qualities, int64_t length, int offset
    ) noexcept nogil:
        """Count one read of `length` letters in `bases`. Its `qualities` are Phred scores plus `offset`."""
        cdef int64_t* row = &self.cycles[0, 0]
        cdef int64_t j, k, gc_percent
        cdef int64_t gc_bases = 0
        cdef int64_t good = 0
        # A word that ends before this cycle is too short, holds an N, or follows the read's first adaptor.
        cdef int64_t usable_from = SEED_BASES - 1
        # This holds the last bases, packed like a seed.
        cdef uint32_t word = 0
        cdef uint8_t code
        for j in range(length):
            code = CODES[bases[j]]
            row[code] += 1
            row[QUALITY] += qualities[j] - offset
            row += QUALITY + 1
            # This adds one for the codes 1 and 2, which are C and G, without a branch.
            gc_bases += ((code + 1) >> 1) & 1
            good += qualities[j] >= offset + GOOD_QUALITY
            word = ((word << 2) | (code & 3)) & ((1 << (2 * SEED_BASES)) - 1)
            if code == N:
                usable_from = max(usable_from, j + SEED_BASES)
            elif self.sieve[word & (SIEVE_SIZE - 1)] and j >= usable_from:
                for k in range(self.seeds.shape[0]):
                    if word == self.seeds[k]:
                        self.adaptors[k] += 1
                        self.adaptor_starts[j + 1 - SEED_BASES] += 1
                        usable_from = length
        # The percentage is rounded to the nearest whole number.
        gc_percent = (200 * gc_bases + length) // max(2 * length, 1)
        self.gc[gc_percent] += 1
        self.good_bases += good
        self.longest = max(self.longest, length)


cdef inline int64_t points_before(int64_t offset, int64_t length) noexcept nogil:
    """Return how many points lie before `offset` in a transcript of `length` bases.

    Point p lies at (p + 1/2) / POINTS of the length.
    """
    return (2 * POINTS * offset + length - 1) // (2 * length)


# Some sums are kept apart for groups of loci, so that a few very deep loci can be told from the rest.
cdef enum:
    GROUPS = 61
    LOCUS_BASES = 8192


def tally_alignments(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] origins, const int64_t[:, ::1] segments
):
    """Count the aligned bases of the records at `starts` in `data` by what they lie in.

    `origins` has the first site of each record's contig, and `segments` are those of a GeneMap.

    Return three arrays. The first has the bases in exons, introns, neither and rRNA. The other two have an entry for
    each of GROUPS groups of loci: its bases between genes, and its reads that cover each of POINTS points along
    transcripts, from 5' to 3'.
    """
    base_counts = np.zeros(BASE_KINDS, np.int64)
    intergenic_counts = np.zeros(GROUPS, np.int64)
    point_counts = np.zeros((GROUPS, POINTS), np.int64)
    cdef int64_t[::1] bases = base_counts
    cdef int64_t[::1] intergenic = intergenic_counts
    cdef int64_t[:, ::1] coverage_by_group = point_counts
    cdef int64_t* coverage
    cdef const int64_t[::1] edges = segments[0]
    cdef int64_t last_segment = edges.shape[0] - 1
    cdef int64_t i, segment, site, start, end, flags, transcript_length, offset, point, end_point
    cdef int j, kind
    cdef uint32_t element
    cdef const Record* record
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            site = origins[i] + record.position
            segment = count_below(&edges[0], edges.shape[0], site + 1) - 1
            for j in range(record.cigar_length):
                element = cigar_at(record, j)
                start = site
                site += uses_reference(element) * <int64_t>length_of(element)
                # Each turn takes the part of the element, from `start` to `end`, that lies in one segment.
                while is_aligned(element) and start < site:
                    while segment < last_segment and edges[segment + 1] <= start:
                        segment += 1
                    end = min(site, edges[segment + 1]) if segment < last_segment else site
                    flags = segments[FLAGS, segment]
                    transcript_length = llabs(segments[SIGNED_LENGTHS, segment])
                    if flags & EXON:
                        kind = IN_EXON
                    elif flags & TRANSCRIPT:
                        kind = IN_INTRON
                    else:
                        kind = IN_NEITHER
                        intergenic[start // LOCUS_BASES % GROUPS] += end - start
                    bases[kind] += end - start
                    bases[IN_RRNA] += (end - start) * ((flags & RRNA) != 0)
                    if transcript_length:
                        # A transcript's length puts all its parts into one group.
                        coverage = &coverage_by_group[transcript_length % GROUPS, 0]
                        offset = segments[BASES_BEFORE, segment] + start - edges[segment]
                        end_point = min(points_before(offset + end - start, transcript_length), POINTS)
                        for point in range(points_before(offset, transcript_length), end_point):
                            # The length is negative on the minus strand.
                            coverage[point if segments[SIGNED_LENGTHS, segment] > 0 else POINTS - 1 - point] += 1
                    start = end
    return base_counts, intergenic_counts, point_counts
