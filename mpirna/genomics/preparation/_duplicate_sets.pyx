# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Choosing the keeper of each set of duplicates, and counting the optical ones.

A set is the rows with the same 5' ends, strands and library. Two clusters of a set are neighbours if they lie close
together on one tile, and a clump is all clusters that a chain of neighbours links. Clumps are kept as a union-find
forest, in which `parents` has each cluster's parent.
"""
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport qsort

from mpirna.genomics.preparation.read_end cimport NO_TILE, PAIR, PAIR_END, End

import numpy as np

cdef enum:
    # Neighbours are at most so many pixels apart along each axis.
    REACH = 100
    LARGEST_OPTICAL_SET = 300000


cdef inline int order(int64_t a, int64_t b) noexcept nogil:
    """Return -1, 0 or 1 as `a` is below, equal to or above `b`."""
    return (a > b) - (a < b)


cdef inline int compare_sets(const End* a, const End* b) noexcept nogil:
    """Compare two rows by their sets. Zero means that they are of the same set."""
    return order(a.low, b.low) or order(a.high, b.high) or order(a.strands, b.strands) or order(a.library, b.library)


cdef int by_set_then_score(const void* left, const void* right) noexcept nogil:
    """Compare two rows for qsort, so that each set lies together with its keeper first."""
    cdef const End* a = <const End*>left
    cdef const End* b = <const End*>right
    return (
        compare_sets(a, b)
        or order(a.kind, b.kind)
        or order(b.score, a.score)
        or order(a.tile, b.tile)
        or order(a.x, b.x)
        or order(a.y, b.y)
        or order(a.position, b.position)
        or order(a.template_number, b.template_number)
    )


cdef inline int64_t band_of(const End* end) noexcept nogil:
    """Return the cluster's band: a strip of its tile so low that only x can keep two clusters in it apart."""
    # The bias keeps a signed 16-bit y from being negative.
    return (end.y + (1 << 15)) // (REACH + 1)


cdef inline int compare_tiles(const End* a, const End* b) noexcept nogil:
    """Compare two rows by the first mate's strand, the read group and the tile, all of which neighbours share."""
    return order(a.first_is_reverse, b.first_is_reverse) or order(a.group, b.group) or order(a.tile, b.tile)


cdef inline int compare_bands(const End* a, const End* b) noexcept nogil:
    return compare_tiles(a, b) or order(band_of(a), band_of(b))


cdef int by_band_then_x(const void* left, const void* right) noexcept nogil:
    cdef const End* a = <const End*>left
    cdef const End* b = <const End*>right
    return compare_bands(a, b) or order(a.x, b.x)


cdef inline int64_t root_of(int64_t* parents, int64_t node) noexcept nogil:
    """Return the cluster that stands for the clump of `node`, and shorten the path to it."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef inline bint join(int64_t* parents, int64_t a, int64_t b) noexcept nogil:
    """Join the clumps of the clusters `a` and `b`, and tell whether they were two."""
    cdef int64_t root_a = root_of(parents, a)
    cdef int64_t root_b = root_of(parents, b)
    parents[root_b] = root_a
    return root_a != root_b


cdef int64_t join_bands(
    const End* ends, int64_t start, int64_t middle, int64_t stop, int64_t shift, int64_t* parents, int64_t* queue
) noexcept nogil:
    """Join each cluster of one band to the lowest of the next band's from x + shift to x + shift + REACH.

    The clusters in such a window are one clump already, so the lowest stands for them all.

    The one band is `ends` from `start` to `middle`, and the next goes on to `stop`. Both are sorted by x.
    `queue` is scratch memory, for those clusters in the window that may yet be its lowest, in order of y.
    Return how many times two clumps became one.
    """
    cdef int64_t joined = 0
    cdef int64_t head = 0
    cdef int64_t tail = 0
    cdef int64_t entering = middle
    cdef int64_t i
    for i in range(start, middle):
        while entering < stop and ends[entering].x <= ends[i].x + shift + REACH:
            while tail > head and ends[queue[tail - 1]].y >= ends[entering].y:
                tail -= 1
            queue[tail] = entering
            tail += 1
            entering += 1
        while head < tail and ends[queue[head]].x < ends[i].x + shift:
            head += 1
        if head < tail and ends[queue[head]].y - ends[i].y <= REACH:
            joined += join(parents, i, queue[head])
    return joined


cdef int64_t count_optical(End* ends, int64_t count, int64_t* parents, int64_t* queue) noexcept nogil:
    """Return the number of optical duplicates in the set of `count` pairs at `ends`: all but one of each clump.

    This reorders the set. `parents` and `queue` are scratch memory for `count` numbers each.
    """
    cdef int64_t joined = 0
    cdef int64_t previous = 0
    cdef int64_t start = 0
    cdef int64_t reversed_count = 0
    cdef int64_t stop, same_strand_count, i
    qsort(ends, count, sizeof(End), by_band_then_x)
    for i in range(count):
        parents[i] = i
        reversed_count += ends[i].first_is_reverse != 0
    # Each turn takes one band, from `start` to `stop`. The band before it starts at `previous`.
    while start < count:
        stop = start + 1
        while stop < count and compare_bands(&ends[start], &ends[stop]) == 0:
            stop += 1
        same_strand_count = reversed_count if ends[start].first_is_reverse else count - reversed_count
        if ends[start].tile != NO_TILE and same_strand_count <= LARGEST_OPTICAL_SET:
            for i in range(start + 1, stop):
                if ends[i].x - ends[i - 1].x <= REACH:
                    joined += join(parents, i - 1, i)
            if compare_tiles(&ends[previous], &ends[start]) == 0:
                joined += join_bands(ends, previous, start, stop, -REACH, parents, queue)
                joined += join_bands(ends, previous, start, stop, 0, parents, queue)
        previous = start
        start = stop
    return joined


def judge_sets(uint8_t[::1] rows, const int64_t[::1] hashes, int64_t[::1] optical):
    """Return the numbers of the duplicate templates, and add the optical ones to `optical`, by library.

    `hashes` has a hash of each row's set, in order. `rows` holds the `End` rows as bytes, and is reordered.
    """
    cdef int64_t total = hashes.shape[0]
    cdef int64_t start = 0
    cdef int64_t count = 0
    cdef int64_t stop, library, i
    duplicates = np.empty(total, np.int64)
    if total == 0:
        return duplicates
    cdef int64_t[::1] out = duplicates
    cdef int64_t[::1] parents = np.empty(total, np.int64)
    cdef int64_t[::1] queue = np.empty(total, np.int64)
    cdef End* ends = <End*>&rows[0]
    with nogil:
        # Several sets may share a hash, so the rows of each hash are sorted.
        for stop in range(1, total + 1):
            if stop == total or hashes[stop] != hashes[start]:
                if stop - start > 1:
                    qsort(ends + start, stop - start, sizeof(End), by_set_then_score)
                start = stop
        # The first row of each set is its keeper.
        start = 0
        for stop in range(1, total + 1):
            if stop == total or compare_sets(&ends[start], &ends[stop]):
                for i in range(start + 1, stop):
                    if ends[i].kind != PAIR_END:
                        out[count] = ends[i].template_number
                        count += 1
                if ends[start].kind == PAIR and stop - start > 1:
                    library = ends[start].library
                    optical[library] += count_optical(ends + start, stop - start, &parents[0], &queue[0])
                start = stop
    return duplicates[:count]
