"""Joining shards' gVCF records so that they cover every requested base once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.genomics import intervals


@dataclass(frozen=True)
class Stitcher:
    genome: Genome
    requested: Ints
    ploidies: Sequence[int]
    """Of each contig."""

    def stitched(self, shards: Iterable[tuple[range, Iterable[bytes]]]) -> Iterator[bytes]:
        """`shards` are, in order, the sites that each owns and all that HaplotypeCaller wrote for it.

        A variant belongs to the shard that owns its POS, and may reach beyond it. Blocks are cut to fit.
        """
        covered = 0
        for owned, records in shards:
            for record in records:
                contig, position, _, ref, alt, _, _, info, rest = record.split(b"\t", 8)
                offset = self.genome.start_of[contig]
                start = offset + int(position) - 1
                if alt == b"<NON_REF>":
                    block = start, offset + int(info.removeprefix(b"END="))
                    start, end = max(start, covered, owned.start), min(block[1], owned.stop)
                    if start >= end:
                        continue
                    if (start, end) != block:
                        record = self._block(contig, start, end, rest)
                elif start in owned:
                    end = start + len(ref)
                else:
                    continue
                if start > covered:
                    yield from self._without_reads(covered, start)
                yield record
                covered = max(covered, end)
        yield from self._without_reads(covered, self.genome.size)

    def _without_reads(self, start: int, end: int) -> Iterator[bytes]:
        """What HaplotypeCaller writes where there is no read, after visiting every base."""
        gaps = intervals.intersection(
            np.array([[start, end]] if start < end else [], np.int64).reshape(-1, 2), self.requested
        )
        for (first, stop), contig in zip(gaps.tolist(), self.genome.contigs_at(gaps[:, 0]).tolist(), strict=True):
            ploidy = self.ploidies[contig]
            rest = b"GT:DP:GQ:MIN_DP:PL\t%b:0:0:0:%b\n" % (b"/".join([b"0"] * ploidy), b",".join([b"0"] * (ploidy + 1)))
            yield self._block(self.genome.names[contig].encode(), first, stop, rest)

    def _block(self, contig: bytes, start: int, end: int, rest: bytes) -> bytes:
        offset, base = self.genome.start_of[contig], int(self.genome.bases[start])
        return b"%b\t%d\t.\t%c\t<NON_REF>\t.\t.\tEND=%d\t%b" % (contig, start - offset + 1, base, end - offset, rest)
