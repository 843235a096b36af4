"""The genes that are counted: the matrix's rows, and where they lie."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import Feature, read_features
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.genomics.intervals import merged

SPIKE_IN_BIOTYPE = "spike_in"
_POSITION_BITS = 32


@dataclass
class Genes:
    """In the order of the GTF file. A gene's number is its place in `ids`."""

    ids: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    contigs: list[str] = field(default_factory=list)
    biotypes: list[str] = field(default_factory=list)
    exons: dict[tuple[str, str], Ints] = field(default_factory=dict)
    """For each contig and strand, the distinct rows of (gene, start, end)."""

    @classmethod
    def read(cls, gtf: Path, kinds: Collection[str], attribute: str) -> Self:
        """Features of these `kinds` with one value of `attribute` make a gene."""
        genes, numbers, gene_lines = cls(), dict[str, int](), dict[str, Feature]()
        exons: dict[tuple[str, str], set[tuple[int, int, int]]] = {}
        for feature in read_features(gtf, {*kinds, "gene"}):
            gene = feature.get(attribute)
            if feature.kind not in kinds:
                gene_lines[gene] = feature
                continue
            if not gene:
                present = ", ".join(dict.fromkeys(re.findall(r"(?:^|;) *(\w+)", feature.attributes))) or "none"
                raise MpirnaError(
                    f"{gtf}, line {feature.line:,}: the {feature.kind} has no attribute {attribute}, which counts "
                    f"are summed by. It has: {present}. Name another in the counter's arguments, or use another GTF."
                )
            if numbers.setdefault(gene, len(numbers)) == len(genes.ids):
                described = feature._replace(
                    attributes=f"{feature.attributes} {gene_lines.pop(gene, feature).attributes}"
                )
                name, biotype = described.get("gene_name", "gene"), described.get("gene_biotype", "gene_type")
                genes._add(gene, name or gene, feature.contig, biotype)
            exons.setdefault((feature.contig, feature.strand), set()).add((numbers[gene], feature.start, feature.end))
        if not numbers:
            raise MpirnaError(
                f"{gtf}: no line has the feature type {' or '.join(kinds)}, which reads are counted in. "
                "Name another in the counter's arguments, or use another GTF."
            )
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

    def numbers_on(self, contigs: Collection[str]) -> dict[str, int]:
        """The number of each gene that has an exon on one of these contigs."""
        wanted = set(contigs)
        parts = (rows[:, 0].tolist() for (contig, _), rows in self.exons.items() if contig in wanted)
        return {self.ids[number]: number for part in parts for number in part}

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
        offsets = zip(genome.names, genome.starts.tolist(), strict=True)
        parts = [self.exons[name, strand][:, 1:] + start for name, start in offsets if (name, strand) in self.exons]
        return merged(*np.concatenate([np.empty((0, 2), np.int64), *parts]).T)

    def write_numbered(self, gtf: Path) -> None:
        """A GTF file for counters: exon lines only, each with its gene's number as its gene_id."""
        with gtf.open("w", encoding="utf-8") as out:
            for (contig, strand), rows in self.exons.items():
                for gene, start, end in rows.tolist():
                    out.write(Feature(contig, "exon", start, end, strand, f'gene_id "{gene}";').text())

    def _add(self, gene: str, name: str, contig: str, biotype: str) -> None:
        self.ids.append(gene)
        self.names.append(name)
        self.contigs.append(contig)
        self.biotypes.append(biotype)
