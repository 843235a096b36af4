"""A GTF file's transcripts, in the forms that HISAT2 and Picard read."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

from mpirna.formats.annotation import lone_transcript, read_exons
from mpirna.formats.annotation.gtf import read_features
from mpirna.formats.genome import Genome

LONGEST_GAP_IN_AN_EXON = 5
"""HISAT2's own script takes a gap this short for a flaw in the annotation, not for an intron."""


def _exons_by_transcript(gtf: Path) -> dict[tuple[str, str, str, str], list[tuple[int, int]]]:
    transcripts = defaultdict(list)
    for exon in read_exons(gtf):
        transcripts[exon.gene, exon.transcript, exon.contig, exon.strand].append((exon.start, exon.end))
    return {key: sorted(exons) for key, exons in transcripts.items()}


def count_introns(gtf: Path, genome: Genome) -> int:
    """Return the number of distinct introns on the genome."""
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    introns = {
        (contig, strand, end, start)
        for (_, _, contig, strand), exons in _exons_by_transcript(gtf).items()
        for (_, end), (start, last) in pairwise(exons)
        if end < start < last <= lengths.get(contig, 0)
    }
    return len(introns)


def splice_sites_text(gtf: Path) -> str:
    """Each intron's two flanking bases, from zero."""
    sites = {
        (contig, end - 1, start, strand)
        for (_, _, contig, strand), exons in _exons_by_transcript(gtf).items()
        for (_, end), (start, _) in pairwise(exons)
        if start + 1 - end > LONGEST_GAP_IN_AN_EXON
    }
    return "".join("\t".join(map(str, site)) + "\n" for site in sorted(sites))


def ref_flat_text(gtf: Path) -> str:
    """UCSC's refFlat, in which the coding part takes in the stop codon."""
    transcripts, coding = _exons_by_transcript(gtf), defaultdict[tuple[str, str], list[int]](list)
    names = {transcript for _, transcript, _, _ in transcripts}
    for part in read_features(gtf, ["CDS", "stop_codon"]):
        transcript = lone_transcript(part) if lone_transcript(part) in names else part.get("transcript_id")
        coding[part.contig, transcript] += [part.start, part.end]
    lines = []
    for (gene, transcript, contig, strand), exons in transcripts.items():
        starts, ends = zip(*exons, strict=True)
        edges = coding.get((contig, transcript), [max(ends)])
        fields = [gene, transcript, contig, strand, starts[0], max(ends), min(edges), max(edges), len(exons)]
        fields += ["".join(f"{position}," for position in positions) for positions in (starts, ends)]
        lines.append("\t".join(map(str, fields)) + "\n")
    return "".join(lines)
