"""The genes that are counted: the matrix's rows, and where they lie."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation.gtf import Feature, Lines, Skipped, read_as_gtf
from mpirna.formats.arrays import Ints, Mask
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
    def read(cls, gtf: Path, kinds: Collection[str], attribute: str, cds_genes: Collection[str] = ()) -> Self:
        """Features of these `kinds` with one value of `attribute` make a gene. So do the CDS lines of `cds_genes`."""
        genes, numbers, gene_lines = cls(), dict[int, int](), dict[str, Feature]()
        exons, skipped = defaultdict[tuple[str, str], list[Ints]](list), Skipped()
        counted, other_kind = set[str](), dict[str, str]()
        for lines in read_as_gtf(gtf, {*kinds, *_SIGNS_OF_A_GENE}, skipped):
            codes, texts = lines.values(attribute), lines.words.texts
            # Another attribute, such as GFF3's ID, may differ between the lines of one gene.
            owners = codes if attribute == "gene_id" else lines.values("gene_id")
            is_news = _are_first_of_their_kind(codes, owners, lines.rows["kind"]) | lines.are_of(["gene"])
            is_counted = lines.are_of(kinds) | lines.are_cds_of(cds_genes)
            columns = (column[is_news].tolist() for column in (codes, owners, is_counted))
            for code, owner_code, counts, feature in zip(*columns, lines.take(is_news).features(), strict=True):
                gene, owner = texts[code], texts[owner_code] or texts[code]
                if not counts:
                    if feature.kind == "gene":
                        gene_lines[gene] = feature
                    if owner and other_kind.get(owner, "gene") == "gene":
                        other_kind[owner] = feature.kind
                elif not gene:
                    present = ", ".join(feature.attribute_names()) or "none"
                    without_cds = "" if feature.kind in kinds else " With '-t exon' there, no CDS line is counted."
                    raise MpirnaError(
                        f"{gtf}, line {feature.line:,}: the {feature.kind} has no attribute {attribute}, which counts "
                        f"are summed by. It has: {present}. "
                        f"Name another in the counter's arguments, or use another GTF.{without_cds}"
                    )
                else:
                    counted.add(owner)
                    if numbers.setdefault(code, len(numbers)) == len(genes.ids):
                        genes._add_described(gene, feature, gene_lines.pop(gene, feature))
            for place, rows in _by_place(
                lines.take(is_counted), list(map(numbers.__getitem__, codes[is_counted].tolist()))
            ):
                exons[place].append(rows)
        for fault in filter(None, map(skipped.first_of_kind.get, [*kinds, *(["CDS"] if cds_genes else [])])):
            raise MpirnaError(f"{gtf}, {fault}. Reads are counted in this line, so correct it.")
        genes.warnings = _check_left_out(gtf, " or ".join(kinds), counted, other_kind)
        genes.exons = {place: _distinct(np.concatenate(parts)) for place, parts in exons.items()}
        return genes

    def save(self, folder: Path) -> None:
        """Without its warnings."""
        places = [(*place, len(rows)) for place, rows in self.exons.items()]
        (folder / "genes.json").write_text(json.dumps([self.ids, self.names, self.contigs, self.biotypes, places]))
        np.save(folder / "exons.npy", np.concatenate(list(self.exons.values())))

    @classmethod
    def load(cls, folder: Path, warnings: list[str]) -> Self:
        ids, names, contigs, biotypes, places = json.loads((folder / "genes.json").read_text())
        parts = np.split(np.load(folder / "exons.npy"), np.cumsum([count for _, _, count in places])[:-1])
        exons = {(contig, strand): rows for (contig, strand, _), rows in zip(places, parts, strict=True)}
        return cls(ids, names, contigs, biotypes, exons, warnings)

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

    def with_exons_at(self, sites: Ints, genome: Genome) -> Ints:
        """Two rows: each gene that has an exon at one of these sorted sites, and that site's place among them."""
        pairs, lengths = [np.empty((0, 2), np.int64)], dict(zip(genome.names, genome.lengths.tolist(), strict=True))
        for (contig, _), rows in self.exons.items():
            edges = genome.start_of.get(contig.encode(), 0) + np.minimum(rows[:, 1:], lengths.get(contig, 0))
            firsts, stops = np.searchsorted(sites, edges).T
            exons = np.repeat(np.arange(len(rows)), stops - firsts)
            places = stops[exons] + np.arange(len(exons)) - np.cumsum(stops - firsts)[exons]
            pairs.append(np.column_stack([rows[exons, 0], places]))
        return _distinct(np.concatenate(pairs)).T

    def spans(self) -> list[tuple[int, int, str]]:
        """Each gene's first base from one, its last, and its strand. Of several places, the one that is met first."""
        found: dict[int, tuple[int, int, str]] = {}
        for (contig, strand), rows in self.exons.items():
            firsts = np.flatnonzero(np.diff(rows[:, 0], prepend=-1))
            spans = rows[firsts, 0], rows[firsts, 1] + 1, np.maximum.reduceat(rows[:, 2], firsts)
            for gene, start, end in zip(*(column.tolist() for column in spans), strict=True):
                if self.contigs[gene] == contig:
                    found.setdefault(gene, (start, end, strand))
        return [found[gene] for gene in range(len(self.ids))]

    def write_numbered(self, gtf: Path, needs_strands: bool = False) -> None:
        """A GTF file for counters: exon lines only, each with its gene's number as its gene_id."""
        with gtf.open("w", encoding="utf-8") as out:
            for (contig, strand), rows in self.exons.items():
                strands = ["+", "-"] if needs_strands and strand not in ("+", "-") else [strand]
                for (gene, start, end), side in product(rows.tolist(), strands):
                    out.write(Feature(contig, "exon", start, end, side, f'gene_id "{gene}";').text())

    def _add_described(self, gene: str, first_exon: Feature, own_line: Feature) -> None:
        both = first_exon._replace(attributes=f"{first_exon.attributes}; {own_line.attributes}")
        self._add(gene, both.get("gene_name", "gene") or gene, both.contig, both.get("gene_biotype", "gene_type"))

    def _add(self, gene: str, name: str, contig: str, biotype: str) -> None:
        self.ids.append(gene)
        self.names.append(name)
        self.contigs.append(contig)
        self.biotypes.append(biotype)


def _are_first_of_their_kind(*columns: Ints) -> Mask:
    """Which rows differ from all before them."""
    order, are_first = np.lexsort(columns), np.zeros(len(columns[0]), np.bool_)
    are_first[order] = np.diff(np.array(columns)[:, order], prepend=-1).any(axis=0)
    return are_first


def _distinct(rows: Ints) -> Ints:
    """In order."""
    rows = rows[np.lexsort(rows.T[::-1])]
    distinct: Ints = rows[np.diff(rows, axis=0, prepend=-1).any(axis=1)]
    return distinct


def _by_place(exons: Lines, genes: list[int]) -> Iterator[tuple[tuple[str, str], Ints]]:
    """Each contig and strand, in the order of the lines, with its rows of (gene, start, end)."""
    contigs, strands, texts = exons.rows["contig"], exons.rows["strand"], exons.words.texts
    rows = np.column_stack([genes, exons.rows["start"] - 1, exons.rows["end"]])
    order = np.lexsort((strands, contigs))
    groups = np.split(order, np.flatnonzero(_are_first_of_their_kind(contigs, strands)[order]))[1:]
    for group in sorted(groups, key=lambda group: group[0]):
        yield (texts[contigs[group[0]]], texts[strands[group[0]]]), rows[group]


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
