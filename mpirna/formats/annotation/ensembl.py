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

_TEXT, _GENES = "genes.gff3", "genes.npy"
_CODING = re.compile("nonsense_mediated_decay|non_stop_decay|polymorphic_pseudogene|(IG|TR)_(C|D|J|V|LV)_gene")
_NON_CODING = re.compile(
    "(lnc|linc|mi|misc_|r|sn|sno|sca|sc|s|Mt_r|Mt_t|vault)RNA|ribozyme|antisense|retained_intron|sense_intronic"
    "|sense_overlapping|(transcribed_)?((un)?processed_|unitary_)pseudogene|pseudogene"
)
"""It passes over a transcript of a biotype that it does not know."""
_MARGIN = 100


class _Part(NamedTuple):
    kind: str
    start: int
    end: int
    phase: int


def write_for_csq(gtf: Path, genome: Genome, folder: Path) -> list[str]:
    """With the place of each gene's lines, so that a run need load only some. Returns warnings."""
    parts = GeneParts.read(gtf, ["gene", "exon", "CDS", "stop_codon"], genome)
    own_lines = parts.take(parts.have("kind", "gene"))
    names = dict(zip(own_lines["gene"].tolist(), own_lines["name"].tolist(), strict=True))
    parts = parts.take(~parts.have("kind", "gene"))
    transcripts, genes = parts.edges("key"), []
    with (folder / _TEXT).open("wb") as out:
        for first, stop in pairwise(np.searchsorted(transcripts, parts.edges()).tolist()):
            edges = transcripts[first : stop + 1].tolist()
            text = "".join(_gene_lines(parts, edges, names, genome)).encode()
            rows = np.s_[edges[0] : edges[-1]]
            genes.append((parts["start"][rows].min(), parts["end"][rows].max(), out.tell(), out.write(text)))
    np.save(folder / _GENES, np.array(genes, np.int64).reshape(-1, 4))
    if parts.have("kind", "CDS").any():
        return []
    return [f"{gtf}: it has no CDS lines, so --annotate can name genes and splice sites, but no change to a protein."]


def write_genes_near(sites: Ints, folder: Path, out: Path) -> int:
    """`sites` are in order. Returns the number of genes."""
    genes = np.load(folder / _GENES)
    genes = genes[np.searchsorted(sites, genes[:, 0] - _MARGIN) < np.searchsorted(sites, genes[:, 1] + _MARGIN)]
    with (folder / _TEXT).open("rb") as source, out.open("wb") as file:
        for _, _, offset, size in genes.tolist():
            source.seek(offset)
            file.write(source.read(size))
    return len(genes)


def _gene_lines(parts: GeneParts, edges: Sequence[int], names: dict[int, int], genome: Genome) -> Iterator[str]:
    """`edges` are those of its transcripts."""

    def text(column: str, row: int) -> str:
        return parts.texts[int(parts[column][row])]

    def line(kind: str, start: int, end: int, attributes: str, phase: object = ".") -> str:
        return f"{contig}\t.\t{kind}\t{start - origin + 1}\t{end - origin}\t.\t{strand}\t{phase}\t{attributes}\n"

    first, whole = edges[0], np.s_[edges[0] : edges[-1]]
    contig, strand = text("contig", first), "-" if text("strand", first) == "-" else "+"
    origin, gene = genome.start_of[contig.encode()], f"gene:{first}"
    name = text("name", first) or parts.texts[names.get(int(parts["gene"][first]), 0)] or text("gene", first)
    span = int(parts["start"][whole].min()), int(parts["end"][whole].max())
    yield line("gene", *span, f"ID={gene};Name={quote(name or '.', '')};biotype=protein_coding")
    for start, stop in pairwise(edges):
        rows = zip(*(parts[column][start:stop].tolist() for column in _Part._fields), strict=True)
        pieces = [_Part(parts.texts[kind], *rest) for kind, *rest in rows]
        coding = _coding_parts(pieces, strand)
        exons = [piece for piece in pieces if piece.kind == "exon"] or coding
        given, own = text("biotype", start) or text("gene_biotype", start), quote(text("transcript", start), "")
        known, usual = (_CODING, "protein_coding") if coding else (_NON_CODING, "processed_transcript")
        transcript = f"transcript:{own or start}"
        attributes = f"ID={transcript};Parent={gene};biotype={given if known.fullmatch(given) else usual}"
        yield line("transcript", pieces[0].start, max(piece.end for piece in pieces), attributes)
        yield from (line("exon", exon.start, exon.end, f"Parent={transcript}") for exon in exons)
        yield from (line("CDS", part.start, part.end, f"Parent={transcript}", part.phase) for part in coding)
        left, right = ("five_prime_UTR", "three_prime_UTR")[:: -1 if strand == "-" else 1]
        for exon in exons if coding else ():
            if exon.start < coding[0].start:
                yield line(left, exon.start, min(exon.end, coding[0].start), f"Parent={transcript}")
            if exon.end > coding[-1].end:
                yield line(right, max(exon.start, coding[-1].end), exon.end, f"Parent={transcript}")


def _coding_parts(pieces: Sequence[_Part], strand: str) -> list[_Part]:
    """With the stop codon, which GTF leaves out. All phases follow from the first."""
    coding, joined = [piece for piece in pieces if piece.kind != "exon"], list[_Part]()
    for piece in coding:
        if joined and piece.start <= joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(piece.end, joined[-1].end))
        else:
            joined.append(piece)
    step = -1 if strand == "-" else 1
    phase = max(0, coding[::step][0].phase) if coding else 0
    for place in range(len(joined))[::step]:
        joined[place] = joined[place]._replace(phase=phase % 3)
        phase -= joined[place].end - joined[place].start
    return joined
