# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Writing the pieces of a split read as BAM records."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcmp, memcpy, strlen

from mpirna.formats.bam_layout cimport (
    REVERSE, SIZE_FIELD_BYTES, SUPPLEMENTARY, Record, after_tag, bases_of, cigar_of, end_of, length_of, operation_of,
    tags_of,
)
from mpirna.genomics.preparation.alignment cimport MAX_ELEMENTS, Alignment, end_position, unload

import numpy as np

cdef enum:
    STAR_UNIQUE_MAPQ = 255
    GATK_UNIQUE_MAPQ = 60
    # This is enough for the digits of a 64-bit number and one more letter.
    NUMBER_BYTES = 24


cdef inline bint is_named(const uint8_t* tag, const char* name) noexcept nogil:
    return memcmp(tag, name, 2) == 0


cdef inline uint8_t mapq_of(const Record* record) noexcept nogil:
    """Return the mapping quality to write. STAR's 255 for a unique alignment means "unknown" to GATK."""
    return GATK_UNIQUE_MAPQ if record.mapq == STAR_UNIQUE_MAPQ else record.mapq


cdef inline uint16_t bin_of(int64_t start, int64_t stop) noexcept nogil:
    """Return the smallest bin of the BAI scheme that holds the interval from `start` to `stop`."""
    cdef int shift
    cdef int64_t first_bin_of_level
    # The bins of one level span 2**shift bases. Each level has eight times as many bins as the one above it.
    for shift in range(14, 29, 3):
        if (start >> shift) == (max(start, stop - 1) >> shift):
            first_bin_of_level = ((1 << (29 - shift)) - 1) // 7
            return <uint16_t>(first_bin_of_level + (start >> shift))
    return 0


