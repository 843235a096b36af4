"""Joining shards' gVCF records so that they cover every requested base once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.genomics import intervals


@dataclass(frozen=True)
class Stitcher:
    """Joins the gVCF records of shards, and fills the gaps between them within the `requested` intervals."""

    genome: Genome
    requested: Ints
    ploidies: Sequence[int]
    """The ploidy of each contig."""

    def stitched(self, shards: Iterable[tuple[range, Iterable[bytes]]]) -> Iterator[bytes]:
        """Yield the records of the joined gVCF.

        `shards` are, in order, the sites that each owns and all that HaplotypeCaller wrote for it. A variant belongs
        to the shard that owns its POS, and may reach beyond it. Reference blocks are cut to fit.
        """
        covered_until = 0
        for owned, records in shards:
            for record in records:
                contig, position, _, ref, alt, _, _, info, genotype_columns = record.split(b"\t", 8)
                offset = self.genome.start_of[contig]
                start = offset + int(position) - 1
                if alt == b"<NON_REF>":
                    block_start = start
                    block_end = offset + int(info.removeprefix(b"END="))
                    start = max(block_start, covered_until, owned.start)
                    end = min(block_end, owned.stop)
                    if start >= end:
                        continue
                    if start != block_start or end != block_end:
                        record = self._block(contig, start, end, genotype_columns)
                elif start in owned:
                    end = start + len(ref)
                else:
                    continue
                if start > covered_until:
                    yield from self._without_reads(covered_until, start)
                yield record
                covered_until = max(covered_until, end)
        yield from self._without_reads(covered_until, self.genome.size)

    def _without_reads(self, start: int, end: int) -> Iterator[bytes]:
        """Yield the blocks that HaplotypeCaller would write, after visiting every base, where there is no read."""
        stretch = np.array([[start, end]] if start < end else [], np.int64).reshape(-1, 2)
        gaps = intervals.intersection(stretch, self.requested)
        contigs = self.genome.contigs_at(gaps[:, 0])
        for (gap_start, gap_end), contig in zip(gaps.tolist(), contigs.tolist(), strict=True):
            ploidy = self.ploidies[contig]
            genotype = b"/".join([b"0"] * ploidy)
            likelihoods = b",".join([b"0"] * (ploidy + 1))
            genotype_columns = b"GT:DP:GQ:MIN_DP:PL\t%b:0:0:0:%b\n" % (genotype, likelihoods)
            yield self._block(self.genome.names[contig].encode(), gap_start, gap_end, genotype_columns)

    def _block(self, contig: bytes, start: int, end: int, genotype_columns: bytes) -> bytes:
        """Return the record of a reference block between two genome-wide sites."""
        offset = self.genome.start_of[contig]
        base = int(self.genome.bases[start])
        position = start - offset + 1
        return b"%b\t%d\t.\t%c\t<NON_REF>\t.\t.\tEND=%d\t%b" % (contig, position, base, end - offset, genotype_columns)
