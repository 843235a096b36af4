"""An annotation's exons, and whether it fits the genome."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation.gff3 import has_name_or_parent
from mpirna.formats.annotation.gtf import Feature, Lines, Skipped, holds_gff3, read_as_gtf, read_features, read_lines
from mpirna.formats.arrays import Ints
from mpirna.formats.contigs import check_contigs
from mpirna.formats.genome import Genome

_MAX_LINES_OUTSIDE = 0.05
_CONTIGS_OF_ANOTHER_BUILD, _THEIR_SHARE_OF_LINES = 3, 0.1


class Exon(NamedTuple):
    contig: str
    start: int
    end: int
    strand: str
    gene: str
    transcript: str
    line: int


def read_exons(gtf: Path) -> Iterator[Exon]:
    for exon, gene, transcript in _named_exons(gtf):
        yield Exon(exon.contig, exon.start, exon.end, exon.strand, gene, transcript, exon.line)


def lone_transcript(feature: Feature) -> str:
    """The name of a transcript that is this line alone."""
    return f"line_{feature.line}"


def genes_with_only_cds(gtf: Path) -> set[str]:
    """Return the genes that have CDS lines and no exon lines, as NCBI writes those of bacteria and viruses."""
    genes = {"exon": set[str](), "CDS": set[str]()}
    for lines in read_as_gtf(gtf, genes, Skipped()):
        codes = lines.values("gene_id")
        for kind, found in genes.items():
            found.update(lines.words.texts[code] for code in np.unique(codes[lines.are_of([kind])]).tolist())
    return genes["CDS"] - genes["exon"] - {""}


def _named_exons(gtf: Path) -> Iterator[tuple[Feature, str, str]]:
    """With gene and transcript. As in STAR, an exon without a transcript is one of its own.

    For a gene without exons, its CDS lines stand in. In a file with neither, other lines do. They make no introns.
    """
    feature = None
    for feature in read_features(gtf, ["exon"]):
        transcript = feature.get("transcript_id") or lone_transcript(feature)
        yield feature, feature.get("gene_id") or transcript, transcript
    if feature and (cds_genes := genes_with_only_cds(gtf)):
        yield from (_stand_in(cds) for cds in read_features(gtf, ["CDS"]) if cds.get("gene_id") in cds_genes)
    for kinds in (["CDS"], ["gene"], None):
        if feature:
            return
        for feature in read_features(gtf, kinds):
            yield _stand_in(feature)


def _stand_in(feature: Feature) -> tuple[Feature, str, str]:
    transcript = lone_transcript(feature)
    return feature._replace(kind="exon", attributes=""), feature.get("gene_id") or transcript, transcript


def write_exon_lines(gtf: Path, spike_ins: dict[str, int], out: Path) -> None:
    """The lines that aligners read, as plain text. A spike-in that has none becomes one exon of its length."""
    lacking = dict(spike_ins)
    with out.open("w", encoding="utf-8") as stream:
        for exon, gene, transcript in _named_exons(gtf):
            lacking.pop(exon.contig, None)
            # STAR takes the first of these words that it finds, even inside another attribute's value.
            names = f'gene_id "{gene}"; transcript_id "{transcript}";'
            if not exon.attributes.startswith(names):
                exon = exon._replace(attributes=f"{names} {exon.attributes}")
            stream.write(exon.text())
        for name, length in lacking.items():
            stream.write(Feature(name, "exon", 0, length, "+", f'gene_id "{name}"; transcript_id "{name}";').text())


@dataclass
class _Fit:
    """How lines lie on the contigs that the genome has."""

    lines: Counter[str] = field(default_factory=Counter)
    outside: Counter[str] = field(default_factory=Counter)
    """Those that even start past the end. One that only ends there may cross the origin of a circle."""
    too_long: int = 0
    example: str = ""

    def add(self, lines: Lines, lengths: Ints) -> None:
        """With the length of each line's contig."""
        self.lines.update(_by_contig(lines))
        if (too_long := lines.rows["end"] > lengths).any():
            self.too_long += int(too_long.sum())
            self.outside.update(_by_contig(lines.take(lines.rows["start"] > lengths)))
            first = next(lines.take(too_long).features())
            self.example = self.example or (
                f"line {first.line:,}: the {first.kind} ends at {first.end:,}, "
                f"but contig {first.contig} has {lengths[too_long][0]:,} bases"
            )

    @property
    def is_of_another_build(self) -> bool:
        """Builds differ little in length: few lines lie outside, but they do on several chromosomes."""
        total, on_those = self.lines.total(), sum(self.lines[contig] for contig in self.outside)
        is_widespread = len(self.outside) >= _CONTIGS_OF_ANOTHER_BUILD and on_those > _THEIR_SHARE_OF_LINES * total
        return is_widespread or self.outside.total() > _MAX_LINES_OUTSIDE * total or 2 * self.too_long > total


def check_annotation(gtf: Path, genome: Genome) -> list[str]:
    """Refuse an annotation of another genome. Returns warnings."""
    lengths, is_gff3 = dict(zip(genome.names, genome.lengths.tolist(), strict=True)), holds_gff3(gtf)
    skipped, contigs, exons, others, lone = Skipped(), Counter[str](), _Fit(), _Fit(), list[int]()
    for lines in read_lines(gtf, None, skipped):
        contigs.update(_by_contig(lines))
        codes, places = np.unique(lines.rows["contig"], return_inverse=True)
        own_lengths = np.array([lengths.get(lines.words.texts[code], 0) for code in codes.tolist()])[places]
        is_placed, is_exon = own_lengths > 0, lines.are_of(["exon"])
        for fit, chosen in ((exons, is_placed & is_exon), (others, is_placed & ~is_exon)):
            fit.add(lines.take(chosen), own_lengths[chosen])
        lone += _without_transcript(lines.take(is_placed & is_exon), is_gff3)
    if skipped.count > contigs.total():
        raise MpirnaError(f"{gtf}, {skipped.first}. Is this a GTF or GFF3 file?")
    if not contigs:
        raise MpirnaError(f"{gtf}: the file holds no features. --gtf takes GTF or GFF3.")
    warnings, fit = check_contigs(gtf, contigs, genome, "lines"), exons if exons.lines else others
    if fit.is_of_another_build:
        raise MpirnaError(
            f"{gtf}, {fit.example}. {fit.too_long:,} lines reach past a contig's end. "
            "Use the annotation of this genome build."
        )
    if fit.too_long:
        warnings.append(f"{gtf}: {fit.too_long:,} line(s) reach past a contig's end, such as {fit.example}.")
    if skipped.count:
        warnings.append(f"{gtf}: left out {skipped.count:,} line(s) that describe no bases, such as {skipped.first}.")
    if lone:
        warnings.append(
            f"{gtf}: {len(lone):,} exon(s) have no transcript_id, or in GFF3 no Parent, and so give the aligner no "
            f"splice junctions. The first is on line {lone[0]:,}."
        )
    if not exons.lines:
        warnings.append(f"{gtf}: it has no exon on the genome, and so gives the aligner no splice junctions.")
    return warnings


def _by_contig(lines: Lines) -> dict[str, int]:
    codes, counts = np.unique(lines.rows["contig"], return_counts=True)
    return {lines.words.texts[code]: count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}


def _without_transcript(exons: Lines, is_gff3: bool) -> list[int]:
    """Their lines' numbers."""
    if is_gff3:
        return [exon.line for exon in exons.features() if not has_name_or_parent(exon.attributes)]
    return list(map(int, exons.rows["number"][exons.values("transcript_id") == exons.words.code(b"")]))
