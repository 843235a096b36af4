"""B2's deep sample, written as alignments since STAR would take hours. It has the individual's SNPs, and no indels."""

import gzip
import shutil
from collections.abc import Iterator
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from mpirna.formats.bam import END_OF_FILE, as_blocks, unsorted_header, write_blocks
from mpirna.formats.genome import Genome
from mpirna.formats.vcf import site_of
from mpirna.simulation.sample import SampleRecipe, expressed_transcripts, fragments_of, spliced_and_not
from mpirna.simulation.sequencer import READ_LENGTH, read_with_errors

PAIRS_IN_A_PART, DISTINCT_QUALITIES = 100_000, 200_000
_NIBBLE = np.frombuffer(bytes.maketrans(b"ACGTN", bytes([1, 2, 4, 8, 15])), np.uint8)
_TAGS = b"NHC\1HIC\1"
_MATCH, _SKIP = 0, 3


class Library:
    def __init__(self, genome: Genome, gtf: Path, truth: Path, recipe: SampleRecipe) -> None:
        rng = np.random.default_rng(recipe.seed)
        transcripts, weights = expressed_transcripts(genome, gtf, recipe, rng)
        unspliced = [np.arange(exons[0, 0], exons[-1, 1], dtype=np.uint32) for exons in transcripts]
        spliced = [np.concatenate([np.arange(*exon, dtype=np.uint32) for exon in exons]) for exons in transcripts]
        lengths = np.array(list(map(len, unspliced + spliced)))
        self.genome, self.seed, self.weights = genome, recipe.seed, spliced_and_not(weights)
        self.sites = np.concatenate(unspliced + spliced)
        self.molecules = np.column_stack([np.cumsum(lengths) - lengths, lengths])
        self.haplotypes = np.stack(
            [_with_snps(genome, truth, kinds)[self.sites] for kinds in ([b"1/1"], [b"1/1", b"0/1"])]
        )
        # Drawing them for every read would be most of the time.
        bases, self.qualities = read_with_errors(np.full((DISTINCT_QUALITIES, READ_LENGTH), ord("A"), np.uint8), rng)
        self.errors = _NIBBLE[bases]

    def part(self, number: int) -> Iterator[bytes]:
        """Records in no useful order."""
        rng = np.random.default_rng([self.seed, number])
        start, length, is_reversed, *spot = fragments_of(self.molecules, self.weights, PAIRS_IN_A_PART, rng).T
        names = np.array([b"SIM:1:FLOW%04d:1:%d:%d:%d" % (number, *own) for own in np.transpose(spot).tolist()])
        places = [first[:, None] + np.arange(READ_LENGTH) for first in (start, start + length - READ_LENGTH)]
        sites = [self.sites[own].astype(np.int64) for own in places]
        contigs, span = self.genome.contigs_at(sites[0][:, 0]), sites[1][:, -1] + 1 - sites[0][:, 0]
        positions = [own[:, 0] - self.genome.starts[contigs] for own in sites]
        for side, flags, sign in ((0, [99, 163], 1), (1, [147, 83], -1)):
            drawn = rng.integers(0, DISTINCT_QUALITIES, len(start))
            cycles = slice(None, None, sign)
            # An error turns the base's bit as far as it turned that of A.
            turned = _NIBBLE[self.haplotypes[(start + length)[:, None] % 2, places[side]]] * self.errors[drawn, cycles]
            nibbles = np.pad((turned | turned >> 4) & 15, ((0, 0), (0, 1)))
            columns = {"contig": contigs, "position": positions[side], "flag": np.array(flags)[is_reversed]}
            columns |= {
                "mate_contig": contigs,
                "mate_position": positions[1 - side],
                "span": sign * span,
                "name": names,
            }
            columns |= {"bases": nibbles[:, ::2] << 4 | nibbles[:, 1::2], "qualities": self.qualities[drawn, cycles]}
            yield from _records(columns, np.diff(sites[side]) - 1)


def _with_snps(genome: Genome, truth: Path, genotypes: list[bytes]) -> np.ndarray:
    bases = genome.bases.copy()
    with gzip.open(truth) as lines:
        for line in (line for line in lines if line[:1] != b"#"):
            _, _, _, ref, alt, *_, genotype = line.split()
            if len(ref + alt) == 2 and genotype in genotypes:
                bases[site_of(line, genome)] = alt[0]
    return bases


def _records(columns: dict[str, np.ndarray], gaps: np.ndarray) -> Iterator[bytes]:
    """Those with equally many introns are of one size."""
    introns, name_bytes = (gaps > 0).sum(axis=1), columns["name"].itemsize + 1
    for count in np.unique(introns).tolist():
        chosen = introns == count
        fields = [("size", "<i4"), ("contig", "<i4"), ("position", "<i4"), ("name_bytes", "u1"), ("quality", "u1")]
        fields += [("bin", "<u2"), ("steps", "<u2"), ("flag", "<u2"), ("length", "<i4"), ("mate_contig", "<i4")]
        fields += [
            ("mate_position", "<i4"),
            ("span", "<i4"),
            ("name", f"S{name_bytes}"),
            ("cigar", "<u4", (2 * count + 1,)),
        ]
        fields += [("bases", "u1", READ_LENGTH // 2 + 1), ("qualities", "u1", READ_LENGTH), ("tags", f"S{len(_TAGS)}")]
        rows = np.zeros(chosen.sum(), fields)
        fixed = {"size": rows.itemsize - 4, "name_bytes": name_bytes, "quality": 60, "steps": 2 * count + 1}
        for name, value in (fixed | {"length": READ_LENGTH, "tags": _TAGS}).items():
            rows[name] = value
        for name, column in columns.items():
            rows[name] = column[chosen]
        breaks = np.nonzero(gaps[chosen])[1].reshape(len(rows), count)
        rows["cigar"][:, ::2] = np.diff(breaks + 1, prepend=0, append=READ_LENGTH) << 4 | _MATCH
        rows["cigar"][:, 1::2] = np.take_along_axis(gaps[chosen], breaks, 1) << 4 | _SKIP
        yield rows.tobytes()


_library: Library
"""The workers inherit it."""


def write_alignments(genome: Genome, gtf: Path, truth: Path, recipe: SampleRecipe, bam: Path) -> None:
    global _library
    _library = Library(genome, gtf, truth, recipe)
    parts = [(number, bam.with_name(f"part{number}")) for number in range(recipe.pairs // PAIRS_IN_A_PART)]
    with bam.open("wb") as out, Pool() as pool:
        out.write(as_blocks(unsorted_header(genome)))
        for path in pool.imap(_write_part, parts):
            with path.open("rb") as part:
                shutil.copyfileobj(part, out)
            path.unlink()
        out.write(END_OF_FILE)


def _write_part(job: tuple[int, Path]) -> Path:
    number, path = job
    with path.open("wb") as out:
        write_blocks(out, b"".join(_library.part(number)))
    return path
