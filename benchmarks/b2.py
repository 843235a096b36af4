"""The reference of the benchmark B2. It has a human genome's shape, but so little sequence that its index takes 8 GB.

Genes lie side by side on islands of sequence, which are spread over contigs of N. A third of the islands are human.
"""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xopen import xopen

from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.vcf import header_of, sites_in, write_indexed
from mpirna.simulation.individual import random_bases

_AUTOSOMES = [249, 242, 198, 190, 182, 171, 159, 145, 138, 134, 135, 133, 114, 107, 102, 90, 83, 80, 59, 64, 47, 51]
MEGABASES = [*_AUTOSOMES, 156, 57]
CHROMOSOMES = {f"chr{name}": size * 10**6 for name, size in zip([*range(1, 23), "X", "Y"], MEGABASES, strict=True)}
SCAFFOLDS = {f"scaffold{number}": 80_000 for number in range(170)}
GENES = 60_000
EXPRESSED_GENES = 20_000
KNOWN_SITES = 20_000_000
EXONS = 7
"""The number of exons of each gene."""
TRANSCRIPTS = 4
"""The number of annotated transcripts of each gene."""
SKIPPING_SHARE = 0.4
"""The chance that a transcript other than a gene's first skips an exon."""
BASES_PER_EXON = 950
"""The room for an exon and the intron sequence around it."""
GENES_PER_ISLAND = 10
GENE_BASES = EXONS * BASES_PER_EXON
ISLAND_BASES = GENES_PER_ISLAND * GENE_BASES
ISLANDS = GENES // GENES_PER_ISLAND
CONTIG_MARGIN = 1000
"""The number of bases at each end of a contig that no island covers."""
NEW_JUNCTIONS = 5
"""Each expressed gene has a transcript that the annotation lacks, in which this many exons are longer."""
EXTENSION = 12
"""The number of bases by which those exons are longer."""


@dataclass(frozen=True)
class Gene:
    """A made-up gene, which can write itself as GTF."""

    number: int
    contig: str
    strand: str
    exons: list[list[int]]
    """The start and end of each exon on the contig, counted from zero."""

    def line(self, kind: str, start: int, end: int, transcript: int | None = None) -> str:
        """Return the GTF line of one feature. It is about as long as a line of GENCODE's."""
        name = f"GENE{self.number}"
        attributes = f'gene_type "protein_coding"; gene_name "{name}"; level 2; hgnc_id "HGNC:{self.number}";'
        if transcript is not None:
            number = self.number * 10 + transcript
            attributes = (
                f'transcript_id "SIMT{number:011}.1"; {attributes} transcript_type "protein_coding"; '
                f'transcript_name "{name}-20{transcript}"; exon_id "SIME{start:011}.1"; '
                f'protein_id "SIMP{number:011}.1"; transcript_support_level "1"; tag "basic"; tag "CCDS";'
            )
        first_columns = f"{self.contig}\tSIM\t{kind}\t{start + 1}\t{end}\t.\t{self.strand}\t."
        return f'{first_columns}\tgene_id "SIMG{self.number:011}.1"; {attributes}\n'

    def annotated(self, rng: np.random.Generator) -> Iterator[str]:
        """Yield the gene's lines in the annotation."""
        gene_start = self.exons[0][0]
        gene_end = self.exons[-1][1]
        yield self.line("gene", gene_start, gene_end)
        for transcript in range(TRANSCRIPTS):
            skipped = None
            if transcript > 0 and rng.random() < SKIPPING_SHARE:
                skipped = rng.integers(1, EXONS - 1)
            exons = [exon for index, exon in enumerate(self.exons) if index != skipped]
            utrs = [exons[0], exons[-1]] if transcript % 2 else [exons[0]]
            yield self.line("transcript", gene_start, gene_end, transcript)
            for kind, intervals in (("exon", exons), ("CDS", exons[1:-1]), ("UTR", utrs)):
                for start, end in intervals:
                    yield self.line(kind, start, end, transcript)

    def expressed(self) -> Iterator[str]:
        """Yield the exon lines of the two transcripts that reads come from: the first, and one that is unannotated."""
        for index, (start, end) in enumerate(self.exons):
            yield self.line("exon", start, end, 0)
            extension = EXTENSION if index < NEW_JUNCTIONS else 0
            yield self.line("exon", start, end + extension, TRANSCRIPTS)


