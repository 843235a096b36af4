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

_MAX_SHARE_OUTSIDE = 0.05
"""The share of lines that may start past the end of their contig."""
_MIN_WIDESPREAD_CONTIGS = 3
_WIDESPREAD_SHARE = 0.1
"""Lines past the end are widespread if they occur on so many contigs, which hold more than this share of all lines."""


class Exon(NamedTuple):
    """One exon of one transcript. `start` counts from zero, and `line` is the number of its line in the file."""

    contig: str
    start: int
    end: int
    strand: str
    gene: str
    transcript: str
    line: int


def read_exons(gtf: Path) -> Iterator[Exon]:
    """Yield the annotation's exons, or the lines that stand in for exons where it has none."""
    for exon, gene, transcript in _named_exons(gtf):
        yield Exon(exon.contig, exon.start, exon.end, exon.strand, gene, transcript, exon.line)


def lone_transcript(feature: Feature) -> str:
    """Return the name of a transcript that consists of this line alone."""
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
    """Yield each exon with its gene and transcript. As in STAR, an exon without a transcript is a transcript by itself.

    For a gene without exons, its CDS lines stand in. In a file with neither, other lines do. They make no introns.
    """
    has_exons = False
    for exon in read_features(gtf, ["exon"]):
        has_exons = True
        transcript = exon.get("transcript_id") or lone_transcript(exon)
        yield exon, exon.get("gene_id") or transcript, transcript
    if has_exons:
        cds_genes = genes_with_only_cds(gtf)
        if cds_genes:
            yield from (_stand_in(cds) for cds in read_features(gtf, ["CDS"]) if cds.get("gene_id") in cds_genes)
        return
    # The first of these choices that has any lines is used. None means lines of every feature type.
    for kinds in (["CDS"], ["gene"], None):
        has_lines = False
        for feature in read_features(gtf, kinds):
            has_lines = True
            yield _stand_in(feature)
        if has_lines:
            return


def _stand_in(feature: Feature) -> tuple[Feature, str, str]:
    """Return the line as the only exon of a transcript, with the names of its gene and of that transcript."""
    transcript = lone_transcript(feature)
    return feature._replace(kind="exon", attributes=""), feature.get("gene_id") or transcript, transcript


def write_exon_lines(gtf: Path, spike_ins: dict[str, int], out: Path) -> None:
    """Write the exon lines that aligners read, as plain text. A spike-in that has none gets one exon of its length."""
    spike_ins_without_exons = dict(spike_ins)
    with out.open("w", encoding="utf-8") as stream:
        for exon, gene, transcript in _named_exons(gtf):
            spike_ins_without_exons.pop(exon.contig, None)
            # STAR takes the first of these words that it finds, even inside another attribute's value.
            names = f'gene_id "{gene}"; transcript_id "{transcript}";'
            if not exon.attributes.startswith(names):
                exon = exon._replace(attributes=f"{names} {exon.attributes}")
            stream.write(exon.text())
        for name, length in spike_ins_without_exons.items():
            stream.write(Feature(name, "exon", 0, length, "+", f'gene_id "{name}"; transcript_id "{name}";').text())


@dataclass
class _Fit:
    """Counts of how well an annotation's lines fit the contigs that the genome has."""

    lines: Counter[str] = field(default_factory=Counter)
    """The number of lines on each contig."""
    outside: Counter[str] = field(default_factory=Counter)
    """The number of lines that start past each contig's end. One that only ends there may cross a circle's origin."""
    too_long: int = 0
    """The number of lines that end past their contig's end."""
    example: str = ""
    """The first such line, in words for a message."""

    def add(self, lines: Lines, lengths: Ints) -> None:
        """Count these lines. `lengths` has the length of each line's contig."""
        self.lines.update(_count_by_contig(lines))
        is_too_long = lines.rows["end"] > lengths
        if not is_too_long.any():
            return
        self.too_long += int(is_too_long.sum())
        self.outside.update(_count_by_contig(lines.take(lines.rows["start"] > lengths)))
        first = next(lines.take(is_too_long).features())
        if not self.example:
            self.example = (
                f"line {first.line:,}: the {first.kind} ends at {first.end:,}, "
                f"but contig {first.contig} has {lengths[is_too_long][0]:,} bases"
            )

    @property
    def is_of_another_build(self) -> bool:
        """Whether the lines fit so badly that they must be for another build of the genome.

        Builds differ little in length, so few lines lie outside. But they do so on several chromosomes.
        """
        total = self.lines.total()
        lines_on_affected_contigs = sum(self.lines[contig] for contig in self.outside)
        is_widespread = (
            len(self.outside) >= _MIN_WIDESPREAD_CONTIGS and lines_on_affected_contigs > _WIDESPREAD_SHARE * total
        )
        return is_widespread or self.outside.total() > _MAX_SHARE_OUTSIDE * total or 2 * self.too_long > total


