# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True, initializedcheck=False
"""Marking the sites of VCF records in a store, and reading them back as intervals."""
cimport cython
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcmp

from mpirna.formats.columns cimport find, parse_position
from mpirna.formats.sites.site_bits cimport COVERED, JOINED, mark, marks_at

import numpy as np

cdef enum:
    CHROM = 0
    POS = 1
    REF = 3
    INFO = 7
    COLUMNS = 8

cdef enum:
    MAX_FOREIGN_NAMES = 1000
    LOWER_CASE_BIT = 32


cdef inline int64_t last_position(const char* info, const char* stop, int64_t ref_end) noexcept nogil:
    """Return the last position that a record covers, given its INFO column from `info` to `stop`.

    That is INFO's END if it has one, or -1 if that is malformed. Otherwise it is `ref_end`, the last position of REF.
    """
    cdef const char* entry_end
    while info < stop:
        entry_end = find(info, stop, b";")
        if entry_end - info >= 4 and memcmp(info, b"END=", 4) == 0:
            if entry_end - info == 5 and info[4] == b".":
                break
            return parse_position(info + 4, entry_end)
        info = entry_end + 1
    return ref_end


@cython.final
cdef class SiteMarker:
    """Marks the records of one VCF, and counts how well they fit the genome.

    `lines` and `records` count all that were read. `foreign` counts the records on contigs that the genome lacks,
    the first of which are in `foreign_names`. `outside` counts those past their contig's end. `agreeing` and
    `disagreeing` count those whose REF starts with the genome's base, and with another.
    """

    cdef readonly int64_t lines, records, foreign, outside, agreeing, disagreeing
    cdef readonly list foreign_names
    cdef uint8_t[::1] bits
    cdef const uint8_t[::1] bases
    # This has each contig's first site and length, by its name.
    cdef dict spans
    # These describe the contig of the last record.
    cdef bytes contig
    cdef const char* contig_name
    cdef int64_t name_size, contig_start, contig_length

    def __init__(self, uint8_t[::1] bits, genome):
        """Prepare to mark sites of `genome` in the store `bits`."""
        self.bits = bits
        self.bases = genome.bases
        self.foreign_names = []
        self.name_size = -1
        spans = zip(genome.starts.tolist(), genome.lengths.tolist())
        self.spans = {name.encode(): span for name, span in zip(genome.names, spans)}

    def mark_lines(self, bytes block):
        """Mark the records in `block`, which is whole lines, and stop at a faulty one.

        Return what is wrong with the last line counted in `lines`, or None if nothing is.
        """
        cdef const char* line = block
        cdef const char* block_end = line + len(block)
        cdef const char* fault = NULL
        cdef const char* newline
        cdef const char* stop
        with nogil:
            while line < block_end and not fault:
                newline = find(line, block_end, b"\n")
                stop = newline
                while stop > line and (stop - 1)[0] in b"\r ":
                    stop -= 1
                self.lines += 1
                if stop > line and line[0] != b"#":
                    fault = self.mark_record(line, stop)
                line = newline + 1
        return fault.decode() if fault else None

    cdef int enter_contig(self, const char* name, int64_t size) except -1 with gil:
        """Look up the contig whose name is the `size` bytes at `name`. One that the genome lacks gets the length 0."""
        self.contig = name[:size]
        self.contig_name = self.contig
        self.name_size = size
        self.contig_start, self.contig_length = self.spans.get(self.contig, (0, 0))
        if not self.contig_length and len(self.foreign_names) < MAX_FOREIGN_NAMES:
            text = self.contig.decode(errors="replace")
            if text not in self.foreign_names:
                self.foreign_names.append(text)
        return 0

    cdef const char* mark_record(self, const char* line, const char* stop) except? NULL nogil:
        """Mark the sites of the record from `line` to `stop`. Return what is wrong with it, or NULL if nothing is."""
        cdef const char* starts[COLUMNS]
        cdef const char* stops[COLUMNS]
        cdef int64_t first, last, first_site, end_site, site
        cdef int column, ref_base
        for column in range(COLUMNS):
            if line > stop:
                return "it has fewer than 8 tab-separated columns"
            starts[column] = line
            stops[column] = find(line, stop, b"\t")
            line = stops[column] + 1
        first = parse_position(starts[POS], stops[POS])
        if first < 0:
            return "POS is not a position"
        ref_base = starts[REF][0] & ~LOWER_CASE_BIT
        if not b"A" <= ref_base <= b"Z":
            return "REF is not a sequence"
        last = last_position(starts[INFO], stops[INFO], first + (stops[REF] - starts[REF]) - 1)
        if last < 0:
            return "END is not a position"
        if stops[CHROM] - starts[CHROM] != self.name_size or memcmp(starts[CHROM], self.contig_name, self.name_size):
            self.enter_contig(starts[CHROM], stops[CHROM] - starts[CHROM])
        self.records += 1
        if not self.contig_length:
            self.foreign += 1
        elif first > self.contig_length:
            self.outside += 1
        else:
            # The position zero stands for a telomere, which has no base.
            if first:
                self.compare(ref_base, self.bases[self.contig_start + first - 1])
            first_site = self.contig_start + max(first - 1, 0)
            end_site = self.contig_start + min(max(first, last), self.contig_length)
            for site in range(first_site, end_site):
                mark(&self.bits[0], site, COVERED if site == first_site else COVERED | JOINED)
        return NULL

    cdef inline void compare(self, uint8_t allele, uint8_t base) noexcept nogil:
        """Count whether REF's first letter, `allele`, agrees with the genome's `base`, unless either is N."""
        if allele != b"N" and base != b"N":
            self.agreeing += allele == base
            self.disagreeing += allele != base


cdef int64_t scan(const uint8_t* bits, int64_t site, int64_t stop, int64_t size, int64_t* out) noexcept nogil:
    """Return how many intervals start from `site` up to `stop` in the store `bits`, which has `size` sites.

    Unless `out` is NULL, write each interval's start and end to it.
    """
    cdef int64_t count = 0
    cdef int64_t start
    while site < stop:
        if bits[site >> 2] == 0:
            # None of this byte's four sites is marked.
            site = (site | 3) + 1
            continue
        start = site
        site += 1
        if marks_at(bits, start):
            while site < size and marks_at(bits, site) & JOINED:
                site += 1
            if out:
                out[2 * count] = start
                out[2 * count + 1] = site
            count += 1
    return count


def list_intervals(const uint8_t[::1] bits, int64_t start, int64_t stop):
    """Return a row of (start, end) for each interval in the store `bits` that overlaps the sites `start` to `stop`."""
    cdef int64_t size = 4 * bits.shape[0]
    cdef int64_t count
    start = max(start, 0)
    stop = min(stop, size)
    with nogil:
        while 0 < start < stop and marks_at(&bits[0], start) & JOINED:
            start -= 1
        count = scan(&bits[0], start, stop, size, NULL)
    intervals = np.empty((count, 2), np.int64)
    cdef int64_t[:, ::1] out = intervals
    with nogil:
        scan(&bits[0], start, stop, size, &out[0, 0])
    return intervals
