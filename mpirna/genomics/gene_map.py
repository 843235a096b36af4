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
"""A segment's flags. PLUS and MINUS say that it lies in a transcript of that strand."""
SHORTEST_PROFILED = 1000
"""Coverage from 5' to 3' is profiled only along transcripts with at least this many bases."""
_RRNA_BIOTYPES = ("rRNA", "Mt_rRNA", "rRNA_pseudogene")


@dataclass(frozen=True)
class GeneMap:
    """The genome, cut into segments within which the annotation does not change."""

    segments: Ints
    """A column for each segment, with four rows:

    0. its first site;
    1. its flags;
    2. in a profiled transcript, the transcript's bases to the left of the segment;
    3. in a profiled transcript, the transcript's length, which is negative on the minus strand. Elsewhere it is zero.

    A gene's longest transcript is profiled, unless it overlaps another such transcript.
    """

    @property
    def has_genes(self) -> bool:
        """Whether anything is annotated. If not, the whole genome is one segment."""
        segment_count: int = self.segments.shape[1]
        return segment_count > 1

    @property
    def has_rrna(self) -> bool:
        flags = self.segments[1]
        return bool((flags & RRNA).any())

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((4, 1), np.int64))

    @classmethod
    def read(cls, gtf: Path, genome: Genome, spike_ins: int, cds_genes: Collection[str] = ()) -> Self:
        """Make the map of an annotation.

        The genome's last `spike_ins` contigs count as exons, and so do the CDS lines of the `cds_genes`.
        """
        exons = _read_exons(gtf, genome, cds_genes)
        if not exons:
            return cls.empty()
        transcript_edges = exons.edges("key")
        first_exons = transcript_edges[:-1]
        exon_spans = np.column_stack([exons["start"], exons["end"]])
        transcript_spans = np.column_stack(
            [exon_spans[first_exons, 0], np.maximum.reduceat(exon_spans[:, 1], first_exons)]
        )
        is_plus = exons.have("strand", "+")
        is_minus = exons.have("strand", "-")
        is_rrna = exons.have("gene_biotype", *_RRNA_BIOTYPES) | exons.have("biotype", *_RRNA_BIOTYPES)
        spike_in_spans = whole(genome)[len(genome.names) - spike_ins :]
        layers = {
            EXON: np.vstack([exon_spans, spike_in_spans]),
            RRNA: exon_spans[is_rrna],
            EXON_PLUS: exon_spans[is_plus],
            EXON_MINUS: exon_spans[is_minus],
            TRANSCRIPT: transcript_spans,
            PLUS: transcript_spans[is_plus[first_exons]],
            MINUS: transcript_spans[is_minus[first_exons]],
        }
        layers = {flag: merged(*spans.T) for flag, spans in layers.items()}
        profiled = _profiled_exons(exons.take((is_plus | is_minus) & ~is_rrna))

        # A segment starts wherever a profiled exon or an interval of any layer starts or ends.
        starts = np.unique(np.concatenate([[0], *profiled[:2], *(spans.ravel() for spans in layers.values())]))
        flags = sum(flag * overlapping(starts, starts + 1, spans) for flag, spans in layers.items())
        latest_exons = np.searchsorted(profiled[0], starts, side="right") - 1
        exon_starts, exon_ends, bases_before, lengths = profiled[:, latest_exons]
        return cls(np.array([starts, flags, bases_before + starts - exon_starts, lengths * (starts < exon_ends)]))

    def flags_at(self, sites: Ints) -> Ints:
        """Return the flags of the segment in which each site lies."""
        flags: Ints = self.segments[1, np.searchsorted(self.segments[0], sites, side="right") - 1]
        return flags


def _read_exons(gtf: Path, genome: Genome, cds_genes: Collection[str]) -> GeneParts | None:
    """Return the annotation's exon lines. If it has none, its CDS lines stand in, or failing those its gene lines."""
    for kind in ("exon", "CDS", "gene"):
        parts = GeneParts.read(gtf, [kind], genome, cds_genes)
        if len(parts["start"]):
            return parts
    return None


def _profiled_exons(exons: GeneParts) -> Ints:
    """Return a column of zeros, then a column for each exon of the profiled transcripts, sorted by start.

    The rows are the exon's start, its end, the transcript's bases to its left, and the transcript's signed length.
    """
    transcript_edges = exons.edges("key")
    exon_lengths = exons["end"] - exons["start"]
    transcript_of_exon = np.repeat(np.arange(len(transcript_edges) - 1), np.diff(transcript_edges))
    running_bases = np.append(0, np.cumsum(exon_lengths))
    transcript_lengths = np.diff(running_bases[transcript_edges])
    gene_of_transcript = np.searchsorted(exons.edges(), transcript_edges[:-1], side="right")

    # Choose the exons of each gene's longest transcript, if that is long enough.
    by_length = np.lexsort((transcript_lengths, gene_of_transcript))
    longest = by_length[np.diff(gene_of_transcript[by_length], append=-1) != 0]
    long_enough = longest[transcript_lengths[longest] >= SHORTEST_PROFILED]
    chosen = np.flatnonzero(np.isin(transcript_of_exon, long_enough))
    chosen = chosen[np.argsort(exons["start"][chosen], kind="stable")]

    # Drop every transcript that has an exon which overlaps another chosen exon.
    starts = exons["start"][chosen]
    ends = exons["end"][chosen]
    overlaps_earlier = starts < np.maximum.accumulate(np.append(0, ends))[:-1]
    overlaps_later = ends > np.append(starts[1:], ends[-1:])
    dropped = transcript_of_exon[chosen[overlaps_earlier | overlaps_later]]
    chosen = chosen[~np.isin(transcript_of_exon[chosen], dropped)]

    signed_lengths = np.where(exons.have("strand", "-"), -1, 1) * transcript_lengths[transcript_of_exon]
    bases_before = running_bases[:-1] - running_bases[transcript_edges[transcript_of_exon]]
    columns = np.array([exons["start"], exons["end"], bases_before, signed_lengths])
    return np.hstack([np.zeros((4, 1), np.int64), columns[:, chosen]])
