"""Exons from a GTF file."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.files import open_input
from mpirna.formats.genome import Genome, contig_mismatch

_ATTRIBUTE = re.compile(r'(\w+) +(?:"([^"]*)"|([^;\s]+))')


class Exon(NamedTuple):
    contig: str
    start: int
    """From zero; `end` is one past the last base."""
    end: int
    strand: str
    gene: str
    transcript: str
    line: int


def read_exons(gtf: Path) -> Iterator[Exon]:
    for number, fields in _exon_fields(gtf):
        attributes = {key: quoted or bare for key, quoted, bare in _ATTRIBUTE.findall(fields[8])}
        if "transcript_id" not in attributes:
            raise MpirnaError(f"{gtf}, line {number:,}: the exon has no transcript_id. Is this a GTF file?")
        transcript = attributes["transcript_id"]
        gene = attributes.get("gene_id", transcript)
        yield Exon(fields[0], int(fields[3]) - 1, int(fields[4]), fields[6], gene, transcript, number)


def write_exon_lines(gtf: Path, out: Path) -> None:
    """The lines that STAR reads, as plain text."""
    with out.open("w", encoding="utf-8") as stream:
        stream.writelines("\t".join(fields) + "\n" for _, fields in _exon_fields(gtf))


def check_annotation(gtf: Path, genome: Genome) -> list[str]:
    """Refuse an annotation of another genome. Returns warnings."""
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    contigs: dict[str, None] = {}
    for exon in read_exons(gtf):
        contigs[exon.contig] = None
        if exon.end > lengths.get(exon.contig, exon.end):
            raise MpirnaError(
                f"{gtf}, line {exon.line:,}: the exon ends at {exon.end:,}, but contig {exon.contig} has "
                f"{lengths[exon.contig]:,} bases. Use the annotation of this genome build."
            )
    if not contigs:
        raise MpirnaError(f"{gtf}: no line has the feature type 'exon'. --gtf takes a GTF file with exons.")
    unknown = [contig for contig in contigs if contig not in lengths]
    if len(unknown) == len(contigs):
        raise MpirnaError(f"{gtf}: {contig_mismatch(unknown, genome)}")
    if unknown:
        return [f"{gtf}: left out {len(unknown):,} contigs that the genome lacks, such as {unknown[0]}."]
    return []


def _exon_fields(gtf: Path) -> Iterator[tuple[int, list[str]]]:
    with open_input(gtf) as stream:
        for number, raw in enumerate(stream, 1):
            line = raw.decode(errors="replace").strip()
            if not line or line.startswith(("#", "track ", "browser ")):
                continue
            fields = line.split("\t")
            if len(fields) < 9 or not (fields[3].isdecimal() and fields[4].isdecimal()):
                raise MpirnaError(
                    f"{gtf}, line {number:,}: not nine tab-separated columns with positions in the fourth "
                    "and fifth. Is this a GTF file?"
                )
            if fields[2] == "exon":
                yield number, fields
