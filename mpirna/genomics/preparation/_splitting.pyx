# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Cutting reads at their introns, and bringing their mates' records up to date."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy, strchr

from mpirna.formats.bam_layout cimport (
    FIRST, INTRON, MATE_UNMAPPED, PAIRED, SECONDARY, UNMAPPED, Record, bases_of, cigar_at, find_tag, is_clip, length_of,
    operation_of, uses_read, uses_reference,
)
from mpirna.genomics.preparation._piece_writer cimport Family, PieceWriter
from mpirna.genomics.preparation.alignment cimport (
    MAX_ELEMENTS, Alignment, append, begin, clip_before, clip_from, element_of, load,
)
from mpirna.genomics.preparation.overhangs cimport Intron, IntronIndex, Read, SortedSites, clip_overhangs

import numpy as np

cdef enum:
    # The length of a CIGAR element has so many bits.
    LENGTH_BITS = 28

# These are the rows of `Splitter.memory`. They hold the cores of a whole CIGAR, of a read's pieces and of its mate.
cdef enum:
    WHOLE_ROW, PIECES_ROW, MATE_ROW, MEMORY_ROWS


cdef inline bint can_split(const Record* record) noexcept nogil:
    return not record.flag & (UNMAPPED | SECONDARY)


cdef inline bint is_first(const Record* record) noexcept nogil:
    """Tell whether the record is of the first mate of a pair."""
    return (record.flag & (PAIRED | FIRST)) == (PAIRED | FIRST)


def list_introns(
    const uint8_t[::1] data, const int64_t[::1] starts, const int64_t[::1] ordinals, const int64_t[::1] contig_starts
):
    """Return an `Intron` row for each intron of the records at `starts` in `data`.

    `ordinals` has each record's ordinal, and `contig_starts` has each contig's first site.
    """
    cdef Py_ssize_t count = 0
    cdef Py_ssize_t i
    cdef const Record* record
    cdef int64_t first_site, site
    cdef uint32_t element
    cdef bint after_exon
    cdef int j
    with nogil:
        for i in range(starts.shape[0]):
            count += (<const Record*>&data[starts[i]]).cigar_length // 2
    rows = np.empty((count + 1, 4), np.int64)
    cdef int64_t[:, ::1] view = rows
    cdef Intron* out = <Intron*>&view[0, 0]
    count = 0
    with nogil:
        for i in range(starts.shape[0]):
            record = <const Record*>&data[starts[i]]
            if not can_split(record):
                continue
            first_site = contig_starts[record.contig] + record.position
            site = first_site
            after_exon = False
            for j in range(record.cigar_length):
                element = cigar_at(record, j)
                if operation_of(element) == INTRON and after_exon:
                    out[count] = Intron(site, site + length_of(element), first_site, ordinals[i])
                    count += 1
                after_exon = operation_of(element) != INTRON and not is_clip(element)
                site += length_of(element) * uses_reference(element)
    return rows[:count]


cdef int cut(const Alignment* whole, Alignment* pieces, int max_pieces, uint32_t* memory) noexcept nogil:
    """Cut `whole` into a piece for each exon, with the rest of the read soft-clipped, and return how many were made.

    Up to `max_pieces` go to `pieces`, and their cores to `memory`. None is made if there is nothing to cut.
    """
    cdef int count = 0
    cdef int first_base = whole.soft_left
    cdef int base = whole.soft_left
    cdef int i
    cdef bint after_intron = False
    cdef bint at_end
    cdef Alignment* piece
    for i in range(whole.count + 1):
        at_end = i == whole.count
        if not at_end and operation_of(whole.core[i]) != INTRON:
            base += length_of(whole.core[i]) * uses_read(whole.core[i])
            continue
        # An exon ends here, with the read's bases from `first_base` to `base`. A read of one exon is not cut.
        if base > first_base and count < max_pieces and (count or not at_end):
            piece = &pieces[count]
            piece[0] = whole[0]
            piece.core = <uint32_t*>memcpy(memory, whole.core, 4 * whole.count)
            if not at_end:
                clip_from(piece, base)
            if after_intron:
                clip_before(piece, first_base)
            memory += piece.count
            count += 1
        first_base = base
        after_intron = True
    return count


cdef bint parse_cigar(const char* text, Alignment* alignment, uint32_t* memory) noexcept nogil:
    """Read the CIGAR `text` into `alignment`, whose core will be kept in `memory`. Tell whether the text is valid."""
    cdef const char* operations = b"MIDNSHP=X"
    cdef const char* operation
    cdef int64_t length = 0
    cdef int64_t total = 0
    begin(alignment, 0, memory)
    while text[0]:
        if b"0" <= text[0] <= b"9":
            length = 10 * length + text[0] - <char>b"0"
        else:
            operation = strchr(operations, text[0])
            if operation == NULL or alignment.count == MAX_ELEMENTS:
                return False
            append(alignment, element_of(length, operation - operations))
            total += length
            length = 0
        if total + length >= (1 << LENGTH_BITS):
            return False
        text += 1
    return length == 0


