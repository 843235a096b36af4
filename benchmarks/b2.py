"""B2's reference: a human's shape, with little enough sequence that its index takes 8 GB.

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
GENES, EXPRESSED_GENES, KNOWN_SITES = 60_000, 20_000, 20_000_000
EXONS, TRANSCRIPTS, BASES_PER_EXON, GENES_PER_ISLAND = 7, 4, 950, 10
GENE_BASES = EXONS * BASES_PER_EXON
ISLAND_BASES = GENES_PER_ISLAND * GENE_BASES
NEW_JUNCTIONS, EXTENSION = 5, 12
"""Each expressed gene has a transcript that the annotation lacks, with so many exons longer by so many bases."""


@dataclass(frozen=True)
class Gene:
    number: int
    contig: str
    strand: str
    exons: list[list[int]]
    """From zero, on the contig."""

    def line(self, kind: str, start: int, end: int, transcript: int | None = None) -> str:
        """About as long as GENCODE's."""
        name, number = f"GENE{self.number}", self.number * 10 + (transcript or 0)
        text = f'gene_type "protein_coding"; gene_name "{name}"; level 2; hgnc_id "HGNC:{self.number}";'
        if transcript is not None:
            text = (
                f'transcript_id "SIMT{number:011}.1"; {text} transcript_type "protein_coding"; '
                f'transcript_name "{name}-20{transcript}"; exon_id "SIME{start:011}.1"; '
                f'protein_id "SIMP{number:011}.1"; transcript_support_level "1"; tag "basic"; tag "CCDS";'
            )
        place = f"{self.contig}\tSIM\t{kind}\t{start + 1}\t{end}\t.\t{self.strand}\t."
        return f'{place}\tgene_id "SIMG{self.number:011}.1"; {text}\n'

    def annotated(self, rng: np.random.Generator) -> Iterator[str]:
        (first, _), (_, last) = self.exons[0], self.exons[-1]
        yield self.line("gene", first, last)
        for transcript in range(TRANSCRIPTS):
            skipped = rng.integers(1, EXONS - 1) if transcript and rng.random() < 0.4 else None
            exons = [exon for place, exon in enumerate(self.exons) if place != skipped]
            yield self.line("transcript", first, last, transcript)
            for kind, parts in (
                ("exon", exons),
                ("CDS", exons[1:-1]),
                ("UTR", exons[:1] + exons[-1:] * (transcript % 2)),
            ):
                yield from (self.line(kind, *part, transcript) for part in parts)

    def expressed(self) -> Iterator[str]:
        for place, (start, end) in enumerate(self.exons):
            yield self.line("exon", start, end, 0)
            yield self.line("exon", start, end + EXTENSION * (place < NEW_JUNCTIONS), TRANSCRIPTS)


def write_reference(data: Path, folder: Path, seed: int = 2) -> None:
    """genome.fa, genes.gtf.gz, and the transcripts that reads come from as expressed.gtf.gz."""
    rng, genes = np.random.default_rng(seed), list[Gene]()
    islands = _islands(data, rng)
    per_base = (GENES // GENES_PER_ISLAND - len(SCAFFOLDS)) / sum(CHROMOSOMES.values())
    counts = np.diff(np.rint(np.cumsum([0, *CHROMOSOMES.values()]) * per_base)).astype(int).tolist()
    with (folder / "joined.fa").open("wb") as fasta:
        for (contig, length), count in zip(
            (CHROMOSOMES | SCAFFOLDS).items(), counts + [1] * len(SCAFFOLDS), strict=True
        ):
            bases = np.full(length, ord("N"), np.uint8)
            for start in np.linspace(1000, length - ISLAND_BASES - 1000, count, dtype=int).tolist():
                bases[start : start + ISLAND_BASES] = next(islands)
                for at in range(start, start + ISLAND_BASES, GENE_BASES):
                    genes.append(_planted(len(genes), contig, at, bases, rng))
            fasta.writelines([f">{contig}\n".encode(), bases.data, b"\n"])
    write_genome(folder / "joined.fa", folder / "genome.fa")
    (folder / "joined.fa").unlink()
    with xopen(folder / "genes.gtf.gz", "wt", compresslevel=1) as gtf:
        gtf.writelines(line for gene in genes for line in gene.annotated(rng))
    with xopen(folder / "expressed.gtf.gz", "wt", compresslevel=1) as gtf:
        chosen = np.sort(rng.choice(len(genes), EXPRESSED_GENES, replace=False))
        gtf.writelines(line for number in chosen for line in genes[number].expressed())


def write_known_sites(genome: Genome, planted: Path, out: Path, seed: int = 3) -> None:
    """The `planted` records among SNPs that the individual does not have."""
    rng, own_sites = np.random.default_rng(seed), sites_in(planted, genome)
    with gzip.open(planted) as lines:
        alleles = dict(
            zip(own_sites.tolist(), (line.split(b"\t")[3:5] for line in lines if line[:1] != b"#"), strict=True)
        )
    share = (KNOWN_SITES - len(alleles)) / (GENES * GENE_BASES)
    snps = {ref: [bytes([ref]), bytes([alt])] for ref, alt in zip(b"ACGT", b"GTAC", strict=True)}

    def text() -> Iterator[bytes]:
        yield from header_of(planted)[:-1]
        yield b'##INFO=<ID=RS,Number=1,Type=Integer,Description="The number in the ID">\n'
        yield b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        for (name, start), length in zip(genome.start_of.items(), genome.lengths.tolist(), strict=True):
            sites = start + np.flatnonzero(genome.bases[start : start + length] != ord("N"))
            own = own_sites[(start <= own_sites) & (own_sites < start + length)]
            sites = np.union1d(sites[rng.random(len(sites)) < share], own)
            yield b"".join(
                b"%b\t%d\trs%d\t%b\t%b\t.\t.\tRS=%d\n"
                % (name, site - start + 1, site, *alleles.get(site, snps[base]), site // 2)
                for site, base in zip(sites.tolist(), genome.bases[sites].tolist(), strict=True)
            )

    write_indexed(out, text(), genome)


def _islands(data: Path, rng: np.random.Generator) -> Iterator[np.ndarray]:
    parts = []
    for name in ("chr20.fa.gz", "chrX_70M.fa.gz"):
        with xopen(data / "human" / name, "rb") as fasta:
            parts += [line.strip().upper() for line in fasta if line[:1] != b">"]
    human = np.frombuffer(b"".join(parts), np.uint8)
    human = human[np.isin(human, list(b"ACGT"))]
    for at in rng.permutation(GENES // GENES_PER_ISLAND) * ISLAND_BASES:
        yield human[at : at + ISLAND_BASES] if at + ISLAND_BASES <= len(human) else random_bases(ISLAND_BASES, rng)


def _planted(number: int, contig: str, at: int, bases: np.ndarray, rng: np.random.Generator) -> Gene:
    """Its introns get the usual first and last two bases."""
    starts = at + BASES_PER_EXON * np.arange(EXONS) + rng.integers(50, 300, EXONS)
    ends, strand = starts + rng.integers(80, 400, EXONS), "+-"[rng.integers(2)]
    left, right = (b"GT", b"AG") if strand == "+" else (b"CT", b"AC")
    for places, motif in ((ends[:-1], left), (ends[:-1] + EXTENSION, left), (starts[1:] - 2, right)):
        bases[places], bases[places + 1] = motif
    return Gene(number, contig, strand, np.column_stack([starts, ends]).tolist())
