# The store of known sites: two bits for each site of the genome.
from libc.stdint cimport int64_t, uint8_t

cdef enum:
    COVERED = 1
    # One variant covers both this site and the one before, so bases inserted between them are known too.
    JOINED = 2

cdef inline uint8_t marks_at(const uint8_t* bits, int64_t site) noexcept nogil:
    return bits[site >> 2] >> 2 * (site & 3) & 3

cdef inline void mark(uint8_t* bits, int64_t site, uint8_t marks) noexcept nogil:
    bits[site >> 2] |= marks << 2 * (site & 3)
