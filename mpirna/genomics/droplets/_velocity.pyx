# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Where single reads lie in the transcripts of STAR's index. Positions are those of the index, and ends are inclusive.

A *block* is a stretch of an alignment between its introns.
"""
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport (
    INTRON, REVERSE, UNMAPPED, Record, cigar_at, count_in_tag, length_of, operation_of, uses_reference,
)
from mpirna.formats.searching cimport count_below

import numpy as np

# These must agree with velocity.py and cell_reads.py.
cdef enum:
    NO_FIT = 0
    IN_EXONS = 1
    IN_INTRON = 2
    ON_BORDER = 4
    FLAG_BITS = 3
    NO_GENE = -1

cdef enum:
    SEVERAL_GENES = -2
    # A block may reach so many bases over a border without counting for the other side.
    FLANK = 6
    # A read in a longer intron does not fit, since it is more likely to be from a gene within it.
    LONGEST_INTRON = 1_000_000
    # STAR's alignments have fewer.
    MAX_BLOCKS = 1024

# This must agree with the columns in star/transcripts.py.
cdef struct Transcript:
    int64_t start
    int64_t end
    int64_t highest_end
    int64_t is_plus
    int64_t first_exon
    int64_t exon_count
    int64_t gene

cdef struct Span:
    int64_t start
    int64_t end


cdef inline int blocks_of(const Record* record, int64_t contig_start, Span* blocks) noexcept nogil:
    """Fill in the record's blocks, and return their number."""
    cdef int64_t position = contig_start + record.position
    cdef int count = 0
    cdef uint32_t element
    cdef int i
    blocks[0].start = position
    for i in range(record.cigar_length):
        element = cigar_at(record, i)
        if operation_of(element) == INTRON and count + 1 < MAX_BLOCKS:
            blocks[count].end = position - 1
            count += 1
            blocks[count].start = position + length_of(element)
        if uses_reference(element):
            position += length_of(element)
    blocks[count].end = position - 1
    return count + 1


cdef inline const Span* exon_from(const Span* exon, const Span* last, int64_t position) noexcept nogil:
    """Return the last exon that starts at or before the position, among those from `exon` to `last`."""
    while exon < last and exon[1].start <= position:
        exon += 1
    return exon


cdef inline bint follows_exons(const Span* blocks, int count, const Span* exon, const Span* last) noexcept nogil:
    """Tell whether the blocks lie in the exons from this one on, with exactly their introns."""
    cdef int i
    if count - 1 > last - exon:
        return False
    for i in range(count - 1):
        if blocks[i].end != exon[i].end or blocks[i + 1].start != exon[i + 1].start:
            return False
    return blocks[count - 1].end <= exon[count - 1].end


cdef inline int zone_of(int64_t position, const Span* exon) noexcept nogil:
    """Return 0 up to this exon's end, 1 in the intron after it, 2 in the next exon, and 3 beyond that."""
    return (position > exon.end) + (position >= exon[1].start) + (position > exon[1].end)


cdef inline int fit_of(const Span* blocks, int count, const Span* exon, const Span* last) noexcept nogil:
    """Return how the blocks lie in the transcript, if their flanks are left out. `exon` is at or before the first."""
    cdef int fit = IN_EXONS
    cdef int first_zone, last_zone, i
    for i in range(count):
        exon = exon_from(exon, last, blocks[i].start)
        if exon == last or blocks[i].end - blocks[i].start < FLANK:
            continue
        first_zone = min(zone_of(blocks[i].start + FLANK, exon), 2)
        last_zone = zone_of(blocks[i].end - FLANK, exon)
        if last_zone > first_zone:
            fit = ON_BORDER
        elif first_zone == last_zone == 1:
            if exon[1].start - exon.end > LONGEST_INTRON:
                return NO_FIT
            fit = IN_INTRON
    # A spliced read cannot come from an intron.
    return fit if count == 1 or fit == IN_EXONS else NO_FIT


def fit_reads(
    const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] read_edges,
    const int64_t[::1] contig_starts, const int64_t[:, ::1] transcript_rows, const int64_t[:, ::1] exon_rows,
    bint takes_sense, bint takes_antisense,
):
    """Return each read's gene by its exons alone, the number of transcripts that it fits, and those as members.

    `data` holds BAM records, and `offsets` has the start of each. Read i has the records from `read_edges[i]` up to
    `read_edges[i + 1]`. Only a read with one alignment fits any transcript. Members are numbered from the last
    transcript backwards.
    """
    cdef int64_t read_count = read_edges.shape[0] - 1
    cdef int64_t transcript_count = transcript_rows.shape[0]
    cdef int64_t[::1] genes = np.empty(read_count, np.int64)
    cdef int64_t[::1] sizes = np.zeros(read_count, np.int64)
    cdef int32_t[::1] members = np.empty(read_count + transcript_count, np.int32)
    cdef const Transcript* transcripts = <const Transcript*>&transcript_rows[0, 0]
    cdef const Transcript* transcript
    cdef const Record* record
    cdef const Span* exon
    cdef const Span* last
    cdef Span blocks[MAX_BLOCKS]
    cdef int64_t member_count = 0
    cdef int64_t read, i, begun, number, gene, end
    cdef int count, fit
    cdef bint is_unique, is_sense
    for read in range(read_count):
        if member_count + transcript_count > members.shape[0]:
            members = np.resize(members, 2 * members.shape[0])
        gene = NO_GENE
        for i in range(read_edges[read], read_edges[read + 1]):
            record = <const Record*>&data[offsets[i]]
            if record.flag & UNMAPPED:
                continue
            is_unique = read_edges[read + 1] - read_edges[read] == 1 and count_in_tag(record, b"NH") == 1
            count = blocks_of(record, contig_starts[record.contig], blocks)
            end = blocks[count - 1].end
            begun = count_below(&transcripts.start, transcript_count, blocks[0].start + 1, transcript_rows.shape[1])
            for number in range(begun - 1, -1, -1):
                transcript = transcripts + number
                if transcript.highest_end < end:
                    break
                is_sense = transcript.is_plus == (record.flag & REVERSE == 0)
                if transcript.end < end or not (takes_sense if is_sense else takes_antisense):
                    continue
                exon = <const Span*>&exon_rows[transcript.first_exon, 0]
                last = exon + transcript.exon_count - 1
                exon = exon_from(exon, last, blocks[0].start)
                if follows_exons(blocks, count, exon, last):
                    gene = transcript.gene if gene == NO_GENE or gene == transcript.gene else SEVERAL_GENES
                fit = fit_of(blocks, count, exon, last) if is_unique else NO_FIT
                if fit != NO_FIT:
                    members[member_count] = (transcript_count - 1 - number) << FLAG_BITS | fit
                    member_count += 1
                    sizes[read] += 1
        genes[read] = NO_GENE if gene == SEVERAL_GENES else gene
    return np.asarray(genes), np.asarray(sizes), np.asarray(members)[:member_count]
