# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Choosing the keeper of each set of duplicates, and counting the optical ones."""
from libc.stdint cimport int64_t, uint8_t
from libc.stdlib cimport qsort

from mpirna.genomics.preparation.read_end cimport NO_TILE, PAIR, PAIR_END, End

import numpy as np

cdef enum:
    REACH = 100  # pixels, along each axis
    LARGEST_OPTICAL_SET = 300000


cdef inline int order(int64_t a, int64_t b) noexcept nogil:
    return (a > b) - (a < b)


cdef inline int compare_sets(const End* a, const End* b) noexcept nogil:
    return order(a.low, b.low) or order(a.high, b.high) or order(a.strands, b.strands) or order(a.library, b.library)


cdef int by_set_then_merit(const void* left, const void* right) noexcept nogil:
    cdef const End* a = <const End*>left
    cdef const End* b = <const End*>right
    return (
        compare_sets(a, b) or order(a.kind, b.kind) or order(b.score, a.score)
        or order(a.tile, b.tile) or order(a.x, b.x) or order(a.y, b.y)
        or order(a.position, b.position) or order(a.template_number, b.template_number)
    )


cdef inline int64_t band_of(const End* end) noexcept nogil:
    """Bands are strips of a tile so low that only x can keep two of their clusters apart."""
    return (end.y + (1 << 15)) // (REACH + 1)


cdef inline int compare_tiles(const End* a, const End* b) noexcept nogil:
    return order(a.first_is_reverse, b.first_is_reverse) or order(a.group, b.group) or order(a.tile, b.tile)


cdef inline int compare_bands(const End* a, const End* b) noexcept nogil:
    return compare_tiles(a, b) or order(band_of(a), band_of(b))


cdef int by_band_then_x(const void* left, const void* right) noexcept nogil:
    cdef const End* a = <const End*>left
    cdef const End* b = <const End*>right
    return compare_bands(a, b) or order(a.x, b.x)


cdef inline int64_t root_of(int64_t* parents, int64_t node) noexcept nogil:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


cdef inline bint join(int64_t* parents, int64_t a, int64_t b) noexcept nogil:
    """Whether two clumps became one."""
    a, b = root_of(parents, a), root_of(parents, b)
    parents[b] = a
    return a != b


cdef int64_t join_bands(
    const End* ends, int64_t start, int64_t middle, int64_t stop, int64_t shift, int64_t* parents, int64_t* queue
) noexcept nogil:
    """Join each cluster of one band to the lowest of the next band's from x + shift to x + shift + REACH.

    The clusters in such a window are one clump already, so the lowest stands for them all.
    """
    cdef int64_t joined = 0, head = 0, tail = 0, entering = middle, i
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
    """All but one pair of each clump of neighbouring clusters. This reorders the set."""
    cdef int64_t joined = 0, previous = 0, start = 0, stop, reversed_count = 0, peers, i
    qsort(ends, count, sizeof(End), by_band_then_x)
    for i in range(count):
        parents[i] = i
        reversed_count += ends[i].first_is_reverse != 0
    while start < count:
        stop = start + 1
        while stop < count and compare_bands(&ends[start], &ends[stop]) == 0:
            stop += 1
        peers = reversed_count if ends[start].first_is_reverse else count - reversed_count
        if ends[start].tile != NO_TILE and peers <= LARGEST_OPTICAL_SET:
            for i in range(start + 1, stop):
                if ends[i].x - ends[i - 1].x <= REACH:
                    joined += join(parents, i - 1, i)
            if compare_tiles(&ends[previous], &ends[start]) == 0:
                joined += join_bands(ends, previous, start, stop, -REACH, parents, queue)
                joined += join_bands(ends, previous, start, stop, 0, parents, queue)
        previous, start = start, stop
    return joined


def judge_sets(uint8_t[::1] rows, const int64_t[::1] hashes, int64_t[::1] optical):
    """The duplicate templates among rows that are sorted by their `hashes`. Adds to `optical`, by library."""
    cdef int64_t total = hashes.shape[0], start = 0, stop, count = 0, i
    duplicates = np.empty(total, np.int64)
    if total == 0:
        return duplicates
    cdef int64_t[::1] out = duplicates, parents = np.empty(total, np.int64), queue = np.empty(total, np.int64)
    cdef End* ends = <End*>&rows[0]
    with nogil:
        for stop in range(1, total + 1):
            if stop == total or hashes[stop] != hashes[start]:
                if stop - start > 1:
                    qsort(ends + start, stop - start, sizeof(End), by_set_then_merit)
                start = stop
        start = 0
        for stop in range(1, total + 1):
            if stop == total or compare_sets(&ends[start], &ends[stop]):
                for i in range(start + 1, stop):
                    if ends[i].kind != PAIR_END:
                        out[count] = ends[i].template_number
                        count += 1
                if ends[start].kind == PAIR and stop - start > 1:
                    i = ends[start].library
                    optical[i] += count_optical(ends + start, stop - start, &parents[0], &queue[0])
                start = stop
    return duplicates[:count]
