cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport Record
from mpirna.genomics.preparation.alignment cimport Alignment

# A family is what one record turns into: a record for each of its pieces.
cdef struct Family:
    const Record* record
    const Alignment* pieces
    # This is the number of pieces, or zero if the record keeps its alignment.
    int count
    int64_t mate_position
    # This is what the MC tag becomes, or NULL to keep the tag.
    const Alignment* mate

@cython.final
cdef class PieceWriter:
    # The records fill the first `size` bytes of `array`, of which `out` is a view.
    cdef object array
    cdef uint8_t[::1] out
    cdef int64_t size
    # `names` points into the contigs' joined names, and `name_starts` has the offset of each.
    cdef bytes joined_names
    cdef const char* names
    cdef int64_t[::1] name_starts
    # This is scratch memory for one CIGAR.
    cdef uint32_t[::1] elements

    cdef int write(self, const Family* family) except -1 nogil
    cdef int write_piece(self, const Family* family, int piece_index) except -1 nogil
    cdef int put_tags(self, const Family* family, int piece_index) except -1 nogil
    cdef int put_relatives(self, const Family* family, int piece_index, const uint8_t* old_tag) except -1 nogil
    cdef int put_relative(self, const Record* record, const Alignment* piece) except -1 nogil
    cdef int put_cigar_text(self, const Alignment* alignment) except -1 nogil
    cdef int put_number(self, int64_t number, char suffix) except -1 nogil
    cdef int put(self, const void* source, int64_t size) except -1 nogil
    cdef int grow(self, int64_t capacity) except -1 with gil
