# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Telling the VCF records that GATK is sure to parse from the others."""
from libc.string cimport memcmp

from mpirna.formats.columns cimport find

cdef enum:
    CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, COLUMNS
    MAX_ALLELES = 16


cdef inline bint are_digits(const char* start, const char* stop) noexcept nogil:
    while start < stop and b"0" <= start[0] <= b"9":
        start += 1
    return start >= stop


cdef bint are_plain_alleles(const char* start, const char* ref_end, const char* stop) noexcept nogil:
    """REF and then ALT: all of A, C, G, T and N, and no two the same."""
    cdef const char* starts[MAX_ALLELES]
    cdef Py_ssize_t sizes[MAX_ALLELES]
    cdef const char* end = ref_end
    cdef int count = 0, other
    while start <= stop:
        if count == MAX_ALLELES or start == end:
            return False
        starts[count], sizes[count] = start, end - start
        for other in range(count):
            if sizes[other] == sizes[count] and memcmp(starts[other], start, sizes[count]) == 0:
                return False
        while start < end:
            if start[0] not in b"ACGTN":
                return False
            start += 1
        start, count = end + 1, count + 1
        end = find(start, stop, b",") if start <= stop else stop
    return True


cdef bint is_plain(const char* line, const char* stop, bint has_samples) noexcept nogil:
    cdef const char* starts[COLUMNS]
    cdef const char* ends[COLUMNS]
    cdef const char* at
    cdef int column
    for column in range(COLUMNS):
        if line >= stop or line[0] == b"\t":
            return False
        starts[column], ends[column] = line, find(line, stop, b"\t")
        line = ends[column] + 1
    at = starts[INFO]
    while at < ends[INFO]:
        if ends[INFO] - at >= 3 and memcmp(at, b"END", 3) == 0:
            return False
        at = find(at, ends[INFO], b";") + 1
    at = find(starts[QUAL], ends[QUAL], b".")
    return (
        (line < stop if has_samples else line > stop)
        and ends[POS] - starts[POS] < 10
        and are_digits(starts[POS], ends[POS])
        and are_plain_alleles(starts[REF], ends[REF], ends[ALT])
        and are_digits(starts[QUAL], at)
        and are_digits(at + 1, ends[QUAL])
        and starts[FILTER][0] != b"0"
        and find(starts[INFO], ends[INFO], b" ") == ends[INFO]
    )


def unusual_lines(bytes block, bint has_samples):
    """Where each line starts and ends that is neither a plain record nor of the header."""
    cdef const char* base = block
    cdef const char* block_end = base + len(block)
    cdef const char* line = base
    cdef const char* stop
    found = []
    with nogil:
        while line < block_end:
            stop = find(line, block_end, b"\n")
            if line[0] != b"#" and not is_plain(line, stop, has_samples):
                with gil:
                    found.append((line - base, stop - base))
            line = stop + 1
    return found
