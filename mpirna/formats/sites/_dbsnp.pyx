# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Telling the VCF records that GATK is sure to parse from the others."""
from libc.string cimport memcmp

from mpirna.formats.columns cimport find

cdef enum:
    CHROM, POS, ID, REF, ALT, QUAL, FILTER, INFO, COLUMNS
    MAX_ALLELES = 16


cdef inline bint are_digits(const char* start, const char* stop) noexcept nogil:
    """Tell whether the text from `start` to `stop` has nothing but digits. Empty text passes."""
    while start < stop and b"0" <= start[0] <= b"9":
        start += 1
    return start >= stop


cdef bint are_plain_alleles(const char* start, const char* ref_end, const char* stop) noexcept nogil:
    """Tell whether all alleles are made of A, C, G, T and N, and no two are the same.

    REF lies from `start` to `ref_end`. ALT follows it after a tab, and ends at `stop`.
    """
    cdef const char* starts[MAX_ALLELES]
    cdef Py_ssize_t sizes[MAX_ALLELES]
    cdef const char* end = ref_end
    cdef int count = 0
    cdef int other
    while start <= stop:
        if count == MAX_ALLELES or start == end:
            return False
        starts[count] = start
        sizes[count] = end - start
        for other in range(count):
            if sizes[other] == sizes[count] and memcmp(starts[other], start, sizes[count]) == 0:
                return False
        while start < end:
            if start[0] not in b"ACGTN":
                return False
            start += 1
        start = end + 1
        count += 1
        end = find(start, stop, b",") if start <= stop else stop
    return True


cdef bint is_plain(const char* line, const char* stop, bint has_samples) noexcept nogil:
    """Tell whether GATK is sure to parse the record from `line` to `stop`.

    `has_samples` says whether more columns must follow INFO, or none may.
    """
    cdef const char* starts[COLUMNS]
    cdef const char* ends[COLUMNS]
    cdef const char* entry
    cdef const char* decimal_point
    cdef int column
    for column in range(COLUMNS):
        if line >= stop or line[0] == b"\t":
            return False
        starts[column] = line
        ends[column] = find(line, stop, b"\t")
        line = ends[column] + 1
    entry = starts[INFO]
    while entry < ends[INFO]:
        if ends[INFO] - entry >= 3 and memcmp(entry, b"END", 3) == 0:
            return False
        entry = find(entry, ends[INFO], b";") + 1
    decimal_point = find(starts[QUAL], ends[QUAL], b".")
    return (
        (line < stop if has_samples else line > stop)
        and ends[POS] - starts[POS] < 10
        and are_digits(starts[POS], ends[POS])
        and are_plain_alleles(starts[REF], ends[REF], ends[ALT])
        and are_digits(starts[QUAL], decimal_point)
        and are_digits(decimal_point + 1, ends[QUAL])
        and starts[FILTER][0] != b"0"
        and find(starts[INFO], ends[INFO], b" ") == ends[INFO]
    )


def unusual_lines(bytes block, bint has_samples):
    """Return the start and end in `block` of each line that is neither a plain record nor of the header.

    `has_samples` says whether the file has columns after INFO.
    """
    cdef const char* block_start = block
    cdef const char* block_end = block_start + len(block)
    cdef const char* line = block_start
    cdef const char* stop
    found = []
    with nogil:
        while line < block_end:
            stop = find(line, block_end, b"\n")
            if line[0] != b"#" and not is_plain(line, stop, has_samples):
                with gil:
                    found.append((line - block_start, stop - block_start))
            line = stop + 1
    return found