def check_annotation(gtf: Path, genome: Genome) -> list[str]:
    """Refuse an annotation of another genome, and return warnings about smaller faults."""
    length_of = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    is_gff3 = holds_gff3(gtf)
    skipped = Skipped()
    contigs = Counter[str]()
    exons = _Fit()
    others = _Fit()
    lone_exon_lines: list[int] = []
    for lines in read_lines(gtf, None, skipped):
        contigs.update(_count_by_contig(lines))
        codes, code_indices = np.unique(lines.rows["contig"], return_inverse=True)
        contig_lengths = np.array([length_of.get(lines.words.texts[code], 0) for code in codes.tolist()])[code_indices]
        is_on_genome = contig_lengths > 0
        is_exon = lines.are_of(["exon"])
        is_exon_on_genome = is_on_genome & is_exon
        is_other_on_genome = is_on_genome & ~is_exon
        exons.add(lines.take(is_exon_on_genome), contig_lengths[is_exon_on_genome])
        others.add(lines.take(is_other_on_genome), contig_lengths[is_other_on_genome])
        lone_exon_lines += _lines_without_transcript(lines.take(is_exon_on_genome), is_gff3)
    if skipped.count > contigs.total():
        raise MpirnaError(f"{gtf}, {skipped.first}. Is this a GTF or GFF3 file?")
    if not contigs:
        raise MpirnaError(f"{gtf}: the file holds no features. --gtf takes GTF or GFF3.")
    warnings = check_contigs(gtf, contigs, genome, "lines")
    fit = exons if exons.lines else others
    if fit.is_of_another_build:
        raise MpirnaError(
            f"{gtf}, {fit.example}. {fit.too_long:,} lines reach past a contig's end. "
            "Use the annotation of this genome build."
        )
    if fit.too_long:
        warnings.append(f"{gtf}: {fit.too_long:,} line(s) reach past a contig's end, such as {fit.example}.")
    if skipped.count:
        warnings.append(f"{gtf}: left out {skipped.count:,} line(s) that describe no bases, such as {skipped.first}.")
    if lone_exon_lines:
        warnings.append(
            f"{gtf}: {len(lone_exon_lines):,} exon(s) have no transcript_id, or in GFF3 no Parent, and so give the "
            f"aligner no splice junctions. The first is on line {lone_exon_lines[0]:,}."
        )
    if not exons.lines:
        warnings.append(f"{gtf}: it has no exon on the genome, and so gives the aligner no splice junctions.")
    return warnings


def _count_by_contig(lines: Lines) -> dict[str, int]:
    codes, counts = np.unique(lines.rows["contig"], return_counts=True)
    return {lines.words.texts[code]: count for code, count in zip(codes.tolist(), counts.tolist(), strict=True)}


def _lines_without_transcript(exons: Lines, is_gff3: bool) -> list[int]:
    """Return the line numbers of the exons that name no transcript."""
    if is_gff3:
        return [exon.line for exon in exons.features() if not has_name_or_parent(exon.attributes)]
    lacks_transcript = exons.values("transcript_id") == exons.words.code(b"")
    return list(map(int, exons.rows["number"][lacks_transcript]))
