# Cutting a line of text into columns.
from libc.stdint cimport int64_t
from libc.string cimport memchr


cdef inline const char* find(const char* start, const char* stop, char wanted) noexcept nogil:
    cdef const char* found = <const char*>memchr(start, wanted, stop - start)
    return found if found else stop


cdef inline int64_t parse_position(const char* start, const char* stop) noexcept nogil:
    """Or -1."""
    cdef int64_t value = 0
    if not 0 < stop - start <= 18:
        return -1
    while start < stop:
        if not b"0" <= start[0] <= b"9":
            return -1
        value = 10 * value + start[0] - 48
        start += 1
    return value
