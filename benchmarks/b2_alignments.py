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

PAIRS_IN_A_PART = 100_000
DISTINCT_QUALITIES = 200_000
"""The number of rows of qualities and errors that are drawn. Each read takes one of them."""
_NIBBLE = np.frombuffer(bytes.maketrans(b"ACGTN", bytes([1, 2, 4, 8, 15])), np.uint8)
"""BAM's four-bit code for each base."""
_TAGS = b"NHC\1HIC\1"
"""The tags NH:i:1 and HI:i:1, in BAM's encoding."""
_MAPQ = 60
# These are BAM's codes for the CIGAR operations M and N.
_MATCH = 0
_SKIP = 3
# These are the SAM flags of a fragment's left and right read, for a fragment that is forward and one that is reversed.
_LEFT_FLAGS = [99, 163]
_RIGHT_FLAGS = [147, 83]


class Library:
    """The RNA molecules of the simulated individual, from which aligned pairs are drawn."""

    def __init__(self, genome: Genome, gtf: Path, truth: Path, recipe: SampleRecipe) -> None:
        rng = np.random.default_rng(recipe.seed)
        transcripts, weights = expressed_transcripts(genome, gtf, recipe, rng)
        unspliced = [np.arange(exons[0, 0], exons[-1, 1], dtype=np.uint32) for exons in transcripts]
        spliced = [np.concatenate([np.arange(*exon, dtype=np.uint32) for exon in exons]) for exons in transcripts]
        lengths = np.array([len(molecule) for molecule in unspliced + spliced])
        self.genome = genome
        self.seed = recipe.seed
        self.weights = spliced_and_not(weights)
        self.sites = np.concatenate(unspliced + spliced)
        """The site in the genome of each base of all molecules, one molecule after another."""
        self.molecules = np.column_stack([np.cumsum(lengths) - lengths, lengths])
        """Each molecule's start in `sites`, and its length."""
        genotypes_by_haplotype = ([b"1/1"], [b"1/1", b"0/1"])
        self.haplotypes = np.stack(
            [_with_snps(genome, truth, genotypes)[self.sites] for genotypes in genotypes_by_haplotype]
        )
        """The two haplotypes' bases at `sites`."""
        # Drawing qualities and errors for every read would take most of the time.
        only_a = np.full((DISTINCT_QUALITIES, READ_LENGTH), ord("A"), np.uint8)
        bases, self.qualities = read_with_errors(only_a, rng)
        self.errors = _NIBBLE[bases]
        """For each of `qualities`, the code of the base that an A is read as."""

    def part(self, number: int) -> Iterator[bytes]:
        """Yield the BAM records of one part of the sample, in no useful order."""
        rng = np.random.default_rng([self.seed, number])
        start, length, is_reversed, *spots = fragments_of(self.molecules, self.weights, PAIRS_IN_A_PART, rng).T
        names = np.array(
            [b"SIM:1:FLOW%04d:1:%d:%d:%d" % (number, tile, x, y) for tile, x, y in np.transpose(spots).tolist()]
        )
        haplotype = (start + length)[:, None] % 2

        # Each of these lists has an entry for the fragments' left reads, and one for their right reads.
        read_starts = [start, start + length - READ_LENGTH]
        indices = [read_start[:, None] + np.arange(READ_LENGTH) for read_start in read_starts]
        sites = [self.sites[read_indices].astype(np.int64) for read_indices in indices]
        contigs = self.genome.contigs_at(sites[0][:, 0])
        span = sites[1][:, -1] + 1 - sites[0][:, 0]
        positions = [read_sites[:, 0] - self.genome.starts[contigs] for read_sites in sites]

        for side, flags, sign in ((0, _LEFT_FLAGS, 1), (1, _RIGHT_FLAGS, -1)):
            quality_rows = rng.integers(0, DISTINCT_QUALITIES, len(start))
            # The right read was sequenced backwards.
            cycles = slice(None, None, sign)
            # A base's code has one of four bits set. An error rotates that bit as far as it rotated the bit of A.
            true_codes = _NIBBLE[self.haplotypes[haplotype, indices[side]]]
            shifted = true_codes * self.errors[quality_rows, cycles]
            read_codes = (shifted | shifted >> 4) & 15
            # BAM packs two bases into a byte, and the reads' length is odd.
            nibbles = np.pad(read_codes, ((0, 0), (0, 1)))
            columns = {
                "contig": contigs,
                "position": positions[side],
                "flag": np.array(flags)[is_reversed],
                "mate_contig": contigs,
                "mate_position": positions[1 - side],
                "span": sign * span,
                "name": names,
                "bases": nibbles[:, ::2] << 4 | nibbles[:, 1::2],
                "qualities": self.qualities[quality_rows, cycles],
            }
            yield from _records(columns, np.diff(sites[side]) - 1)


