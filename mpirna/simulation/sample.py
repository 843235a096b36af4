"""An RNA-seq library of a simulated individual, for any genome and annotation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mpirna.formats.annotation import read_exons
from mpirna.formats.arrays import Bytes, Floats, Ints
from mpirna.formats.genome import Genome
from mpirna.simulation.individual import Haplotype, build_haplotype, plant_variants, write_variants
from mpirna.simulation.sequencer import READ_LENGTH, sequence_fragments

EXPRESSION_SIGMA = 2.0
UNSPLICED_SHARE = 0.08
PCR_COPY_SHARE = 0.12
FRAGMENT_MEAN, FRAGMENT_DEVIATION = 240, 60
KNOWN_SHARE = 0.9
DEEP_GENE_LENGTH = 2000
SHORTEST_TRANSCRIPT = 150


@dataclass(frozen=True)
class SampleRecipe:
    pairs: int = 1_000_000
    seed: int = 1
    gene_share: float = 1.0
    """The share of genes that are expressed."""
    deep_share: float = 0.0
    """The share of reads that come from one transcript of about 2 kb."""


@dataclass(frozen=True)
class SimulatedSample:
    reads: tuple[Path, Path]
    truth: Path
    known_sites: Path

    @classmethod
    def at(cls, folder: Path) -> "SimulatedSample":
        reads = (folder / "reads_1.fastq.gz", folder / "reads_2.fastq.gz")
        return cls(reads, folder / "truth.vcf.gz", folder / "known.vcf.gz")


def simulate_sample(genome: Genome, gtf: Path, recipe: SampleRecipe, folder: Path) -> SimulatedSample:
    rng = np.random.default_rng(recipe.seed)
    sample = SimulatedSample.at(folder)
    variants = plant_variants(genome, rng)
    transcripts, weights = expressed_transcripts(genome, gtf, recipe, rng)

    exonic = np.zeros(genome.size, np.bool_)
    for start, end in np.concatenate(transcripts):
        exonic[start:end] = True
    write_variants(sample.truth, genome, variants, ["EXONIC" if exonic[v.site] else "." for v in variants])
    known = [variant for variant in variants if rng.random() < KNOWN_SHARE]
    write_variants(sample.known_sites, genome, known, ["."] * len(known))

    pool, molecules = molecules_of([build_haplotype(genome, variants, which) for which in (0, 1)], transcripts)
    molecule_weights = np.tile(spliced_and_not(weights), 2)
    sequence_fragments(pool, fragments_of(molecules, molecule_weights, recipe.pairs, rng), sample.reads, rng)
    return sample


def expressed_transcripts(
    genome: Genome, gtf: Path, recipe: SampleRecipe, rng: np.random.Generator
) -> tuple[list[Ints], Floats]:
    """Each transcript's exons as rows of sites, and its share of the reads."""
    starts = dict(zip(genome.names, genome.starts.tolist(), strict=True))
    genes: dict[str, dict[tuple[str, str], list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for exon in read_exons(gtf):
        offset = starts[exon.contig]
        genes[exon.gene][exon.contig, exon.transcript].append((offset + exon.start, offset + exon.end))
    transcripts, levels = [], []
    for isoforms in genes.values():
        level, expressed = rng.lognormal(0, EXPRESSION_SIGMA), rng.random() < recipe.gene_share
        for exons in isoforms.values():
            if expressed and sum(end - start for start, end in exons) >= SHORTEST_TRANSCRIPT:
                transcripts.append(np.array(sorted(exons), np.int64))
                levels.append(level / len(isoforms))
    lengths = np.array([np.diff(exons).sum() for exons in transcripts])
    weights = np.array(levels) * lengths
    weights *= (1 - recipe.deep_share) / weights.sum()
    weights[np.abs(lengths - DEEP_GENE_LENGTH).argmin()] += recipe.deep_share
    return transcripts, weights


def molecules_of(haplotypes: Sequence[Haplotype], transcripts: Sequence[Ints]) -> tuple[Bytes, Ints]:
    """All RNA in one array, and each molecule's (start, length): per haplotype, unspliced and then spliced."""
    molecules = []
    for haplotype in haplotypes:
        placed = [haplotype.place(exons) for exons in transcripts]
        molecules += [haplotype.bases[exons[0, 0] : exons[-1, 1]] for exons in placed]
        molecules += [np.concatenate([haplotype.bases[a:b] for a, b in exons]) for exons in placed]
    lengths = np.array([len(molecule) for molecule in molecules])
    return np.concatenate(molecules), np.column_stack([np.cumsum(lengths) - lengths, lengths])


def spliced_and_not(weights: Floats) -> Floats:
    """From the transcripts' weights to those of one haplotype's molecules."""
    return np.concatenate([weights * UNSPLICED_SHARE, weights * (1 - UNSPLICED_SHARE)])


def fragments_of(molecules: Ints, weights: Floats, pairs: int, rng: np.random.Generator) -> Ints:
    originals = pairs - round(pairs * PCR_COPY_SHARE)
    start, room = molecules[rng.choice(len(molecules), originals, p=weights / weights.sum())].T
    length = np.clip(rng.normal(FRAGMENT_MEAN, FRAGMENT_DEVIATION, originals).astype(np.int64), READ_LENGTH, room)
    distinct = np.column_stack([start + rng.integers(0, room - length + 1), length, rng.integers(0, 2, originals)])
    copied = np.concatenate([np.arange(originals), rng.integers(0, originals, pairs - originals)])
    # Distinct spots on the flow cell give distinct read names.
    tile, x, y = np.unravel_index(
        np.sort(rng.choice(96 * 20_000 * 100_000, pairs, replace=False)), (96, 20_000, 100_000)
    )
    return np.column_stack([distinct[rng.permutation(copied)], 1101 + tile, 10_000 + x, 100_000 + y])