def write_reference(data: Path, folder: Path, seed: int = 2) -> None:
    """Write genome.fa, genes.gtf.gz, and expressed.gtf.gz, which has the transcripts that reads come from."""
    rng = np.random.default_rng(seed)
    genes: list[Gene] = []
    islands = _islands(data, rng)
    contigs = CHROMOSOMES | SCAFFOLDS
    with (folder / "joined.fa").open("wb") as fasta:
        for (contig, length), island_count in zip(contigs.items(), _island_counts(), strict=True):
            bases = np.full(length, ord("N"), np.uint8)
            last_start = length - ISLAND_BASES - CONTIG_MARGIN
            for start in np.linspace(CONTIG_MARGIN, last_start, island_count, dtype=int).tolist():
                bases[start : start + ISLAND_BASES] = next(islands)
                for gene_start in range(start, start + ISLAND_BASES, GENE_BASES):
                    genes.append(_plant_gene(len(genes), contig, gene_start, bases, rng))
            fasta.writelines([f">{contig}\n".encode(), bases.data, b"\n"])
    write_genome(folder / "joined.fa", folder / "genome.fa")
    (folder / "joined.fa").unlink()
    with xopen(folder / "genes.gtf.gz", "wt", compresslevel=1) as gtf:
        gtf.writelines(line for gene in genes for line in gene.annotated(rng))
    with xopen(folder / "expressed.gtf.gz", "wt", compresslevel=1) as gtf:
        chosen = np.sort(rng.choice(len(genes), EXPRESSED_GENES, replace=False))
        gtf.writelines(line for number in chosen for line in genes[number].expressed())


def write_known_sites(genome: Genome, planted: Path, out: Path, seed: int = 3) -> None:
    """Write a VCF of known sites: the `planted` records, among random SNPs that the individual does not have."""
    rng = np.random.default_rng(seed)
    planted_sites = sites_in(planted, genome)
    with gzip.open(planted) as lines:
        refs_and_alts = (line.split(b"\t")[3:5] for line in lines if not line.startswith(b"#"))
        planted_alleles = dict(zip(planted_sites.tolist(), refs_and_alts, strict=True))
    snp_share = (KNOWN_SITES - len(planted_alleles)) / (GENES * GENE_BASES)
    transitions = {ref: [bytes([ref]), bytes([alt])] for ref, alt in zip(b"ACGT", b"GTAC", strict=True)}

    def records(contig: bytes, contig_start: int, sites: np.ndarray) -> Iterator[bytes]:
        for site, base in zip(sites.tolist(), genome.bases[sites].tolist(), strict=True):
            ref, alt = planted_alleles.get(site, transitions[base])
            position = site - contig_start + 1
            yield b"%b\t%d\trs%d\t%b\t%b\t.\t.\tRS=%d\n" % (contig, position, site, ref, alt, site // 2)

    def text() -> Iterator[bytes]:
        yield from header_of(planted)[:-1]
        yield b'##INFO=<ID=RS,Number=1,Type=Integer,Description="The number in the ID">\n'
        yield b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        for (contig, start), length in zip(genome.start_of.items(), genome.lengths.tolist(), strict=True):
            end = start + length
            sites = start + np.flatnonzero(genome.bases[start:end] != ord("N"))
            sites = sites[rng.random(len(sites)) < snp_share]
            planted_on_contig = planted_sites[(start <= planted_sites) & (planted_sites < end)]
            yield b"".join(records(contig, start, np.union1d(sites, planted_on_contig)))

    write_indexed(out, text(), genome)


def _island_counts() -> list[int]:
    """Return each contig's number of islands. A scaffold has one, and the chromosomes share the rest by length."""
    islands_per_base = (ISLANDS - len(SCAFFOLDS)) / sum(CHROMOSOMES.values())
    islands_before = np.rint(np.cumsum([0, *CHROMOSOMES.values()]) * islands_per_base)
    on_chromosomes = np.diff(islands_before).astype(int).tolist()
    return on_chromosomes + [1] * len(SCAFFOLDS)


def _islands(data: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the islands' bases in random order. They are human as far as that sequence goes, and otherwise random."""
    lines = []
    for name in ("chr20.fa.gz", "chrX_70M.fa.gz"):
        with xopen(data / "human" / name, "rb") as fasta:
            lines += [line.strip().upper() for line in fasta if not line.startswith(b">")]
    human = np.frombuffer(b"".join(lines), np.uint8)
    human = human[np.isin(human, list(b"ACGT"))]
    for start in rng.permutation(ISLANDS) * ISLAND_BASES:
        if start + ISLAND_BASES <= len(human):
            yield human[start : start + ISLAND_BASES]
        else:
            yield random_bases(ISLAND_BASES, rng)


def _plant_gene(number: int, contig: str, gene_start: int, bases: np.ndarray, rng: np.random.Generator) -> Gene:
    """Return a gene with random exons, and write the canonical splice motifs of its introns into `bases`."""
    starts = gene_start + BASES_PER_EXON * np.arange(EXONS) + rng.integers(50, 300, EXONS)
    ends = starts + rng.integers(80, 400, EXONS)
    strand = "+-"[rng.integers(2)]
    left_motif, right_motif = (b"GT", b"AG") if strand == "+" else (b"CT", b"AC")
    intron_starts = ends[:-1]
    intron_ends = starts[1:]
    motifs = [(intron_starts, left_motif), (intron_starts + EXTENSION, left_motif), (intron_ends - 2, right_motif)]
    for positions, motif in motifs:
        bases[positions] = motif[0]
        bases[positions + 1] = motif[1]
    return Gene(number, contig, strand, np.column_stack([starts, ends]).tolist())
