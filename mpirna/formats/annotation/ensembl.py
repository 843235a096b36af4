"""An annotation in the one dialect of GFF3 that `bcftools csq` reads, which is Ensembl's."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from mpirna.formats.annotation.parts import GeneParts
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome

_GFF3_FILE = "genes.gff3"
_GENE_TABLE = "genes.npy"
"""A row for each gene: its start and end as sites, and the offset and size of its lines in the GFF3 file."""
_CODING = re.compile("nonsense_mediated_decay|non_stop_decay|polymorphic_pseudogene|(IG|TR)_(C|D|J|V|LV)_gene")
_NON_CODING = re.compile(
    "(lnc|linc|mi|misc_|r|sn|sno|sca|sc|s|Mt_r|Mt_t|vault)RNA|ribozyme|antisense|retained_intron|sense_intronic"
    "|sense_overlapping|(transcribed_)?((un)?processed_|unitary_)pseudogene|pseudogene"
)
"""These two match the biotypes that `bcftools csq` knows. It passes over a transcript of an unknown biotype."""
_MARGIN = 100
"""A gene is near a site if it comes within so many bases of it."""


class _Part(NamedTuple):
    """An exon, a CDS or a stop codon of one transcript. `start` and `end` are sites."""

    kind: str
    start: int
    end: int
    phase: int


def write_for_csq(gtf: Path, genome: Genome, folder: Path) -> list[str]:
    """Write the annotation into `folder` in Ensembl's dialect, and return warnings.

    A table says where each gene's lines lie in the file, so that a run need load only some genes.
    """
    parts = GeneParts.read(gtf, ["gene", "exon", "CDS", "stop_codon"], genome)
    gene_features = parts.take(parts.have("kind", "gene"))
    gene_names = dict(zip(gene_features["gene"].tolist(), gene_features["name"].tolist(), strict=True))
    parts = parts.take(~parts.have("kind", "gene"))
    transcript_edges = parts.edges("key")
    genes = []
    with (folder / _GFF3_FILE).open("wb") as out:
        first_transcripts = np.searchsorted(transcript_edges, parts.edges()).tolist()
        for first, stop in pairwise(first_transcripts):
            edges = transcript_edges[first : stop + 1].tolist()
            text = "".join(_gene_lines(parts, edges, gene_names, genome)).encode()
            rows = slice(edges[0], edges[-1])
            offset = out.tell()
            size = out.write(text)
            genes.append((parts["start"][rows].min(), parts["end"][rows].max(), offset, size))
    np.save(folder / _GENE_TABLE, np.array(genes, np.int64).reshape(-1, 4))
    if parts.have("kind", "CDS").any():
        return []
    return [f"{gtf}: it has no CDS lines, so --annotate can name genes and splice sites, but no change to a protein."]


def write_genes_near(sites: Ints, folder: Path, out: Path) -> int:
    """Copy to `out` the lines of the genes that are near any of these sorted sites, and return the number of genes."""
    genes = np.load(folder / _GENE_TABLE)
    sites_before_start = np.searchsorted(sites, genes[:, 0] - _MARGIN)
    sites_before_end = np.searchsorted(sites, genes[:, 1] + _MARGIN)
    genes = genes[sites_before_start < sites_before_end]
    with (folder / _GFF3_FILE).open("rb") as source, out.open("wb") as file:
        for _, _, offset, size in genes.tolist():
            source.seek(offset)
            file.write(source.read(size))
    return len(genes)


def _gene_lines(parts: GeneParts, edges: Sequence[int], gene_names: dict[int, int], genome: Genome) -> Iterator[str]:
    """Yield the GFF3 lines of one gene.

    `edges` are the rows of `parts` at which its transcripts start, and the row after its last. `gene_names` maps the
    code of a gene's ID to the code of the name on its "gene" line.
    """

    def text(column: str, row: int) -> str:
        return parts.texts[int(parts[column][row])]

    def line(kind: str, start: int, end: int, attributes: str, phase: object = ".") -> str:
        return f"{contig}\t.\t{kind}\t{start - origin + 1}\t{end - origin}\t.\t{strand}\t{phase}\t{attributes}\n"

    first = edges[0]
    contig = text("contig", first)
    strand = "-" if text("strand", first) == "-" else "+"
    origin = genome.start_of[contig.encode()]

    gene = f"gene:{first}"
    name = text("name", first) or parts.texts[gene_names.get(int(parts["gene"][first]), 0)] or text("gene", first)
    gene_rows = slice(first, edges[-1])
    gene_start = int(parts["start"][gene_rows].min())
    gene_end = int(parts["end"][gene_rows].max())
    yield line("gene", gene_start, gene_end, f"ID={gene};Name={quote(name or '.', '')};biotype=protein_coding")

    left_utr = "three_prime_UTR" if strand == "-" else "five_prime_UTR"
    right_utr = "five_prime_UTR" if strand == "-" else "three_prime_UTR"
    for first_row, stop_row in pairwise(edges):
        rows = zip(*(parts[column][first_row:stop_row].tolist() for column in _Part._fields), strict=True)
        pieces = [_Part(parts.texts[kind], *rest) for kind, *rest in rows]
        coding = _coding_parts(pieces, strand)
        exons = [piece for piece in pieces if piece.kind == "exon"] or coding
        given_biotype = text("biotype", first_row) or text("gene_biotype", first_row)
        biotype = _known_biotype(given_biotype, is_coding=bool(coding))
        transcript_id = quote(text("transcript", first_row), "")
        transcript = f"transcript:{transcript_id or first_row}"
        attributes = f"ID={transcript};Parent={gene};biotype={biotype}"
        yield line("transcript", pieces[0].start, max(piece.end for piece in pieces), attributes)

        parent = f"Parent={transcript}"
        for exon in exons:
            yield line("exon", exon.start, exon.end, parent)
        if not coding:
            continue
        for part in coding:
            yield line("CDS", part.start, part.end, parent, part.phase)
        for exon in exons:
            if exon.start < coding[0].start:
                yield line(left_utr, exon.start, min(exon.end, coding[0].start), parent)
            if exon.end > coding[-1].end:
                yield line(right_utr, max(exon.start, coding[-1].end), exon.end, parent)


def _known_biotype(given: str, is_coding: bool) -> str:
    """Return the given biotype if `bcftools csq` knows it for such a transcript, and else the usual one."""
    if is_coding:
        return given if _CODING.fullmatch(given) else "protein_coding"
    return given if _NON_CODING.fullmatch(given) else "processed_transcript"


def _coding_parts(pieces: Sequence[_Part], strand: str) -> list[_Part]:
    """Return a transcript's CDS parts, joined with the stop codon, which GTF leaves out of them.

    All phases are worked out from that of the first part in the direction of reading.
    """
    coding = [piece for piece in pieces if piece.kind != "exon"]
    if not coding:
        return []
    joined: list[_Part] = []
    for piece in coding:
        if joined and piece.start <= joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(piece.end, joined[-1].end))
        else:
            joined.append(piece)
    step = -1 if strand == "-" else 1
    first_part = coding[-1] if strand == "-" else coding[0]
    phase = max(0, first_part.phase)
    for index in range(len(joined))[::step]:
        joined[index] = joined[index]._replace(phase=phase % 3)
        phase -= joined[index].end - joined[index].start
    return joined
