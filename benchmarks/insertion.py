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
from mpirna.index.insertion import Patch, room_for, settled
from mpirna.index.insertion.junction_list import MOTIFS
from mpirna.tools.star import MOVES_FIRST_SUFFIX

STAR, STEP = os.environ.get("MPIRNA_STAR", "STAR"), 1 << 26


class Alone:
    """A crew of one that takes its work backwards, and three items in a wave, as three ranks might."""

    size = 3

    def each(self, items: Sequence) -> Iterator:
        return reversed(items)

    def in_waves(self, items: Sequence, read: Callable) -> Iterator:
        for first in range(0, len(items), self.size):
            yield from reversed([(item, read(item)) for item in items[first : first + self.size]])

    def fill_and_broadcast(self, rows: np.ndarray, cuts: Sequence[int]) -> Iterator[int]:
        return reversed(range(len(cuts) - 1))


def _contigs(index: StarIndex) -> dict[str, int]:
    return dict(zip((index.folder / "chrName.txt").read_text().split(), index.contig_starts, strict=True))


def made_up_junctions(index: StarIndex, count: int, rng: np.random.Generator) -> str:
    """As a first pass reports them. Half lie at or beside the index's own, and many have a motif."""
    genome, known = np.memmap(index.folder / "Genome", np.uint8, "r"), index.junction_rows()[:, :2]
    names, firsts = list(_contigs(index)), np.array(index.contig_starts)
    lengths = np.loadtxt(index.folder / "chrLength.txt", np.int64, ndmin=1)
    starts = rng.integers(1, firsts[-1] + lengths[-1], 40 * count)
    introns = np.column_stack([starts, starts + rng.integers(20, 300, len(starts))])
    if len(known):
        slides = rng.integers(-3, 4, (count, 1)) + [0, 1] * rng.integers(0, 2, (count, 1)) * rng.integers(
            9, size=(count, 1)
        )
        introns = np.concatenate([introns, known[rng.integers(len(known), size=count)] + slides])
    is_near = np.arange(len(introns)) >= len(starts)
    contigs = np.searchsorted(firsts, introns[:, 0], side="right") - 1
    fits = (introns[:, 0] > firsts[contigs]) & (introns[:, 1] + 1 < (firsts + lengths)[contigs])
    edges = genome.take(introns.repeat(2, axis=1) + np.array([0, 1, -1, 0]), mode="clip")
    strands = np.zeros(len(introns), np.int64)
    for number, motif in enumerate(MOTIFS):
        strands[(edges == ["ACGT".index(base) for base in motif]).all(axis=1)] = 1 + number % 2
    weights = (fits & (edges < 4).all(axis=1)) * np.where(is_near, 300, np.where(strands, 30, 1))
    chosen = rng.choice(len(introns), count, replace=False, p=weights / weights.sum()) if count else []
    rows = np.column_stack([contigs, introns - firsts[contigs, None] + 1, strands])[chosen]
    return "".join(f"{names[row[0]]}\t{row[1]}\t{row[2]}\t{row[3]}\n" for row in np.unique(rows, axis=0).tolist())


def _unlike(memory: np.ndarray, shape: Shape, folder: Path) -> Iterator[str]:
    for name, header, at, size in shape.files():
        with (folder / name).open("rb") as file:
            file.seek(header)
            ours = memory[at : at + size]
            if any(file.read(STEP) != ours[start:][:STEP].tobytes() for start in range(0, size + 1, STEP)):
                yield name


def differences(index: StarIndex, table: str, work: Path, block: int = 4 << 20) -> list[str]:
    """The files that differ after inserting, and those that differ from the first index's after taking out."""
    (work / "junctions").write_text(table)
    command = [STAR, "--genomeDir", index.folder, "--sjdbFileChrStartEnd", "junctions", "--sjdbInsertSave", "All"]
    command += ["--limitSjdbInsertNsj", index.junction_count + table.count("\n") + 1, "--runThreadN", 2]
    command += ["--readFilesIn", os.devnull, "--outSAMtype", "None"]
    subprocess.run(list(map(str, command)), cwd=work, check=True, capture_output=True)
    version, shape, theirs = (
        subprocess.check_output([STAR, "--version"], text=True),
        index.shape(),
        work / "_STARgenome",
    )

    memory = np.zeros(room_for(shape, table.count("\n")), np.uint8)
    for name, header, at, size in shape.files():
        with (index.folder / name).open("rb") as file:
            file.seek(header)
            file.readinto(memory[at : at + size])
    shape.frame(memory)
    rows, is_new = settled(index.junction_rows(), introns_in(table, _contigs(index)), memory[GENOME_AT - MARGIN :])
    if not np.array_equal(rows, StarIndex(theirs).junction_rows()):
        return ["sjdbInfo.txt"]
    patch = Patch(memory, shape, rows, is_new, Alone(), block)
    patch.apply(MOVES_FIRST_SUFFIX[version.strip()])
    found = list(_unlike(memory, patch.shape, theirs))
    patch.revert()
    print(f"{is_new.sum():,} new junctions beside {shape.junctions:,}")
    return found + [f"the first {name}" for name in _unlike(memory, shape, index.folder)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("index", type=Path)
    parser.add_argument("junctions", nargs="+", help="a number of made-up ones, or a first pass's table")
    options = parser.parse_args()
    index, rng = StarIndex(options.index.absolute()), np.random.default_rng(0)
    for own in options.junctions:
        table = made_up_junctions(index, int(own), rng) if own.isdecimal() else Path(own).read_text()
        with tempfile.TemporaryDirectory() as work:
            print(f"{own}: {', '.join(differences(index, table, Path(work))) or 'nothing'} differs", flush=True)


if __name__ == "__main__":
    main()
