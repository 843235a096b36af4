"""What the annotation has at each site: exons and transcripts of either strand, rRNA, and how far along a gene."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.formats.annotation.parts import GeneParts
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.genomics.intervals import merged, overlapping, whole

EXON, EXON_PLUS, EXON_MINUS, TRANSCRIPT, PLUS, MINUS, RRNA = (1 << bit for bit in range(7))
"""A segment's flags."""
SHORTEST_PROFILED = 1000
_RRNA_BIOTYPES = ("rRNA", "Mt_rRNA", "rRNA_pseudogene")


@dataclass(frozen=True)
class GeneMap:
    segments: Ints
    """Four rows: each segment's start, its flags, and in a profiled transcript the bases to its left and in all.

    The last is negative on the minus strand. A gene's longest transcript is profiled, unless it overlaps another such.
    """

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((4, 1), np.int64))

    @classmethod
    def read(cls, gtf: Path, genome: Genome, spike_ins: int, cds_genes: Collection[str] = ()) -> Self:
        """The genome's last so many contigs count as exons, and so do the CDS lines of the `cds_genes`."""
        stand_ins = (GeneParts.read(gtf, [kind], genome, cds_genes) for kind in ("exon", "CDS", "gene"))
        if not (exons := next((own for own in stand_ins if len(own["start"])), None)):
            return cls.empty()
        edges, each = exons.edges("key"), np.column_stack([exons["start"], exons["end"]])
        spans = np.column_stack([each[edges[:-1], 0], np.maximum.reduceat(each[:, 1], edges[:-1])])
        plus, minus = (exons.have("strand", strand) for strand in "+-")
        is_rrna = exons.have("gene_biotype", *_RRNA_BIOTYPES) | exons.have("biotype", *_RRNA_BIOTYPES)
        layers = {EXON: np.vstack([each, whole(genome)[len(genome.names) - spike_ins :]]), RRNA: each[is_rrna]}
        layers |= {EXON_PLUS: each[plus], EXON_MINUS: each[minus]}
        layers |= {TRANSCRIPT: spans, PLUS: spans[plus[edges[:-1]]], MINUS: spans[minus[edges[:-1]]]}
        layers = {flag: merged(*rows.T) for flag, rows in layers.items()}
        profiled = _profiled(exons.take((plus | minus) & ~is_rrna))
        starts = np.unique(np.concatenate([[0], *profiled[:2], *(rows.ravel() for rows in layers.values())]))
        flags = sum(flag * overlapping(starts, starts + 1, rows) for flag, rows in layers.items())
        first, end, before, length = profiled[:, np.searchsorted(profiled[0], starts, side="right") - 1]
        return cls(np.array([starts, flags, before + starts - first, length * (starts < end)]))

    def flags_at(self, sites: Ints) -> Ints:
        flags: Ints = self.segments[1, np.searchsorted(self.segments[0], sites, side="right") - 1]
        return flags


def _profiled(exons: GeneParts) -> Ints:
    """A column for each exon, in order after an empty one: start, end, bases to its left, and the signed length."""
    edges, sizes = exons.edges("key"), exons["end"] - exons["start"]
    owners, totals = np.repeat(np.arange(len(edges) - 1), np.diff(edges)), np.append(0, np.cumsum(sizes))
    lengths, genes = np.diff(totals[edges]), np.searchsorted(exons.edges(), edges[:-1], side="right")
    by_length = np.lexsort((lengths, genes))
    longest = by_length[np.diff(genes[by_length], append=-1) != 0]
    chosen = np.flatnonzero(np.isin(owners, longest[lengths[longest] >= SHORTEST_PROFILED]))
    chosen = chosen[np.argsort(exons["start"][chosen], kind="stable")]
    starts, ends = exons["start"][chosen], exons["end"][chosen]
    overlaps = (starts < np.maximum.accumulate(np.append(0, ends))[:-1]) | (ends > np.append(starts[1:], ends[-1:]))
    chosen = chosen[~np.isin(owners[chosen], owners[chosen[overlaps]])]
    signed = np.where(exons.have("strand", "-"), -1, 1) * lengths[owners]
    columns = np.array([exons["start"], exons["end"], totals[:-1] - totals[edges[owners]], signed])
    return np.hstack([np.zeros((4, 1), np.int64), columns[:, chosen]])
