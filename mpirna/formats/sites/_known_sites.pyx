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


cdef inline int64_t last_position(const char* info, const char* stop, int64_t by_allele) noexcept nogil:
    """INFO's END if it has one, and -1 if that is malformed."""
    cdef const char* entry_end
    while info < stop:
        entry_end = find(info, stop, b";")
        if entry_end - info >= 4 and memcmp(info, b"END=", 4) == 0:
            if entry_end - info == 5 and info[4] == b".":
                break
            return parse_position(info + 4, entry_end)
        info = entry_end + 1
    return by_allele


@cython.final
cdef class SiteMarker:
    """Marks the records of one VCF, and counts how well they fit the genome."""

    cdef readonly int64_t lines, records, foreign, outside, agreeing, disagreeing
    cdef readonly list foreign_names
    cdef uint8_t[::1] bits
    cdef const uint8_t[::1] bases
    cdef dict spans
    cdef bytes contig
    cdef const char* contig_name
    cdef int64_t name_size, contig_start, contig_length

    def __init__(self, uint8_t[::1] bits, genome):
        self.bits, self.bases, self.foreign_names, self.name_size = bits, genome.bases, [], -1
        spans = zip(genome.starts.tolist(), genome.lengths.tolist())
        self.spans = {name.encode(): span for name, span in zip(genome.names, spans)}

    def mark_lines(self, bytes block):
        """Takes whole lines. Returns what is wrong with the last one counted in `lines`, or None."""
        cdef const char* line = block
        cdef const char* block_end = line + len(block)
        cdef const char* fault = NULL
        cdef const char* newline
        cdef const char* stop
        with nogil:
            while line < block_end and not fault:
                stop = newline = find(line, block_end, b"\n")
                while stop > line and (stop - 1)[0] in b"\r ":
                    stop -= 1
                self.lines += 1
                if stop > line and line[0] != b"#":
                    fault = self.mark_record(line, stop)
                line = newline + 1
        return fault.decode() if fault else None

    cdef int enter_contig(self, const char* name, int64_t size) except -1 with gil:
        self.contig = name[:size]
        self.contig_name, self.name_size = self.contig, size
        self.contig_start, self.contig_length = self.spans.get(self.contig, (0, 0))
        if not self.contig_length and len(self.foreign_names) < 1000:
            if (text := self.contig.decode(errors="replace")) not in self.foreign_names:
                self.foreign_names.append(text)
        return 0

    cdef const char* mark_record(self, const char* line, const char* stop) except? NULL nogil:
        cdef const char* starts[COLUMNS]
        cdef const char* stops[COLUMNS]
        cdef int64_t first, last, site
        cdef int column
        for column in range(COLUMNS):
            if line > stop:
                return "it has fewer than 8 tab-separated columns"
            starts[column], stops[column] = line, find(line, stop, b"\t")
            line = stops[column] + 1
        first = parse_position(starts[POS], stops[POS])
        if first < 0:
            return "POS is not a position"
        if not b"A" <= starts[REF][0] & ~32 <= b"Z":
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
            if first:  # zero stands for a telomere
                self.compare(starts[REF][0] & ~32, self.bases[self.contig_start + first - 1])
            last = self.contig_start + min(max(first, last), self.contig_length)
            first = self.contig_start + max(first - 1, 0)
            for site in range(first, last):
                mark(&self.bits[0], site, COVERED if site == first else COVERED | JOINED)
        return NULL

    cdef inline void compare(self, uint8_t allele, uint8_t base) noexcept nogil:
        if allele != b"N" and base != b"N":
            self.agreeing += allele == base
            self.disagreeing += allele != base


cdef int64_t scan(const uint8_t* bits, int64_t site, int64_t stop, int64_t size, int64_t* out) noexcept nogil:
    """Count the intervals that start in the range, and write them if there is an `out`."""
    cdef int64_t count = 0, start
    while site < stop:
        if bits[site >> 2] == 0:
            site = (site | 3) + 1
            continue
        start, site = site, site + 1
        if marks_at(bits, start):
            while site < size and marks_at(bits, site) & JOINED:
                site += 1
            if out:
                out[2 * count], out[2 * count + 1] = start, site
            count += 1
    return count


def list_intervals(const uint8_t[::1] bits, int64_t start, int64_t stop):
    cdef int64_t size = 4 * bits.shape[0], count
    start, stop = max(start, 0), min(stop, size)
    with nogil:
        while 0 < start < stop and marks_at(&bits[0], start) & JOINED:
            start -= 1
        count = scan(&bits[0], start, stop, size, NULL)
    intervals = np.empty((count, 2), np.int64)
    cdef int64_t[:, ::1] out = intervals
    with nogil:
        scan(&bits[0], start, stop, size, &out[0, 0])
    return intervals