@cython.final
cdef class PieceWriter:
    """A growing buffer of BAM records. Its C methods return -1 only with an exception."""

    def __init__(self, contig_names, int64_t capacity):
        """Start with room for `capacity` bytes. `contig_names` has the genome's names, for the SA tags."""
        encoded = [name.encode() for name in contig_names]
        self.joined_names = b"".join(encoded)
        self.names = self.joined_names
        self.name_starts = np.cumsum([0, *map(len, encoded)])
        # A CIGAR has up to four clips besides its core.
        self.elements = np.empty(MAX_ELEMENTS + 4, np.uint32)
        self.array = np.empty(capacity, np.uint8)
        self.out = self.array

    def written(self):
        """Return the bytes of all records written so far."""
        return self.array[:self.size]

    cdef int write(self, const Family* family) except -1 nogil:
        """Write the records of one family, and return how many they are."""
        cdef int count = max(family.count, 1)
        cdef int piece_index
        for piece_index in range(count):
            self.write_piece(family, piece_index)
        return count

    cdef int write_piece(self, const Family* family, int piece_index) except -1 nogil:
        """Write the record of one piece. All pieces but the first are supplementary."""
        cdef const Record* record = family.record
        cdef const Alignment* piece = &family.pieces[piece_index]
        cdef Record head = record[0]
        cdef int64_t start = self.size
        self.put(record, sizeof(Record) + record.name_length)
        if family.count:
            head.position = piece.position
            head.bin = bin_of(piece.position, end_position(piece))
            head.cigar_length = unload(piece, &self.elements[0])
            self.put(&self.elements[0], 4 * head.cigar_length)
        else:
            self.put(cigar_of(record), 4 * record.cigar_length)
        self.put(bases_of(record), tags_of(record) - bases_of(record))
        self.put_tags(family, piece_index)
        head.size = self.size - start - SIZE_FIELD_BYTES
        head.mapq = mapq_of(record)
        head.mate_position = family.mate_position
        if piece_index:
            head.flag |= SUPPLEMENTARY
        memcpy(&self.out[start], &head, sizeof(Record))
        return 0

    cdef int put_tags(self, const Family* family, int piece_index) except -1 nogil:
        """Write one piece's tags: those of its record without NM, MD and NH, and with MC and SA brought up to date."""
        cdef const uint8_t* tag = tags_of(family.record)
        cdef const uint8_t* end = end_of(family.record)
        cdef const uint8_t* old_relatives = NULL
        cdef const uint8_t* following
        while tag < end:
            following = after_tag(tag, end)
            if family.mate and is_named(tag, b"MC"):
                self.put(b"MCZ", 3)
                self.put_cigar_text(family.mate)
                self.put(b"\0", 1)
            elif family.count > 1 and is_named(tag, b"SA"):
                old_relatives = tag if tag[2] == b"Z" else NULL
            elif not (is_named(tag, b"NM") or is_named(tag, b"MD") or is_named(tag, b"NH")):
                self.put(tag, following - tag)
            tag = following
        if family.count > 1:
            self.put_relatives(family, piece_index, old_relatives)
        return 0

    cdef int put_relatives(self, const Family* family, int piece_index, const uint8_t* old_tag) except -1 nogil:
        """Write one piece's SA tag. `old_tag` is the record's SA tag, or NULL if it had none.

        The tag lists a primary piece first, then what the record listed before, then the other pieces.
        """
        cdef bint primary_leads = piece_index > 0 and not family.record.flag & SUPPLEMENTARY
        cdef int64_t old_size = strlen(<const char*>old_tag + 3) if old_tag else 0
        cdef int other
        self.put(b"SAZ", 3)
        if primary_leads:
            self.put_relative(family.record, &family.pieces[0])
        if old_size:
            self.put(old_tag + 3, old_size)
            if old_tag[2 + old_size] != b";":
                self.put(b";", 1)
        # The first piece is skipped if it has been written already.
        for other in range(primary_leads, family.count):
            if other != piece_index:
                self.put_relative(family.record, &family.pieces[other])
        return self.put(b"\0", 1)

    cdef int put_relative(self, const Record* record, const Alignment* piece) except -1 nogil:
        """Write the SA entry for one piece of `record`: contig, position, strand, CIGAR, MAPQ and no edit distance."""
        cdef int64_t name_start = self.name_starts[record.contig]
        self.put(self.names + name_start, self.name_starts[record.contig + 1] - name_start)
        self.put(b",", 1)
        self.put_number(piece.position + 1, b",")
        self.put(<const char*>b"-," if record.flag & REVERSE else <const char*>b"+,", 2)
        self.put_cigar_text(piece)
        self.put(b",", 1)
        self.put_number(mapq_of(record), b",")
        return self.put(b"*;", 2)

    cdef int put_cigar_text(self, const Alignment* alignment) except -1 nogil:
        """Write the alignment's CIGAR as SAM text."""
        cdef int count = unload(alignment, &self.elements[0])
        cdef int i
        cdef uint32_t element
        for i in range(count):
            element = self.elements[i]
            self.put_number(length_of(element), (<const char*>b"MIDNSHP=X")[operation_of(element)])
        return 0

    cdef int put_number(self, int64_t number, char suffix) except -1 nogil:
        """Write `number`, which must not be negative, in decimal, and then the letter `suffix`."""
        cdef char text[NUMBER_BYTES]
        cdef int start = NUMBER_BYTES - 1
        text[start] = suffix
        # The digits are written from the last to the first. Zero gets one digit too.
        while number or start == NUMBER_BYTES - 1:
            start -= 1
            text[start] = <char>b"0" + number % 10
            number //= 10
        return self.put(text + start, NUMBER_BYTES - start)

    cdef int put(self, const void* source, int64_t size) except -1 nogil:
        """Append `size` bytes of `source` to the buffer."""
        if self.size + size >= self.out.shape[0]:
            self.grow(2 * (self.size + size) + 1)
        memcpy(&self.out[self.size], source, size)
        self.size += size
        return 0

    cdef int grow(self, int64_t capacity) except -1 with gil:
        """Move the records into a buffer of `capacity` bytes.

        This is apart from `put`, since a function with a Python variable takes the GIL whenever it returns.
        """
        larger = np.empty(capacity, np.uint8)
        larger[:self.size] = self.array[:self.size]
        self.out = larger
        self.array = larger
        return 0
