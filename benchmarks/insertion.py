"""Compare an index with junctions inserted in memory with STAR's own, byte for byte."""

import argparse
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mpirna.formats.star.index import StarIndex
from mpirna.formats.star.segment import GENOME_AT, MARGIN, Shape
from mpirna.genomics.junctions import introns_in
from mpirna.index.insertion import Patch, merge_junctions, room_for
from mpirna.index.insertion.junction_list import MOTIFS
from mpirna.tools.star import MOVES_FIRST_SUFFIX

STAR = os.environ.get("MPIRNA_STAR", "STAR")
STEP = 1 << 26
"""The number of bytes that are compared at once."""
RANDOM_CANDIDATES = 40
"""The number of random introns that are drawn for each junction to be made up."""
# These make a candidate likelier to be chosen than a random intron without a motif, whose weight is 1.
NEAR_KNOWN_WEIGHT = 300
MOTIF_WEIGHT = 30
_N = 4
"""STAR's code for N. Those of A, C, G and T are below it."""


class Alone:
    """A crew of one process. It takes its work backwards, and three items in a wave, as three ranks might."""

    size = 3

    def each(self, items: Sequence) -> Iterator:
        return reversed(items)

    def in_waves(self, items: Sequence, read: Callable) -> Iterator:
        for first in range(0, len(items), self.size):
            wave = items[first : first + self.size]
            yield from reversed([(item, read(item)) for item in wave])

    def fill_and_broadcast(self, rows: np.ndarray, cuts: Sequence[int]) -> Iterator[int]:
        return reversed(range(len(cuts) - 1))


def _contig_starts(index: StarIndex) -> dict[str, int]:
    """Return where each contig starts in the index's genome, by name."""
    names = (index.folder / "chrName.txt").read_text().split()
    return dict(zip(names, index.contig_starts, strict=True))


def _introns_near(known: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` of the known introns, each moved by up to three bases, and about half of them made longer."""
    shifts = rng.integers(-3, 4, (count, 1))
    is_longer = rng.integers(0, 2, (count, 1))
    extra_bases = rng.integers(9, size=(count, 1))
    chosen = known[rng.integers(len(known), size=count)]
    only_end = np.array([0, 1])
    return chosen + shifts + only_end * is_longer * extra_bases


def made_up_junctions(index: StarIndex, count: int, rng: np.random.Generator) -> str:
    """Return a table of random junctions, as a first pass reports them.

    Half lie at or beside the index's own junctions, and many have a splice motif.
    """
    genome = np.memmap(index.folder / "Genome", np.uint8, "r")
    known = index.junction_rows()[:, :2]
    names = list(_contig_starts(index))
    contig_starts = np.array(index.contig_starts)
    contig_ends = contig_starts + np.loadtxt(index.folder / "chrLength.txt", np.int64, ndmin=1)

    # A candidate is an intron's first and last base in the index's genome.
    starts = rng.integers(1, contig_ends[-1], RANDOM_CANDIDATES * count)
    introns = np.column_stack([starts, starts + rng.integers(20, 300, len(starts))])
    if len(known):
        introns = np.concatenate([introns, _introns_near(known, count, rng)])
    is_near_known = np.arange(len(introns)) >= len(starts)
    contigs = np.searchsorted(contig_starts, introns[:, 0], side="right") - 1
    fits_in_contig = (introns[:, 0] > contig_starts[contigs]) & (introns[:, 1] + 1 < contig_ends[contigs])

    # An intron's motif is its first two and last two bases. MOTIFS has those of the + and - strand in turn.
    motif_sites = introns.repeat(2, axis=1) + np.array([0, 1, -1, 0])
    motif_bases = genome.take(motif_sites, mode="clip")
    strands = np.zeros(len(introns), np.int64)
    for number, motif in enumerate(MOTIFS):
        codes = ["ACGT".index(base) for base in motif]
        has_motif = (motif_bases == codes).all(axis=1)
        strands[has_motif] = 1 + number % 2

    is_usable = fits_in_contig & (motif_bases < _N).all(axis=1)
    weights = is_usable * np.where(is_near_known, NEAR_KNOWN_WEIGHT, np.where(strands, MOTIF_WEIGHT, 1))
    chosen = rng.choice(len(introns), count, replace=False, p=weights / weights.sum()) if count else []
    positions = introns - contig_starts[contigs, None] + 1
    rows = np.column_stack([contigs, positions, strands])[chosen]
    distinct_rows = np.unique(rows, axis=0).tolist()
    return "".join(f"{names[contig]}\t{first}\t{last}\t{strand}\n" for contig, first, last, strand in distinct_rows)


def _differing_files(memory: np.ndarray, shape: Shape, folder: Path) -> Iterator[str]:
    """Yield the names of the index files in `folder` that differ from the index in `memory`."""
    for name, header_bytes, offset, size in shape.files():
        with (folder / name).open("rb") as file:
            file.seek(header_bytes)
            ours = memory[offset : offset + size]
            # The last step reads past our end, so that a longer file differs too.
            if any(file.read(STEP) != ours[start : start + STEP].tobytes() for start in range(0, size + 1, STEP)):
                yield name


def differences(index: StarIndex, table: str, work: Path, block: int = 4 << 20) -> list[str]:
    """Insert the table's junctions with STAR and with mpirna, and return the names of the files that differ.

    mpirna then takes the junctions out again. Files that then differ from the first index's are named too.
    """
    (work / "junctions").write_text(table)
    junction_count = table.count("\n")
    command = [STAR, "--genomeDir", index.folder, "--sjdbFileChrStartEnd", "junctions", "--sjdbInsertSave", "All"]
    command += ["--limitSjdbInsertNsj", index.junction_count + junction_count + 1, "--runThreadN", 2]
    command += ["--readFilesIn", os.devnull, "--outSAMtype", "None"]
    subprocess.run(list(map(str, command)), cwd=work, check=True, capture_output=True)
    version = subprocess.check_output([STAR, "--version"], text=True).strip()
    stock_folder = work / "_STARgenome"

    shape = index.shape()
    memory = np.zeros(room_for(shape, junction_count), np.uint8)
    for name, header_bytes, offset, size in shape.files():
        with (index.folder / name).open("rb") as file:
            file.seek(header_bytes)
            file.readinto(memory[offset : offset + size])
    shape.frame(memory)

    padded_genome = memory[GENOME_AT - MARGIN :]
    rows, is_new = merge_junctions(index.junction_rows(), introns_in(table, _contig_starts(index)), padded_genome)
    if not np.array_equal(rows, StarIndex(stock_folder).junction_rows()):
        return ["sjdbInfo.txt"]
    patch = Patch(memory, shape, rows, is_new, Alone(), block)
    patch.apply(MOVES_FIRST_SUFFIX[version])
    after_inserting = list(_differing_files(memory, patch.shape, stock_folder))
    patch.revert()
    print(f"{is_new.sum():,} new junctions beside {shape.junctions:,}")
    after_reverting = [f"the first {name}" for name in _differing_files(memory, shape, index.folder)]
    return after_inserting + after_reverting


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("junctions", nargs="+", help="a number of made-up ones, or a first pass's table")
    options = parser.parse_args()
    index = StarIndex(options.index.absolute())
    rng = np.random.default_rng(0)
    for argument in options.junctions:
        table = made_up_junctions(index, int(argument), rng) if argument.isdecimal() else Path(argument).read_text()
        with tempfile.TemporaryDirectory() as work:
            differing = ", ".join(differences(index, table, Path(work)))
            print(f"{argument}: {differing or 'nothing'} differs", flush=True)


if __name__ == "__main__":
    main()
