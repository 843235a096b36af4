"""The lines of a GTF or GFF3 file."""

import re
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import LONGEST_CONTIG, Genome, contig_mismatch
from mpirna.formats.gff3 import Hierarchy, is_gff3

_ROWS_FOR_DIALECT = 20


class Feature(NamedTuple):
    contig: str
    kind: str
    start: int
    """From zero; `end` is one past the last base."""
    end: int
    strand: str
    attributes: str
    line: int = 0

    def get(self, *keys: str) -> str:
        """The value of the first of these attributes that it has."""
        for key in keys:
            if found := _attribute(key).search(self.attributes):
                return found[1] or found[2] or ""
        return ""

    def text(self) -> str:
        return f"{self.contig}\t.\t{self.kind}\t{self.start + 1}\t{self.end}\t.\t{self.strand}\t.\t{self.attributes}\n"


@cache
def _attribute(key: str) -> re.Pattern[str]:
    name = re.escape(key)
    # Starting with the literal lets the search skip ahead; the look-behind then makes it a whole word.
    return re.compile(rf'{name}(?<!\w{name}) +(?:"([^"]*)"|([^;\s]+))')


class Exon(NamedTuple):
    contig: str
    start: int
    end: int
    strand: str
    gene: str
    transcript: str
    line: int


def read_exons(gtf: Path) -> Iterator[Exon]:
    for exon in read_features(gtf, ["exon"]):
        if not (transcript := exon.get("transcript_id")):
            raise MpirnaError(
                f"{gtf}, line {exon.line:,}: the exon has no transcript_id, or in GFF3 no Parent. Add it."
            )
        yield Exon(
            exon.contig, exon.start, exon.end, exon.strand, exon.get("gene_id") or transcript, transcript, exon.line
        )


def write_exon_lines(gtf: Path, spike_ins: dict[str, int], out: Path) -> None:
    """The lines that aligners read, as plain text. A spike-in that has none becomes one exon of its length."""
    lacking = dict(spike_ins)
    with out.open("w", encoding="utf-8") as stream:
        for exon in read_features(gtf, ["exon"]):
            lacking.pop(exon.contig, None)
            stream.write(exon.text())
        for name, length in lacking.items():
            stream.write(Feature(name, "exon", 0, length, "+", f'gene_id "{name}"; transcript_id "{name}";').text())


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
        raise MpirnaError(f"{gtf}: no line has the feature type 'exon'. --gtf takes GTF or GFF3 with exons.")
    unknown = [contig for contig in contigs if contig not in lengths]
    if len(unknown) == len(contigs):
        raise MpirnaError(f"{gtf}: {contig_mismatch(unknown, genome)}")
    if unknown:
        return [f"{gtf}: left out {len(unknown):,} contigs that the genome lacks, such as {unknown[0]}."]
    return []


def read_features(gtf: Path, kinds: Collection[str]) -> Iterator[Feature]:
    """With attributes as GTF writes them. A GFF3 feature comes once for each of its parents."""
    hierarchy = None
    if any(is_gff3(fields[8]) for _, fields in islice(_rows(gtf), _ROWS_FOR_DIALECT)):
        hierarchy = Hierarchy((fields[2], fields[8]) for _, fields in _rows(gtf))
    for number, fields in _rows(gtf):
        if fields[2] in kinds:
            start, end = int(fields[3]) - 1, int(fields[4])
            if not 0 <= start < end <= LONGEST_CONTIG:
                raise MpirnaError(
                    f"{gtf}, line {number:,}: the start is 0 or after the end, or no contig is so long. Correct it."
                )
            for attributes in hierarchy.gtf_attributes(fields[8]) if hierarchy else [fields[8]]:
                yield Feature(fields[0], fields[2], start, end, fields[6], attributes, number)


def _rows(gtf: Path) -> Iterator[tuple[int, list[str]]]:
    lines = (line for block in line_blocks(gtf) for line in block.decode(errors="replace").split("\n")[:-1])
    for number, line in enumerate(map(str.strip, lines), 1):
        if line == "##FASTA":
            return
        if not line or line.startswith(("#", "track ", "browser ")):
            continue
        fields = line.split("\t")
        if len(fields) < 9 or not (_is_position(fields[3]) and _is_position(fields[4])):
            raise MpirnaError(
                f"{gtf}, line {number:,}: not nine tab-separated columns with positions in the fourth "
                "and fifth. Is this a GTF or GFF3 file?"
            )
        yield number, fields


def _is_position(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
