# The store of known sites: two bits for each site of the genome.
#
# Site s is in byte s // 4. The byte's first site has bits 0 and 1, its second has bits 2 and 3, and so on.
# Of a site's two bits, the lower is COVERED and the higher is JOINED.
from libc.stdint cimport int64_t, uint8_t

cdef enum:
    # A known variant covers this site.
    COVERED = 1
    # One variant covers both this site and the one before, so bases inserted between them are known too.
    JOINED = 2

cdef inline uint8_t marks_at(const uint8_t* bits, int64_t site) noexcept nogil:
    """Return the two bits of `site` in the store `bits`."""
    return (bits[site >> 2] >> (2 * (site & 3))) & 3

cdef inline void mark(uint8_t* bits, int64_t site, uint8_t marks) noexcept nogil:
    """Add `marks` to the two bits of `site` in the store `bits`."""
    bits[site >> 2] |= marks << (2 * (site & 3))
