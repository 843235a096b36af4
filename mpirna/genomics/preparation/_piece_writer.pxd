cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t

from mpirna.formats.bam_layout cimport Record
from mpirna.genomics.preparation.alignment cimport Alignment

cdef struct Family:
    # What one record turns into.
    const Record* record
    const Alignment* pieces
    int count  # zero if the record keeps its alignment
    int64_t mate_position
    const Alignment* mate  # what the MC tag becomes, or NULL to keep it

@cython.final
cdef class PieceWriter:
    cdef object array
    cdef uint8_t[::1] out
    cdef int64_t size
    cdef bytes joined_names
    cdef const char* names
    cdef int64_t[::1] name_starts
    cdef uint32_t[::1] elements

    cdef int write(self, const Family* family) except -1 nogil
    cdef int write_piece(self, const Family* family, int number) except -1 nogil
    cdef int put_tags(self, const Family* family, int number) except -1 nogil
    cdef int put_relatives(self, const Family* family, int number, const uint8_t* old_tag) except -1 nogil
    cdef int put_relative(self, const Record* record, const Alignment* piece) except -1 nogil
    cdef int put_cigar_text(self, const Alignment* alignment) except -1 nogil
    cdef int put_number(self, int64_t number, char suffix) except -1 nogil
    cdef int put(self, const void* source, int64_t size) except -1 nogil
    cdef int grow(self, int64_t capacity) except -1 with gil
