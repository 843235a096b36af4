# Clipping the ends of a piece that reach into an intron and do not match it.
from libc.stdint cimport int64_t, uint8_t

from mpirna.formats.bam_layout cimport base_at
from mpirna.genomics.preparation.alignment cimport Alignment, clip_before, clip_from, end_position, unclipped_bases

cdef enum:
    LONGEST_OVERHANG = 40

cdef struct Intron:
    int64_t start, stop
    int64_t site, ordinal  # of the first record in a sorted file that has this intron

cdef struct SortedSites:
    const int64_t* sites
    const int64_t* before_bin  # how many lie before each bin, and before the end of the last
    int64_t last_bin, bin_bits

cdef struct IntronIndex:
    int64_t count
    const Intron* introns  # sorted
    SortedSites starts, stops
    const int64_t* by_stop  # the intron that each of `stops` belongs to
    const uint8_t* genome

cdef struct Read:
    const uint8_t* bases
    int64_t contig_start, site, ordinal

cdef inline int64_t first_above(const SortedSites* ordered, int64_t limit) noexcept nogil:
    cdef const int64_t* values = ordered.sites
    cdef int64_t own_bin = min(max(limit, 0) >> ordered.bin_bits, ordered.last_bin), half
    cdef int64_t low = ordered.before_bin[own_bin], count = ordered.before_bin[own_bin + 1] - low
    while count > 1:
        half = count >> 1
        low += half if values[low + half - 1] <= limit else 0
        count -= half
    return low + (count == 1 and values[low] <= limit)

cdef inline bint comes_before(const IntronIndex* index, const Read* read, int64_t a, int64_t b) noexcept nogil:
    """The order in which a pass over a sorted file tries introns on a read.

    First come those that it has met by then, by position; then the others, as it meets them.
    """
    cdef const Intron* x = &index.introns[a]
    cdef const Intron* y = &index.introns[b]
    cdef bint x_is_late = x.site > read.site or (x.site == read.site and x.ordinal > read.ordinal)
    cdef bint y_is_late = y.site > read.site or (y.site == read.site and y.ordinal > read.ordinal)
    if x_is_late != y_is_late:
        return y_is_late
    if x_is_late and x.site != y.site:
        return x.site < y.site
    if x_is_late and x.ordinal != y.ordinal:
        return x.ordinal < y.ordinal
    return a < b

cdef inline bint is_misaligned(
    const Alignment* piece, const Read* read, int64_t base, const uint8_t* reference, int64_t span
) noexcept nogil:
    cdef int mismatches = 0, i
    if span < 1 or span > LONGEST_OVERHANG or span > unclipped_bases(piece) // 2:
        return False
    for i in range(span):
        mismatches += base_at(read.bases, base + i) != reference[i]
    return mismatches > 1 or 2 * mismatches >= span

cdef inline int overhang(
    const IntronIndex* index, const Read* read, const Alignment* piece, int64_t start, int64_t stop, int64_t number
) noexcept nogil:
    """How many more bases the intron clips: on the left if positive, on the right if negative."""
    cdef const Intron* intron = &index.introns[number]
    cdef int64_t soft_start = start - piece.soft_left, soft_stop = stop + piece.soft_right, span
    if intron.start < soft_start < intron.stop < soft_stop:
        span = intron.stop - start
        if is_misaligned(piece, read, piece.soft_left, index.genome + start, span):
            return span
    elif soft_start < intron.start < soft_stop < intron.stop:
        span = stop - intron.start
        if is_misaligned(piece, read, piece.length - piece.soft_right - span, index.genome + intron.start, span):
            return -span
    return 0

cdef inline bint clip_overhangs(const IntronIndex* index, const Read* read, Alignment* piece) noexcept nogil:
    """Give each intron its turn. Returns whether any of them clipped."""
    cdef int64_t last = -1, chosen, start, stop, left, right, number
    cdef int bases, chosen_bases = 0
    while True:
        start, stop = read.contig_start + piece.position, read.contig_start + end_position(piece)
        left = first_above(&index.stops, start)
        right = first_above(&index.starts, stop - LONGEST_OVERHANG - 1)
        chosen = -1
        while True:
            if left < index.count and index.stops.sites[left] <= start + LONGEST_OVERHANG:
                number = index.by_stop[left]
                left += 1
            elif right < index.count and index.starts.sites[right] < stop:
                number = right
                right += 1
            else:
                break
            bases = overhang(index, read, piece, start, stop, number)
            if (
                bases
                and (last < 0 or comes_before(index, read, last, number))
                and (chosen < 0 or comes_before(index, read, number, chosen))
            ):
                chosen, chosen_bases = number, bases
        if chosen < 0:
            return last >= 0
        if chosen_bases > 0:
            clip_before(piece, piece.soft_left + chosen_bases)
        else:
            clip_from(piece, piece.length - piece.soft_right + chosen_bases)
        last = chosen