@cython.final
cdef class Splitter:
    """Splits one batch of records. In its methods, `i` is the index of a record in the batch."""

    cdef const uint8_t[::1] data
    cdef const int64_t[::1] starts, ordinals, templates, contig_starts
    # This holds the arrays that `index` and `pieces` point into.
    cdef object kept_alive
    cdef IntronIndex index
    cdef uint32_t[:, ::1] memory
    cdef Alignment* pieces
    cdef Alignment mate
    # These are the records whose first piece loses an overhang, and where that piece started before.
    cdef int64_t[::1] moved, moved_from
    cdef int64_t moved_count

    def __init__(self, records, introns, genome):
        """Prepare to split `records`. Overhangs into `introns` are clipped where they do not match `genome`."""
        cdef const int64_t[:, ::1] rows = introns.rows
        cdef const int64_t[:, ::1] keys = introns.keys
        cdef const int64_t[:, ::1] bins = introns.before_bin
        cdef const uint8_t[::1] bases = genome.bases
        cdef uint8_t[::1] pieces = np.empty(MAX_ELEMENTS * sizeof(Alignment), np.uint8)
        cdef SortedSites starts = SortedSites(&keys[0, 0], &bins[0, 0], bins.shape[1] - 2, introns.bin_bits)
        cdef SortedSites stops = SortedSites(&keys[1, 0], &bins[1, 0], starts.last_bin, starts.bin_bits)
        self.kept_alive = introns, bases, pieces
        self.index = IntronIndex(rows.shape[0], <const Intron*>&rows[0, 0], starts, stops, &keys[2, 0], &bases[0])
        self.pieces = <Alignment*>&pieces[0]
        self.memory = np.empty((MEMORY_ROWS, 2 * MAX_ELEMENTS), np.uint32)
        self.data = records.data
        self.starts = records.offsets[:len(records)]
        self.ordinals = records.ordinals
        self.templates = records.templates
        self.contig_starts = genome.starts
        self.moved, self.moved_from = np.empty((2, len(records)), np.int64)

    def write(self, PieceWriter writer):
        """Write the pieces of all records to `writer`, and return how many records each record became."""
        counts = np.empty(self.starts.shape[0], np.int64)
        cdef int64_t[::1] out = counts
        cdef int64_t first_moved = 0
        cdef int64_t template_start = 0
        cdef int64_t i
        cdef Family family
        family.pieces = self.pieces
        with nogil:
            self.find_moved()
            for i in range(self.starts.shape[0]):
                if self.templates[i] != self.templates[template_start]:
                    template_start = i
                while first_moved < self.moved_count and self.moved[first_moved] < template_start:
                    first_moved += 1
                family.record = self.record(i)
                self.follow_mate(i, first_moved, &family)
                family.count = self.split(i)
                out[i] = writer.write(&family)
        return counts

    cdef inline const Record* record(self, int64_t i) noexcept nogil:
        return <const Record*>&self.data[self.starts[i]]

    cdef inline bint clip(self, int64_t i, Alignment* piece) noexcept nogil:
        """Clip the overhangs of one piece of record `i`, and tell whether it had any."""
        cdef const Record* record = self.record(i)
        cdef int64_t contig_start = self.contig_starts[record.contig]
        cdef Read read = Read(bases_of(record), contig_start, contig_start + record.position, self.ordinals[i])
        return clip_overhangs(&self.index, &read, piece)

    cdef int split(self, int64_t i) noexcept nogil:
        """Fill `pieces` with those of record `i`. Return their number, or zero if the alignment stays as it is."""
        cdef Alignment whole
        cdef int count, number
        if not can_split(self.record(i)):
            return 0
        load(&whole, self.record(i), &self.memory[WHOLE_ROW, 0])
        count = cut(&whole, self.pieces, MAX_ELEMENTS, &self.memory[PIECES_ROW, 0])
        if count == 0:
            self.pieces[0] = whole
            # A record without an intron counts as one piece only if it loses an overhang.
            return self.clip(i, self.pieces)
        for number in range(count):
            self.clip(i, &self.pieces[number])
        return count

    cdef void load_first_piece(self, int64_t i) noexcept nogil:
        """Load the first piece of record `i` into `mate`, without clipping its overhangs."""
        cdef Alignment whole
        load(&whole, self.record(i), &self.memory[WHOLE_ROW, 0])
        if not cut(&whole, &self.mate, 1, &self.memory[MATE_ROW, 0]):
            load(&self.mate, self.record(i), &self.memory[MATE_ROW, 0])

    cdef void find_moved(self) noexcept nogil:
        """Fill in `moved`, `moved_from` and `moved_count`."""
        cdef int64_t i
        self.moved_count = 0
        for i in range(self.starts.shape[0]):
            if can_split(self.record(i)) and self.record(i).flag & PAIRED:
                self.load_first_piece(i)
                self.moved[self.moved_count] = i
                self.moved_from[self.moved_count] = self.mate.position
                # The entry is kept only if the piece loses an overhang.
                self.moved_count += self.clip(i, &self.mate)

    cdef void follow_mate(self, int64_t i, int64_t first_moved, Family* family) noexcept nogil:
        """Set the mate's position and CIGAR in the `family` of record `i` to those of the mate's first piece.

        `first_moved` is the first index in `moved` that can be of the record's template.
        """
        cdef const Record* record = family.record
        cdef const uint8_t* tag = find_tag(record, b"MC")
        cdef Alignment whole
        cdef int64_t j, other
        family.mate_position = record.mate_position
        family.mate = NULL
        if tag and tag[2] == b"Z" and parse_cigar(<const char*>tag + 3, &whole, &self.memory[WHOLE_ROW, 0]):
            if cut(&whole, &self.mate, 1, &self.memory[MATE_ROW, 0]):
                family.mate = &self.mate
        if (record.flag & (PAIRED | MATE_UNMAPPED)) != PAIRED or record.length == 0:
            return
        for j in range(first_moved, self.moved_count):
            other = self.moved[j]
            if self.templates[other] != self.templates[i]:
                break
            if self.moved_from[j] == record.mate_position and is_first(self.record(other)) != is_first(record):
                self.load_first_piece(other)
                self.clip(other, &self.mate)
                family.mate_position = self.mate.position
                family.mate = &self.mate
