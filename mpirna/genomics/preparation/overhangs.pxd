# Clipping the ends of a piece that reach into an intron and do not match it.
from libc.stdint cimport int64_t, uint8_t

from mpirna.formats.bam_layout cimport base_at
from mpirna.genomics.preparation.alignment cimport Alignment, clip_before, clip_from, end_position, unclipped_bases

cdef enum:
    LONGEST_OVERHANG = 40

cdef struct Intron:
    int64_t start, stop
    # These are of the first record in a sorted file that has this intron.
    int64_t site, ordinal

# These are sites in rising order, with bins of 2**bin_bits sites of the genome in which a search can start.
cdef struct SortedSites:
    const int64_t* sites
    # This has how many of the sites lie before each bin, and then how many lie before the end of the last.
    const int64_t* before_bin
    int64_t last_bin, bin_bits

cdef struct IntronIndex:
    int64_t count
    # These are sorted, so they are in the order of `starts`.
    const Intron* introns
    SortedSites starts, stops
    # This has the index of the intron that each of `stops` belongs to.
    const int64_t* by_stop
    const uint8_t* genome

# This is the record that a piece is cut from. Its site and ordinal give its order in a sorted file.
cdef struct Read:
    const uint8_t* bases
    int64_t contig_start, site, ordinal

cdef inline int64_t first_above(const SortedSites* ordered, int64_t limit) noexcept nogil:
    """Return the index of the first site in `ordered` that is above `limit`, or their count if none is."""
    cdef const int64_t* values = ordered.sites
    cdef int64_t limit_bin = min(max(limit, 0) >> ordered.bin_bits, ordered.last_bin)
    cdef int64_t half
    cdef int64_t low = ordered.before_bin[limit_bin]
    cdef int64_t count = ordered.before_bin[limit_bin + 1] - low
    while count > 1:
        half = count >> 1
        low += half if values[low + half - 1] <= limit else 0
        count -= half
    return low + (count == 1 and values[low] <= limit)

cdef inline bint comes_before(const IntronIndex* index, const Read* read, int64_t a, int64_t b) noexcept nogil:
    """Tell whether a pass over a sorted file would try intron `a` on `read` before intron `b`.

    First come the introns that the pass has met by then, by position. Then come the late ones, as it meets them.
    `a` and `b` are indices into `index.introns`.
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
    """Tell whether an overhang of `span` bases differs enough from the genome to be clipped.

    The overhang starts at the index `base` in the read, and at `reference` in the genome. One that is longer than
    LONGEST_OVERHANG, or than half the piece's unclipped bases, is never clipped.
    """
    cdef int mismatches = 0
    cdef int i
    if span < 1 or span > LONGEST_OVERHANG or span > unclipped_bases(piece) // 2:
        return False
    for i in range(span):
        mismatches += base_at(read.bases, base + i) != reference[i]
    return mismatches > 1 or 2 * mismatches >= span

cdef inline int overhang(
    const IntronIndex* index, const Read* read, const Alignment* piece, int64_t start, int64_t stop,
    int64_t intron_index,
) noexcept nogil:
    """Return how many more bases one intron clips from `piece`: on the left if positive, on the right if negative.

    The piece is aligned from the site `start` up to the site `stop`.
    """
    cdef const Intron* intron = &index.introns[intron_index]
    cdef int64_t soft_start = start - piece.soft_left
    cdef int64_t soft_stop = stop + piece.soft_right
    cdef int64_t span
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
    """Give each intron its turn to clip `piece`, in the order of `comes_before`. Tell whether any of them clipped."""
    cdef int64_t last = -1
    cdef int64_t chosen, start, stop, left, right, intron_index
    cdef int chosen_bases = 0
    cdef int bases
    while True:
        start = read.contig_start + piece.position
        stop = read.contig_start + end_position(piece)
        # `left` goes through the introns that end near the piece's start, `right` those that start near its end.
        left = first_above(&index.stops, start)
        right = first_above(&index.starts, stop - LONGEST_OVERHANG - 1)
        # Choose the first intron that clips, of those whose turn is after that of the last one to clip.
        chosen = -1
        while True:
            if left < index.count and index.stops.sites[left] <= start + LONGEST_OVERHANG:
                intron_index = index.by_stop[left]
                left += 1
            elif right < index.count and index.starts.sites[right] < stop:
                intron_index = right
                right += 1
            else:
                break
            bases = overhang(index, read, piece, start, stop, intron_index)
            if (
                bases
                and (last < 0 or comes_before(index, read, last, intron_index))
                and (chosen < 0 or comes_before(index, read, intron_index, chosen))
            ):
                chosen = intron_index
                chosen_bases = bases
        if chosen < 0:
            return last >= 0
        if chosen_bases > 0:
            clip_before(piece, piece.soft_left + chosen_bases)
        else:
            clip_from(piece, piece.length - piece.soft_right + chosen_bases)
        last = chosen
