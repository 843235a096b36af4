"""A droplet library of two donors' cells among empty droplets, with errors in barcodes and UMIs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xopen import xopen

from mpirna.formats.annotation import read_exons
from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.genome import Genome
from mpirna.simulation.individual import build_haplotype, plant_variants, random_bases, write_variants
from mpirna.simulation.sample import SampleRecipe, expressed_transcripts, molecules_of, spliced_and_not
from mpirna.simulation.sequencer import BATCH, COMPLEMENT, digits, read_with_errors, repeated

CDNA_LENGTH, READS_PER_MOLECULE = 91, 2
AMBIENT_SHARE, CELL_SIZE_SIGMA, CELL_TYPES = 0.2, 1.0, 3
MISCALLED_SHARE, CHIMERIC_SHARE, ADAPTOR_SHARE = 0.08, 0.02, 0.05
SWITCH_OLIGO = np.frombuffer(b"AAGCAGTGGTATCAACGCAGAGTACATGGG", np.uint8)


@dataclass(frozen=True)
class Droplets:
    reads: int
    cells: int
    empty: int
    listed: int
    """Barcodes in the kit's list, beside those of the droplets."""
    barcode_bases: int = 16
    umi_bases: int = 12
    is_reverse: bool = False
    seed: int = 1


def simulate_droplets(genome: Genome, gtf: Path, recipe: Droplets, folder: Path) -> None:
    """It writes R1.fastq.gz, R2.fastq.gz, barcodes.txt, and the variants of either donor as donors.vcf.gz."""
    rng = np.random.default_rng(recipe.seed)
    barcodes = _barcodes(recipe, rng)
    (folder / "barcodes.txt").write_bytes(np.hstack([barcodes, repeated(b"\n", barcodes)]).tobytes())
    pool, droplets, starts, is_minus = _molecules(genome, gtf, recipe, rng, folder)
    umis = random_bases(len(droplets) * recipe.umi_bases, rng).reshape(len(droplets), -1)
    with (
        xopen(folder / "R1.fastq.gz", "wb", threads=0) as first,
        xopen(folder / "R2.fastq.gz", "wb", threads=0) as second,
    ):
        for at in range(0, recipe.reads, BATCH):
            chosen = rng.integers(0, len(droplets), min(BATCH, recipe.reads - at))
            source = np.where(rng.random(len(chosen)) < CHIMERIC_SHARE, rng.permutation(chosen), chosen)
            cdna = pool[starts[source, None] + np.arange(CDNA_LENGTH)]
            cdna = np.where((is_minus[source] != recipe.is_reverse)[:, None], COMPLEMENT[cdna[:, ::-1]], cdna)
            cdna[rng.random(len(chosen)) < ADAPTOR_SHARE, : len(SWITCH_OLIGO)] = SWITCH_OLIGO
            cdna[rng.random(len(chosen)) < ADAPTOR_SHARE, -40:] = ord("A")
            tags = _miscalled(np.hstack([barcodes[droplets[chosen]], umis[chosen]]), rng)
            name = [repeated(b"@read", chosen), digits(at + np.arange(len(chosen)), 9), repeated(b"\n", chosen)]
            for out, (bases, qualities) in ((first, tags), (second, read_with_errors(cdna, rng))):
                rest = [bases, repeated(b"\n+\n", chosen), qualities + 33, repeated(b"\n", chosen)]
                out.write(np.hstack([*name, *rest]).tobytes())


def _barcodes(recipe: Droplets, rng: np.random.Generator) -> Bytes:
    """The cells' come first. Many others differ from a cell's in two bases, so that an error can point to both."""
    count, bases = recipe.cells + recipe.empty + recipe.listed, recipe.barcode_bases
    barcodes = np.column_stack([random_bases(count, rng) for _ in range(bases)])
    near = barcodes[recipe.cells :][: min(recipe.empty // 2, 20 * recipe.cells)]
    near[:] = barcodes[rng.integers(0, recipe.cells, len(near))]
    for _ in range(2):
        near[np.arange(len(near)), rng.integers(0, bases, len(near))] = random_bases(len(near), rng)
    return barcodes


def _molecules(
    genome: Genome, gtf: Path, recipe: Droplets, rng: np.random.Generator, folder: Path
) -> tuple[Bytes, Ints, Ints, Ints]:
    """All RNA, and for each captured molecule its droplet, where its read starts, and whether its gene is on minus."""
    transcripts, weights = expressed_transcripts(genome, gtf, SampleRecipe(), rng)
    donors = [plant_variants(genome, rng) for _ in range(2)]
    either = sorted((variant for own in donors for variant in own), key=lambda variant: variant.site)
    write_variants(folder / "donors.vcf.gz", genome, either, ["."] * len(either))
    pool, rnas = molecules_of([build_haplotype(genome, own, which) for own in donors for which in (0, 1)], transcripts)
    offsets = dict(zip(genome.names, genome.starts.tolist(), strict=True))
    minus = {offsets[exon.contig] + exon.start for exon in read_exons(gtf) if exon.strand == "-"}
    is_minus = np.tile([exons[0, 0] in minus for exons in transcripts], 2 * 4)

    count = recipe.reads // READS_PER_MOLECULE
    sizes = rng.lognormal(0, CELL_SIZE_SIGMA, recipe.cells)
    droplets = rng.choice(recipe.cells, count, p=sizes / sizes.sum())
    kinds, donor = droplets % CELL_TYPES, droplets // CELL_TYPES % 2
    is_ambient, chosen = rng.random(count) < AMBIENT_SHARE, np.empty(count, np.int64)
    droplets[is_ambient] = recipe.cells + rng.integers(0, recipe.empty, is_ambient.sum())
    for kind in range(CELL_TYPES):
        own = spliced_and_not(weights * rng.lognormal(0, 1, len(weights)))
        chosen[kinds == kind] = rng.choice(len(own), (kinds == kind).sum(), p=own / own.sum())
    chosen += (2 * donor + rng.integers(0, 2, count)) * 2 * len(transcripts)
    return pool, droplets, rnas[chosen, 0] + rng.integers(0, rnas[chosen, 1] - CDNA_LENGTH + 1), is_minus[chosen]


def _miscalled(bases: Bytes, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
    """With more errors, of low quality and some of them N."""
    bases, qualities = read_with_errors(bases, rng)
    reads = rng.integers(0, len(bases), round(MISCALLED_SHARE * len(bases)))
    cycles = rng.integers(0, bases.shape[1], len(reads))
    bases[reads, cycles] = np.frombuffer(b"ACGTN", np.uint8)[rng.integers(0, 5, len(reads))]
    qualities[reads, cycles] = rng.choice([2, 11, 25, 37], len(reads))
    return bases, qualities
