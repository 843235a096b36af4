"""What library QC sums up from reads and from alignments."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from mpirna.formats.arrays import Mask
from mpirna.formats.genome import Genome
from mpirna.formats.records import (
    DUPLICATE,
    MATE_REVERSE,
    MATE_UNMAPPED,
    PAIRED,
    QC_FAIL,
    REVERSE,
    SECOND,
    SECONDARY,
    SUPPLEMENTARY,
    UNMAPPED,
    Records,
)
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.gene_map import RRNA, GeneMap
from mpirna.genomics.library._sums import ReadTally, tally_alignments
from mpirna.genomics.strandedness import telling_reads

ADAPTORS = (
    "AGATCGGAAGAGC",  # Illumina's TruSeq, in both mates
    "CTGTCTCTTATACACATCT",  # Nextera, in both
    "TGGAATTCTCGGGTGCCAAGG",  # Illumina's small RNA, in the first
    "GATCGTCGGACTGTAGAACTCTGAAC",  # and in the second
    "AAGTCGGAGGCCAAGCGGTCTTAGGAAGACAA",  # MGI's, in the first
    "AAGTCGGATCGTAGCCATGTCGTTCTGTGAGCC",  # and in the second
)
INSERT_EDGES = np.append(np.arange(1000), 1000 * 1.02 ** np.arange(350))
"""Of the bins of insert sizes."""


def of_fastq(mates: Sequence[bytes]) -> dict[str, ArrayLike]:
    """Of checked reads."""
    tallies = [ReadTally(ADAPTORS) for _ in mates]
    for tally, text in zip(tallies, mates, strict=True):
        tally.add_fastq(text)
    return _of_tallies(tallies)


def of_records(records: Records) -> dict[str, ArrayLike]:
    """The same, of reads that came as alignments."""
    flags, tallies = records.heads()["flag"] & (SECOND | SECONDARY | SUPPLEMENTARY), [ReadTally(ADAPTORS) for _ in "12"]
    for tally, mate in zip(tallies, (0, SECOND), strict=True):
        tally.add_records(records.data, records.offsets[:-1][flags == mate])
    return _of_tallies(tallies)


def _of_tallies(tallies: Sequence[ReadTally]) -> dict[str, ArrayLike]:
    sums: dict[str, ArrayLike] = {}
    for mate, own in enumerate(tallies, 1):
        if own.longest:
            sums |= {f"{name} {mate}": getattr(own, name)[: own.longest] for name in ("cycles", "adaptor_starts")}
            sums |= {f"{name} {mate}": getattr(own, name) for name in ("gc", "adaptors", "good_bases")}
    return sums


class AlignmentSums:
    """Bases count as in Picard's CollectRnaSeqMetrics, and pairs as in its CollectInsertSizeMetrics."""

    def __init__(self, genome: Genome, genes: GeneMap, contigs: Mapping[str, Sequence[str]]) -> None:
        """`contigs` are sets of them, by name, on which the uniquely mapped reads are counted."""
        self._genome, self._genes, self._has_rrna = genome, genes, (genes.segments[1] & RRNA).any()
        self._contigs: dict[str, Mask] = {name: np.isin(genome.names, own) for name, own in contigs.items() if own}

    def of(self, records: Records) -> dict[str, ArrayLike]:
        """Of whole templates."""
        heads = records.heads()
        flags, sizes = heads["flag"], heads["template_length"].astype(np.int64)
        judged = flags & (PAIRED | SECOND | UNMAPPED | MATE_UNMAPPED | SECONDARY | SUPPLEMENTARY | DUPLICATE)
        strands = flags & (REVERSE | MATE_REVERSE)
        face_each_other = ((strands == MATE_REVERSE) & (sizes > 0)) | ((strands == REVERSE) & (sizes < 0))
        sizes = abs(sizes[(judged == PAIRED | SECOND) & face_each_other])
        sums: dict[str, ArrayLike] = {"inserts": np.bincount(np.searchsorted(INSERT_EDGES[1:], sizes, side="right"))}
        if self._genes.segments.shape[1] > 1:
            is_placed = flags & (UNMAPPED | SECONDARY | QC_FAIL) == 0
            starts, origins = records.offsets[:-1][is_placed], self._genome.starts[heads["contig"][is_placed]]
            bases, sums["coverage"] = tally_alignments(records.data, starts, origins, self._genes.segments)
            sums["bases"] = bases if self._has_rrna else bases[:3]
        return sums

    def by_read(self, reads: AlignedReads) -> dict[str, Mask]:
        """Return the sums that need only a truth value for each read."""
        sums = {"unique": reads.uniquely_mapped}
        for name, is_chosen in self._contigs.items():
            sums[f"on {name}"] = reads.any(is_chosen[reads.heads["contig"]] & reads.is_mapped) & reads.uniquely_mapped
        if self._genes.segments.shape[1] > 1:
            sums |= telling_reads(reads, self._genome, self._genes)
        return sums
