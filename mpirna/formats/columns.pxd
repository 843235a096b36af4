# Cutting a line of text into columns.
from libc.stdint cimport int64_t
from libc.string cimport memchr


cdef inline const char* find(const char* start, const char* stop, char wanted) noexcept nogil:
    """Return the first `wanted` letter from `start` up to `stop`, or `stop` if there is none."""
    cdef const char* found = <const char*>memchr(start, wanted, stop - start)
    return found if found else stop


cdef inline int64_t parse_position(const char* start, const char* stop) noexcept nogil:
    """Return the number that the text from `start` to `stop` spells, or -1 unless it is 1 to 18 digits."""
    cdef int64_t value = 0
    if not 0 < stop - start <= 18:
        return -1
    while start < stop:
        if not b"0" <= start[0] <= b"9":
            return -1
        value = 10 * value + start[0] - <char>b"0"
        start += 1
    return value
