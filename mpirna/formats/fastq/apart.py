"""A sample's lanes, read by several ranks at once.

A lane's first read has its place in the sample only once the lanes before it are counted. Until then each lane has a
range of numbers to itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mpirna.formats.fastq import Chunk, Lane, read_chunks
from mpirna.formats.records import ORDINAL_BITS, Records


class LanesApart:
    def __init__(self, lanes: Sequence[Lane], are_counted: bool = True) -> None:
        """If their counts will not be known, one rank reads them in turn."""
        own = [replace(lane, group=group) for group, lane in enumerate(lanes)]
        self._streams = [[lane] for lane in own] if are_counted else [own]
        self.most_readers = len(self._streams)
        self.counts = np.zeros(self.most_readers, np.int64)
        """The reads that this rank has seen in each."""
        self._bits = 63 - ORDINAL_BITS - (self.most_readers - 1).bit_length()

    def chunks(self, reader: int, readers: int, chunk_reads: int) -> Iterator[Chunk]:
        own = range(reader, self.most_readers, readers)
        for done, number in enumerate(own):
            for chunk in read_chunks(self._streams[number], chunk_reads):
                self.counts[number] = chunk.first_template + chunk.count
                first, progress = number << self._bits | chunk.first_template, (done + chunk.progress) / len(own)
                yield replace(chunk, first_template=first, progress=progress)

    def renumber(self, records: Records, counts: Sequence[int]) -> None:
        """Give them their places in the sample."""
        if self.most_readers > 1:
            shifts = np.cumsum([0, *counts[:-1]]) - (np.arange(len(counts)) << self._bits)
            records.ordinals[:] += shifts[records.templates >> self._bits] << ORDINAL_BITS
