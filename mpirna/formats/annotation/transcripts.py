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
    """Return the sorted (start, end) pairs of the exons for each (gene, transcript, contig, strand)."""
    transcripts = defaultdict(list)
    for exon in read_exons(gtf):
        transcripts[exon.gene, exon.transcript, exon.contig, exon.strand].append((exon.start, exon.end))
    return {key: sorted(exons) for key, exons in transcripts.items()}


def count_introns(gtf: Path, genome: Genome) -> int:
    """Return the number of distinct introns on the genome."""
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    introns = {
        (contig, strand, left_end, right_start)
        for (_, _, contig, strand), exons in _exons_by_transcript(gtf).items()
        for (_, left_end), (right_start, right_end) in pairwise(exons)
        if left_end < right_start < right_end <= lengths.get(contig, 0)
    }
    return len(introns)


def splice_sites_text(gtf: Path) -> str:
    """Return HISAT2's list of splice sites: the two bases that flank each intron, counted from zero."""
    sites = {
        (contig, left_end - 1, right_start, strand)
        for (_, _, contig, strand), exons in _exons_by_transcript(gtf).items()
        for (_, left_end), (right_start, _) in pairwise(exons)
        if right_start + 1 - left_end > LONGEST_GAP_IN_AN_EXON
    }
    return "".join("\t".join(map(str, site)) + "\n" for site in sorted(sites))


def ref_flat_text(gtf: Path) -> str:
    """Return the transcripts in UCSC's refFlat format, in which the coding part includes the stop codon."""
    transcripts = _exons_by_transcript(gtf)
    names = {transcript for _, transcript, _, _ in transcripts}
    coding_edges = defaultdict[tuple[str, str], list[int]](list)
    for part in read_features(gtf, ["CDS", "stop_codon"]):
        # A CDS line that stands in for an exon is a transcript by itself.
        transcript = lone_transcript(part) if lone_transcript(part) in names else part.get("transcript_id")
        coding_edges[part.contig, transcript] += [part.start, part.end]
    lines = []
    for (gene, transcript, contig, strand), exons in transcripts.items():
        starts, ends = zip(*exons, strict=True)
        # A non-coding transcript has an empty coding part at its end.
        edges = coding_edges.get((contig, transcript), [max(ends)])
        fields = [gene, transcript, contig, strand, starts[0], max(ends), min(edges), max(edges), len(exons)]
        fields.append("".join(f"{start}," for start in starts))
        fields.append("".join(f"{end}," for end in ends))
        lines.append("\t".join(map(str, fields)) + "\n")
    return "".join(lines)
