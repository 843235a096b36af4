"""The genes that are counted: the matrix's rows, and where they lie."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation.gtf import Feature, Skipped, read_features
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.genomics.intervals import merged

SPIKE_IN_BIOTYPE = "spike_in"
_POSITION_BITS = 32
_SIGNS_OF_A_GENE = ("exon", "CDS", "gene", "pseudogene", "ncRNA_gene")


@dataclass
class Genes:
    """In the order of the GTF file. A gene's number is its place in `ids`."""

    ids: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    contigs: list[str] = field(default_factory=list)
    biotypes: list[str] = field(default_factory=list)
    exons: dict[tuple[str, str], Ints] = field(default_factory=dict)
    """For each contig and strand, the distinct rows of (gene, start, end)."""
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, gtf: Path, kinds: Collection[str], attribute: str) -> Self:
        """Features of these `kinds` with one value of `attribute` make a gene."""
        genes, numbers, gene_lines = cls(), dict[str, int](), dict[str, Feature]()
        exons: dict[tuple[str, str], set[tuple[int, int, int]]] = {}
        skipped, counted, other_kind = Skipped(), set[str](), dict[str, str]()
        for feature in read_features(gtf, {*kinds, *_SIGNS_OF_A_GENE}, skipped):
            gene = feature.get(attribute)
            # Another attribute, such as GFF3's ID, may differ between the lines of one gene.
            owner = gene if attribute == "gene_id" else feature.get("gene_id") or gene
            if feature.kind not in kinds:
                if feature.kind == "gene":
                    gene_lines[gene] = feature
                if owner and other_kind.get(owner, "gene") == "gene":
                    other_kind[owner] = feature.kind
                continue
            if not gene:
                present = ", ".join(feature.attribute_names()) or "none"
                raise MpirnaError(
                    f"{gtf}, line {feature.line:,}: the {feature.kind} has no attribute {attribute}, which counts "
                    f"are summed by. It has: {present}. Name another in the counter's arguments, or use another GTF."
                )
            counted.add(owner)
            if numbers.setdefault(gene, len(numbers)) == len(genes.ids):
                described = feature._replace(
                    attributes=f"{feature.attributes}; {gene_lines.pop(gene, feature).attributes}"
                )
                name, biotype = described.get("gene_name", "gene"), described.get("gene_biotype", "gene_type")
                genes._add(gene, name or gene, feature.contig, biotype)
            exons.setdefault((feature.contig, feature.strand), set()).add((numbers[gene], feature.start, feature.end))
        for fault in filter(None, map(skipped.first_of_kind.get, kinds)):
            raise MpirnaError(f"{gtf}, {fault}. Reads are counted in this line, so correct it.")
        genes.warnings = _check_left_out(gtf, " or ".join(kinds), counted, other_kind)
        genes.exons = {place: np.array(sorted(rows), np.int64) for place, rows in exons.items()}
        return genes

    def add_spike_ins(self, lengths: dict[str, int]) -> None:
        """One gene for each of these contigs that has none."""
        described, taken = {contig for contig, _ in self.exons}, set(self.ids)
        for name in (name for name in lengths if name not in described):
            if name in taken:
                raise MpirnaError(f"--extra-fasta: {name} is also a gene in the GTF. Rename the sequence.")
            self.exons[name, "+"] = np.array([[len(self.ids), 0, lengths[name]]], np.int64)
            self._add(name, name, name, SPIKE_IN_BIOTYPE)

    def exon_by_exon(self) -> "Genes":
        """With each distinct exon of each gene as a gene of its own, named GENE:CONTIG:START-END:STRAND."""
        rows = sorted((tuple(row), place) for place, own in self.exons.items() for row in own.tolist())
        exons, spans = Genes(), defaultdict(list)
        for number, ((gene, start, end), (contig, strand)) in enumerate(rows):
            exons.ids.append(f"{self.ids[gene]}:{contig}:{start + 1}-{end}:{strand}")
            spans[contig, strand].append((number, start, end))
        exons.exons = {place: np.array(own, np.int64) for place, own in spans.items()}
        return exons

    def numbers_on(self, genome: Genome) -> dict[str, int]:
        """The number of each gene that has a whole exon on the genome. STAR leaves out the others."""
        lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
        parts = (rows[rows[:, 2] <= lengths.get(contig, 0), 0].tolist() for (contig, _), rows in self.exons.items())
        return {self.ids[number]: number for part in parts for number in part}

    def strand_warnings(self, gtf: Path, counter: str) -> list[str]:
        """For a counter that gets the exons without a strand on both."""
        parts = (rows[:, 0].tolist() for (_, strand), rows in self.exons.items() if strand not in ("+", "-"))
        if not (ids := [self.ids[number] for number in sorted({number for part in parts for number in part})]):
            return []
        return [f"{gtf}: {len(ids):,} gene(s) have no strand, so {counter} counts their reads of both: {_some(ids)}."]

    def exon_lengths(self) -> Ints:
        """The bases in each gene's exons, overlaps counted once."""
        lengths = np.zeros(len(self.ids), np.int64)
        for rows in self.exons.values():
            lifted = (rows[:, :1] << _POSITION_BITS) + rows[:, 1:]
            starts, ends = merged(lifted[:, 0], lifted[:, 1]).T
            np.add.at(lengths, starts >> _POSITION_BITS, ends - starts)
        return lengths

    def covered_sites(self, strand: str, genome: Genome) -> Ints:
        """The merged intervals of one strand's exons."""
        spans = zip(genome.names, genome.starts.tolist(), genome.lengths.tolist(), strict=True)
        parts = [
            np.minimum(rows[rows[:, 1] < length, 1:], length) + start
            for name, start, length in spans
            if (rows := self.exons.get((name, strand))) is not None
        ]
        return merged(*np.concatenate([np.empty((0, 2), np.int64), *parts]).T)

    def write_numbered(self, gtf: Path, needs_strands: bool = False) -> None:
        """A GTF file for counters: exon lines only, each with its gene's number as its gene_id."""
        with gtf.open("w", encoding="utf-8") as out:
            for (contig, strand), rows in self.exons.items():
                strands = ["+", "-"] if needs_strands and strand not in ("+", "-") else [strand]
                for (gene, start, end), side in product(rows.tolist(), strands):
                    out.write(Feature(contig, "exon", start, end, side, f'gene_id "{gene}";').text())

    def _add(self, gene: str, name: str, contig: str, biotype: str) -> None:
        self.ids.append(gene)
        self.names.append(name)
        self.contigs.append(contig)
        self.biotypes.append(biotype)


def _some(ids: Collection[str], most: int = 5) -> str:
    return ", ".join(islice(ids, most)) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


def _check_left_out(gtf: Path, kinds: str, counted: set[str], other_kind: dict[str, str]) -> list[str]:
    """`other_kind` has, for genes with lines that are not counted, the feature type of one."""
    left_out = {gene: kind for gene, kind in other_kind.items() if gene not in counted}
    fix = "Name another in the counter's arguments, or use another GTF."
    for kind, count in Counter(left_out.values()).most_common(1):
        fix = f"{count:,} gene(s) have {kind} lines: to count in those, add '-t {kind}' to the counter's arguments."
    if not counted:
        raise MpirnaError(f"{gtf}: no line has the feature type {kinds}, which reads are counted in. {fix}")
    if not left_out:
        return []
    share = f"{len(left_out):,} of {len(left_out) + len(counted):,} genes"
    return [f"{gtf}: {share} have no {kinds} line, and are left out of the counts: {_some(left_out)}. {fix}"]
