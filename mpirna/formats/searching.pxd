# Searching sorted numbers.
from libc.stdint cimport int64_t


cdef inline int64_t count_below(const int64_t* values, int64_t count, int64_t value, int64_t step=1) noexcept nogil:
    """Return how many of `count` rising values are below `value`, which is the index of the first that is not.

    The values lie `step` numbers apart. The loop has no branch that depends on them, since none could be predicted.
    """
    cdef int64_t low = 0
    cdef int64_t half
    if not count:
        return 0
    while count > 1:
        half = count >> 1
        low += half * (values[(low + half - 1) * step] < value)
        count -= half
    return low + (values[low * step] < value)