def _with_snps(genome: Genome, truth: Path, genotypes: list[bytes]) -> np.ndarray:
    """Return the genome's bases, with those SNPs of `truth` that have one of these genotypes."""
    bases = genome.bases.copy()
    with gzip.open(truth) as lines:
        for line in lines:
            if line.startswith(b"#"):
                continue
            _, _, _, ref, alt, *_, genotype = line.split()
            is_snp = len(ref + alt) == 2
            if is_snp and genotype in genotypes:
                bases[site_of(line, genome)] = alt[0]
    return bases


def _record_fields(name_bytes: int, cigar_length: int) -> list[tuple]:
    """Return the fields of a BAM record, for a NumPy dtype."""
    return [
        ("size", "<i4"),
        ("contig", "<i4"),
        ("position", "<i4"),
        ("name_bytes", "u1"),
        ("quality", "u1"),
        ("bin", "<u2"),
        ("steps", "<u2"),
        ("flag", "<u2"),
        ("length", "<i4"),
        ("mate_contig", "<i4"),
        ("mate_position", "<i4"),
        ("span", "<i4"),
        ("name", f"S{name_bytes}"),
        ("cigar", "<u4", (cigar_length,)),
        ("bases", "u1", READ_LENGTH // 2 + 1),
        ("qualities", "u1", READ_LENGTH),
        ("tags", f"S{len(_TAGS)}"),
    ]


def _records(columns: dict[str, np.ndarray], gaps: np.ndarray) -> Iterator[bytes]:
    """Yield the reads as BAM records. Reads with equally many introns come together, since theirs are of one size.

    `gaps` has a row for each read, with the number of the genome's bases that it skips after each base but its last.
    """
    intron_counts = (gaps > 0).sum(axis=1)
    # A name ends in a zero byte.
    name_bytes = columns["name"].itemsize + 1
    for intron_count in np.unique(intron_counts).tolist():
        chosen = intron_counts == intron_count
        cigar_length = 2 * intron_count + 1
        rows = np.zeros(chosen.sum(), _record_fields(name_bytes, cigar_length))
        # The size does not count its own four bytes.
        rows["size"] = rows.itemsize - 4
        rows["name_bytes"] = name_bytes
        rows["quality"] = _MAPQ
        rows["steps"] = cigar_length
        rows["length"] = READ_LENGTH
        rows["tags"] = _TAGS
        for name, column in columns.items():
            rows[name] = column[chosen]
        bases_before_introns = np.nonzero(gaps[chosen])[1].reshape(len(rows), intron_count)
        match_lengths = np.diff(bases_before_introns + 1, prepend=0, append=READ_LENGTH)
        intron_lengths = np.take_along_axis(gaps[chosen], bases_before_introns, 1)
        rows["cigar"][:, ::2] = match_lengths << 4 | _MATCH
        rows["cigar"][:, 1::2] = intron_lengths << 4 | _SKIP
        yield rows.tobytes()


_library: Library
"""The library that is being written. It is global so that the pool's workers inherit it."""


def write_alignments(genome: Genome, gtf: Path, truth: Path, recipe: SampleRecipe, bam: Path) -> None:
    """Write the sample as an unsorted BAM file. A pool of processes makes its parts."""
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
