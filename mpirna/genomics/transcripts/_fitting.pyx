# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Finding the transcripts that each fragment's alignments fit.

An alignment fits a transcript if it lies in its exons, and has exactly its introns. Soft clips are left out of that,
and insertions and deletions are allowed. Of a pair, both mates must fit, and face each other.

A *member* is one way in which a fragment fits one transcript. From its highest bit to its lowest, it has:

  the transcript's number | whether the first mate fits as antisense | and as sense | a bin of lengths (6 bits)

For a pair, the length is the fragment's on that transcript. For a single read, it is the longest that the fragment can
be, which is the distance to the transcript's end. Where all of a fragment's members have one bin, the length cannot
tell them apart, and the bin is zero. A fragment's *class* is the set of its members.
"""
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from mpirna.formats.bam_layout cimport (
    INTRON, MATE_UNMAPPED, PAIRED, REVERSE, SECOND, SECONDARY, SUPPLEMENTARY, UNMAPPED, Record, cigar_at, count_in_tag,
    is_chimeric, length_of, operation_of, uses_reference,
)
from mpirna.formats.searching cimport count_below

import numpy as np

# These must agree with classes.py.
cdef enum:
    TRANSCRIPT_SHIFT = 8
    ANTISENSE = 0x80
    SENSE = 0x40
    BIN_MASK = 0x3F
    BIN_BASES = 20
    LONGEST_FRAGMENT = 1000
    LONG_TRANSCRIPT = 1500
    NEAR_END = 500

# These must agree with annotation.py.
cdef enum:
    NO_STRAND = 0
    MINUS = 2

cdef struct Exon:
    int64_t start
    int64_t end
    int64_t piece
    int64_t offset

cdef struct Piece:
    int64_t transcript
    int64_t length
    int64_t strand
    int64_t gene

# This must agree with FRAGMENT in classes.py.
cdef struct Fragment:
    int64_t hash
    int64_t first_member
    int64_t member_count
    int64_t length
    int64_t long_gene
    int64_t is_near_end

# This is where an alignment lies on a piece, counted from the piece's leftmost base.
cdef struct Span:
    int64_t start
    int64_t end

cdef uint64_t ODD_MULTIPLIER = 0x9E3779B97F4A7C15


cdef inline uint64_t mixed(uint64_t value) noexcept nogil:
    value *= ODD_MULTIPLIER
    value = (value ^ (value >> 32)) * ODD_MULTIPLIER
    return value ^ (value >> 29)


cdef inline bint is_placed(const Record* record) noexcept nogil:
    """Tell whether the record is a whole alignment of a single read, or of a mate whose other mate is mapped too."""
    if record.flag & (UNMAPPED | SUPPLEMENTARY) or record.cigar_length == 0:
        return False
    return not (record.flag & PAIRED and record.flag & MATE_UNMAPPED)


cdef inline bint are_mates(const Record* forward, const Record* other) noexcept nogil:
    """Tell whether `other` is the reversed mate of this alignment."""
    if (forward.flag ^ other.flag) & (SECOND | REVERSE | SECONDARY) != (SECOND | REVERSE):
        return False
    if other.contig != forward.contig or other.contig != forward.mate_contig or not is_placed(other):
        return False
    if other.position != forward.mate_position or forward.position != other.mate_position:
        return False
    return count_in_tag(forward, b"HI") == count_in_tag(other, b"HI")


cdef class Fitter:
    """It holds the transcripts, and the members of one batch's fragments."""

    cdef const int64_t[::1] contig_starts
    cdef const int64_t[::1] edges
    cdef const int64_t[::1] firsts
    cdef const int64_t[::1] covering
    cdef const int64_t[:, ::1] exon_rows
    cdef const int64_t[:, ::1] piece_rows
    cdef object member_array
    cdef int64_t[::1] members
    cdef int64_t member_count

    def __init__(self, contig_starts, exons, pieces, edges, firsts, covering):
        """The last three arguments are the fields of the exons' `Overlaps`."""
        self.contig_starts = contig_starts
        self.exon_rows = exons
        self.piece_rows = pieces
        self.edges = edges
        self.firsts = firsts
        self.covering = covering

    def fit(self, const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] template_edges):
        """Return a row for each fragment that fits any transcript, and the members that those rows point to.

        Template i has the records from `template_edges[i]` up to `template_edges[i + 1]`.
        """
        rows = np.zeros((template_edges.shape[0], sizeof(Fragment) // sizeof(int64_t)), np.int64)
        cdef int64_t[:, ::1] row_view = rows
        cdef Fragment* fragment = <Fragment*>&row_view[0, 0]
        cdef const Record* record
        cdef const Record* mate
        cdef int64_t template, first, stop, i
        self.member_array = np.empty(offsets.shape[0], np.int64)
        self.members = self.member_array
        self.member_count = 0
        for template in range(template_edges.shape[0] - 1):
            first = template_edges[template]
            stop = template_edges[template + 1]
            if is_chimeric(<const Record*>&data[offsets[first]]):
                continue
            fragment[0] = Fragment(0, self.member_count, 0, 0, -1, 0)
            for i in range(first, stop):
                record = <const Record*>&data[offsets[i]]
                if not is_placed(record):
                    continue
                if not record.flag & PAIRED:
                    self.add_members(fragment, record, NULL)
                elif not record.flag & REVERSE:
                    mate = mate_of(&data[0], &offsets[0], first, stop, i)
                    if mate:
                        self.add_members(fragment, record, mate)
            if self.member_count > fragment.first_member:
                self.close(fragment)
                fragment += 1
        return rows[: fragment - <Fragment*>&row_view[0, 0]], self.member_array[: self.member_count]

    cdef inline const Exon* exon(self, int64_t index) noexcept:
        return <const Exon*>&self.exon_rows[index, 0]

    cdef inline bint has_next(self, int64_t index) noexcept:
        """Tell whether this exon is followed by another of its piece."""
        return index + 1 < self.exon_rows.shape[0] and self.exon(index + 1).piece == self.exon(index).piece

    cdef int add_members(self, Fragment* fragment, const Record* record, const Record* reversed_mate) except -1:
        """Add a member for each transcript that this single read fits, or this forward mate and its reversed mate."""
        cdef int64_t contig_start = self.contig_starts[record.contig]
        cdef int64_t leftmost = min(record.position, reversed_mate.position) if reversed_mate else record.position
        cdef int64_t segment = count_below(&self.edges[0], self.edges.shape[0], contig_start + leftmost + 1)
        cdef bint first_mate_is_reversed = record.flag & (SECOND if reversed_mate else REVERSE) != 0
        cdef const Piece* piece
        cdef Span span, mate_span
        cdef int64_t i, index, length
        for i in range(self.firsts[segment], self.firsts[segment + 1]):
            index = self.covering[i]
            piece = <const Piece*>&self.piece_rows[self.exon(index).piece, 0]
            if not self.follows(record, contig_start, index, &span):
                continue
            if reversed_mate:
                if not self.follows(reversed_mate, contig_start, index, &mate_span) or mate_span.end <= span.start:
                    continue
                span.end = mate_span.end
                length = span.end - span.start
                if self.member_count == fragment.first_member:
                    fragment.length = length
                elif length != fragment.length:
                    fragment.length = 0
            else:
                length = span.end if first_mate_is_reversed else piece.length - span.start
            self.append(member_of(piece, first_mate_is_reversed, length))
            if piece.length >= LONG_TRANSCRIPT:
                fragment.long_gene = max(fragment.long_gene, piece.gene)
                fragment.is_near_end |= (span.start if piece.strand == MINUS else piece.length - span.end) < NEAR_END
        return 0

    cdef bint follows(self, const Record* record, int64_t contig_start, int64_t index, Span* span) noexcept:
        """Tell whether the record fits the piece from this exon on. If it does, fill in `span`."""
        cdef int64_t site = contig_start + record.position
        cdef uint32_t element
        cdef int i
        while self.exon(index).end <= site:
            if not self.has_next(index):
                return False
            index += 1
        if site < self.exon(index).start:
            return False
        span.start = self.exon(index).offset + site - self.exon(index).start
        for i in range(record.cigar_length):
            element = cigar_at(record, i)
            if operation_of(element) == INTRON:
                if site != self.exon(index).end or not self.has_next(index):
                    return False
                index += 1
                site += length_of(element)
                if site != self.exon(index).start:
                    return False
            elif uses_reference(element):
                site += length_of(element)
        span.end = self.exon(index).offset + site - self.exon(index).start
        return site <= self.exon(index).end

    cdef int append(self, int64_t member) except -1:
        if self.member_count == self.members.shape[0]:
            self.member_array = np.resize(self.member_array, 2 * self.member_count)
            self.members = self.member_array
        self.members[self.member_count] = member
        self.member_count += 1
        return 0

    cdef void close(self, Fragment* fragment) noexcept:
        """Clear the members' bins if they are all the same, and give the fragment the hash of its class."""
        cdef int64_t first_bin = self.members[fragment.first_member] & BIN_MASK
        cdef bint bins_differ = False
        cdef uint64_t total = 0
        cdef int64_t i
        for i in range(fragment.first_member, self.member_count):
            bins_differ |= self.members[i] & BIN_MASK != first_bin
        for i in range(fragment.first_member, self.member_count):
            if not bins_differ:
                self.members[i] -= first_bin
            # A sum does not depend on the order of the alignments.
            total += mixed(self.members[i] + 1)
        fragment.member_count = self.member_count - fragment.first_member
        fragment.hash = total >> 1


cdef inline int64_t member_of(const Piece* piece, bint first_mate_is_reversed, int64_t length) noexcept nogil:
    cdef int64_t orientation = SENSE if first_mate_is_reversed == (piece.strand == MINUS) else ANTISENSE
    if piece.strand == NO_STRAND:
        orientation = SENSE | ANTISENSE
    return piece.transcript << TRANSCRIPT_SHIFT | orientation | 1 + min(length, <int64_t>LONGEST_FRAGMENT) // BIN_BASES


cdef const Record* mate_of(
    const uint8_t* data, const int64_t* offsets, int64_t first, int64_t stop, int64_t index
) noexcept nogil:
    """Return the reversed mate of record `index` among those from `first` up to `stop`, or NULL if it has none."""
    cdef const Record* record = <const Record*>&data[offsets[index]]
    cdef const Record* other
    cdef int64_t step
    # The search begins at the next record, which is usually the mate.
    for step in range(1, stop - first):
        other = <const Record*>&data[offsets[first + (index - first + step) % (stop - first)]]
        if are_mates(record, other):
            return other
    return NULL
