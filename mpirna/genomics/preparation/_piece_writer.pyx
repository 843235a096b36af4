# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Writing the pieces of a split read as BAM records."""
cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t
from libc.string cimport memcmp, memcpy, strlen

from mpirna.formats.bam_layout cimport (
    REVERSE, SUPPLEMENTARY, Record, after_tag, bases_of, cigar_of, end_of, tags_of,
)
from mpirna.genomics.preparation.alignment cimport MAX_ELEMENTS, Alignment, end_position, unload

import numpy as np


cdef inline bint is_named(const uint8_t* tag, const char* name) noexcept nogil:
    return memcmp(tag, name, 2) == 0


cdef inline uint8_t mapq_of(const Record* record) noexcept nogil:
    """STAR's 255 for a unique alignment means "unknown" to GATK."""
    return 60 if record.mapq == 255 else record.mapq


cdef inline uint16_t bin_of(int64_t start, int64_t stop) noexcept nogil:
    """The smallest bin of the BAI scheme that holds the interval."""
    cdef int shift
    for shift in range(14, 29, 3):
        if start >> shift == max(start, stop - 1) >> shift:
            return <uint16_t>(((1 << (29 - shift)) - 1) // 7 + (start >> shift))
    return 0


@cython.final
cdef class PieceWriter:
    def __init__(self, contig_names, int64_t capacity):
        encoded = [name.encode() for name in contig_names]
        self.joined_names = b"".join(encoded)
        self.names = self.joined_names
        self.name_starts = np.cumsum([0, *map(len, encoded)])
        self.elements = np.empty(MAX_ELEMENTS + 4, np.uint32)
        self.out = self.array = np.empty(capacity, np.uint8)

    def written(self):
        return self.array[:self.size]

    cdef int write(self, const Family* family) except -1 nogil:
        """Returns the number of records written."""
        cdef int count = max(family.count, 1), number
        for number in range(count):
            self.write_piece(family, number)
        return count

    cdef int write_piece(self, const Family* family, int number) except -1 nogil:
        cdef const Record* record = family.record
        cdef const Alignment* piece = &family.pieces[number]
        cdef Record head = record[0]
        cdef int64_t start = self.size
        self.put(record, sizeof(Record) + record.name_length)
        if family.count:
            head.position, head.bin = piece.position, bin_of(piece.position, end_position(piece))
            head.cigar_length = unload(piece, &self.elements[0])
            self.put(&self.elements[0], 4 * head.cigar_length)
        else:
            self.put(cigar_of(record), 4 * record.cigar_length)
        self.put(bases_of(record), tags_of(record) - bases_of(record))
        self.put_tags(family, number)
        head.size, head.mapq, head.mate_position = self.size - start - 4, mapq_of(record), family.mate_position
        if number:
            head.flag |= SUPPLEMENTARY
        memcpy(&self.out[start], &head, sizeof(Record))
        return 0

    cdef int put_tags(self, const Family* family, int number) except -1 nogil:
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
            self.put_relatives(family, number, old_relatives)
        return 0

    cdef int put_relatives(self, const Family* family, int number, const uint8_t* old_tag) except -1 nogil:
        """The SA tag: a primary piece first, then what the record listed before, then the other pieces."""
        cdef bint primary_leads = number > 0 and not family.record.flag & SUPPLEMENTARY
        cdef int64_t old_size = strlen(<const char*>old_tag + 3) if old_tag else 0
        cdef int other
        self.put(b"SAZ", 3)
        if primary_leads:
            self.put_relative(family.record, &family.pieces[0])
        if old_size:
            self.put(old_tag + 3, old_size)
            self.put(b";", old_tag[2 + old_size] != b";")
        for other in range(primary_leads, family.count):
            if other != number:
                self.put_relative(family.record, &family.pieces[other])
        return self.put(b"\0", 1)

    cdef int put_relative(self, const Record* record, const Alignment* piece) except -1 nogil:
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
        cdef int i
        for i in range(unload(alignment, &self.elements[0])):
            self.put_number(self.elements[i] >> 4, (<const char*>b"MIDNSHP=X")[self.elements[i] & 15])
        return 0

    cdef int put_number(self, int64_t number, char suffix) except -1 nogil:
        cdef char text[24]
        cdef int start = 23
        text[start] = suffix
        while number or start == 23:
            start -= 1
            text[start] = 48 + number % 10
            number //= 10
        return self.put(text + start, 24 - start)

    cdef int put(self, const void* source, int64_t size) except -1 nogil:
        if self.size + size >= self.out.shape[0]:
            self.grow(2 * (self.size + size) + 1)
        memcpy(&self.out[self.size], source, size)
        self.size += size
        return 0

    cdef int grow(self, int64_t capacity) except -1 with gil:
        """Apart, since a function with a Python variable takes the GIL whenever it returns."""
        larger = np.empty(capacity, np.uint8)
        larger[:self.size] = self.array[:self.size]
        self.out = self.array = larger
        return 0
