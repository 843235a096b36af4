"""An annotation's lines as columns of numbers, grouped into transcripts."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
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
"""The columns that come from attributes, each with the one or two keys that it is read from."""


@dataclass(frozen=True)
class GeneParts:
    """The lines of an annotation that lie on the genome, sorted by gene, transcript and start."""

    columns: dict[str, Ints]
    """`start` and `end` are sites. Contigs, kinds, strands and attributes index `texts`, in which zero is empty.

    `key` is the same for the lines of one transcript.
    """
    texts: list[str]

    @classmethod
    def read(
        cls,
        gtf: Path,
        kinds: Collection[str],
        genome: Genome,
        cds_genes: Collection[str] = (),
        more_columns: Mapping[str, Callable[[Lines], Ints]] | None = None,
    ) -> Self:
        """Read the lines of these `kinds`, and the CDS lines of the `cds_genes`.

        Each of `more_columns` is a function that returns the column's values for a batch of lines.
        """
        plain_names = ("contig", "kind", "strand", "start", "end", "phase", "number")
        readers: dict[str, Callable[[Lines], Ints]] = {name: partial(_attribute, name=name) for name in _ATTRIBUTES}
        readers |= more_columns or {}
        names = (*plain_names, *readers)
        batches = [dict.fromkeys(names, np.empty(0, np.int64))]
        texts = [""]
        kinds_to_read = [*kinds, "CDS"] if cds_genes else kinds
        for lines in read_as_gtf(gtf, kinds_to_read, Skipped()):
            if cds_genes:
                lines = lines.take(lines.are_of(kinds) | lines.are_cds_of(cds_genes))
            texts = lines.words.texts
            plain_columns = {name: lines.rows[name].copy() for name in plain_names}
            batches.append(plain_columns | {name: read(lines) for name, read in readers.items()})
        columns = {name: np.concatenate([batch.pop(name) for batch in batches]) for name in names}
        # A line without a transcript is a transcript by itself.
        columns["key"] = np.where(columns["transcript"] > 0, columns["transcript"], -columns["number"])

        starts_and_lengths = zip(genome.starts.tolist(), genome.lengths.tolist(), strict=True)
        span_of_contig = dict(zip(genome.names, starts_and_lengths, strict=True))
        # A contig that the genome lacks gets the length zero, so that no line lies on it.
        span_by_code = np.array([span_of_contig.get(text, (0, 0)) for text in texts])
        contig_starts, contig_lengths = span_by_code[columns["contig"]].T
        on_genome = np.flatnonzero(columns["start"] <= contig_lengths)
        columns["start"] = contig_starts + columns["start"] - 1
        columns["end"] = contig_starts + np.minimum(columns["end"], contig_lengths)
        order = np.lexsort([columns[name][on_genome] for name in ("start", "key", "strand", "contig", "gene")])
        kept = on_genome[order]
        # Each column is freed as soon as it is replaced.
        for name in columns:
            columns[name] = columns[name][kept]
        return cls(columns, texts)

    def __getitem__(self, name: str) -> Ints:
        return self.columns[name]

    def take(self, which: Ints | Mask) -> Self:
        return type(self)({name: column[which] for name, column in self.columns.items()}, self.texts)

    def have(self, name: str, *texts: str) -> Mask:
        """Tell for each line whether its column `name` holds one of these texts."""
        return np.isin(self[name], [code for code, text in enumerate(self.texts) if text in texts])

    def edges(self, *names: str) -> Ints:
        """Return the row at which each group of lines starts, and the row after the last.

        A group is a gene's lines on one contig and strand, or with "key" among the `names` a transcript's.
        """
        values = np.array([self[name] for name in ("gene", "contig", "strand", *names)])
        return np.flatnonzero(np.diff(values, prepend=-1, append=-1).any(axis=0))

    def introns(self, genome: Genome) -> Ints:
        """Return the distinct rows of (first site, last site) that lie between two lines of a transcript."""
        # STAR joins all lines of one transcript_id, whatever their gene and strand.
        lines = self.take(np.lexsort([self["start"], self["key"]]))
        starts = lines["start"]
        ends = lines["end"]
        # A line follows if the line before it is of the same transcript and contig.
        follows = np.zeros(len(starts), np.bool_)
        follows[1:] = (np.diff(lines["key"]) == 0) & (np.diff(lines["contig"]) == 0)
        # STAR leaves out an exon that reaches past its contig's end, and here such an exon was cut.
        follows &= ~np.isin(ends, genome.starts + genome.lengths)
        after_intron = np.flatnonzero(follows)
        after_intron = after_intron[starts[after_intron] > ends[after_intron - 1]]
        return np.unique(np.column_stack([ends[after_intron - 1], starts[after_intron] - 1]), axis=0)


def _attribute(lines: Lines, name: str) -> Ints:
    """Return the codes for a column of `_ATTRIBUTES`. Its second key serves the lines that lack the first."""
    codes, *fallbacks = (lines.values(key) for key in _ATTRIBUTES[name])
    if not fallbacks:
        return codes
    return np.where(codes > 0, codes, fallbacks[0])
