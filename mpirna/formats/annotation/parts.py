"""An annotation's lines as columns of numbers, grouped into transcripts."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.formats.annotation.gtf import Lines, Skipped, read_as_gtf
from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome

_ATTRIBUTES = {
    "gene": ("gene_id",),
    "transcript": ("transcript_id",),
    "name": ("gene_name",),
    "gene_biotype": ("gene_biotype", "gene_type"),
    "biotype": ("transcript_biotype", "transcript_type"),
}


@dataclass(frozen=True)
class GeneParts:
    """Those that lie on the genome, by gene, transcript and start."""

    columns: dict[str, Ints]
    """`start` and `end` are sites. Contigs, kinds, strands and attributes index `texts`, in which zero is empty."""
    texts: list[str]

    @classmethod
    def read(cls, gtf: Path, kinds: Collection[str], genome: Genome, cds_genes: Collection[str] = ()) -> Self:
        """Read the lines of these `kinds`, and the CDS lines of the `cds_genes`."""
        names = ("contig", "kind", "strand", "start", "end", "phase", "number", *_ATTRIBUTES)
        batches, texts = [dict.fromkeys(names, np.empty(0, np.int64))], [""]
        for lines in read_as_gtf(gtf, [*kinds, "CDS"] if cds_genes else kinds, Skipped()):
            if cds_genes:
                lines = lines.take(lines.are_of(kinds) | lines.are_cds_of(cds_genes))
            texts = lines.words.texts
            batches.append(
                {name: _attribute(lines, name) if name in _ATTRIBUTES else lines.rows[name] for name in names}
            )
        columns = {name: np.concatenate([batch[name] for batch in batches]) for name in names}
        # A line without a transcript is one of its own.
        columns["key"] = np.where(columns["transcript"] > 0, columns["transcript"], -columns["number"])
        spans = dict(zip(genome.names, zip(genome.starts.tolist(), genome.lengths.tolist(), strict=True), strict=True))
        starts, lengths = np.array([spans.get(text, (0, 0)) for text in texts])[columns["contig"]].T
        placed = np.flatnonzero(columns["start"] <= lengths)
        columns["start"], columns["end"] = starts + columns["start"] - 1, starts + np.minimum(columns["end"], lengths)
        order = np.lexsort([columns[name][placed] for name in ("start", "key", "strand", "contig", "gene")])
        return cls(columns, texts).take(placed[order])

    def __getitem__(self, name: str) -> Ints:
        return self.columns[name]

    def take(self, which: Ints | Mask) -> Self:
        return type(self)({name: column[which] for name, column in self.columns.items()}, self.texts)

    def have(self, name: str, *texts: str) -> Mask:
        return np.isin(self[name], [code for code, text in enumerate(self.texts) if text in texts])

    def edges(self, *names: str) -> Ints:
        """Of each gene's lines on one contig and strand, or with "key" of each transcript's."""
        values = np.array([self[name] for name in ("gene", "contig", "strand", *names)])
        return np.flatnonzero(np.diff(values, prepend=-1, append=-1).any(axis=0))

    def introns(self, genome: Genome) -> Ints:
        """Return the distinct rows of (first site, last site) that lie between two lines of a transcript."""
        # STAR joins all lines of one transcript_id, whatever their gene and strand.
        lines = self.take(np.lexsort([self["start"], self["key"]]))
        starts = lines["start"]
        ends = lines["end"]
        follows = np.zeros(len(starts), np.bool_)
        follows[1:] = (np.diff(lines["key"]) == 0) & (np.diff(lines["contig"]) == 0)
        # STAR leaves out an exon that reaches past its contig's end, and here such an exon was cut.
        follows &= ~np.isin(ends, genome.starts + genome.lengths)
        after = np.flatnonzero(follows)
        after = after[starts[after] > ends[after - 1]]
        return np.unique(np.column_stack([ends[after - 1], starts[after] - 1]), axis=0)


def _attribute(lines: Lines, name: str) -> Ints:
    codes, *others = (lines.values(key) for key in _ATTRIBUTES[name])
    return np.where(codes > 0, codes, others[0]) if others else codes
