"""Time `mpirna count` on a simulated 10x library of 5,000 cells, beside STARsolo, and compare their matrices."""

import argparse
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.io import mmread
from xopen import xopen

from benchmarks.count import Bench
from benchmarks.workloads import indexed_reference, made_once
from mpirna.report.trace import read_trace
from mpirna.simulation.droplets import CDNA_LENGTH, Droplets, simulate_droplets
from mpirna.simulation.individual import random_bases
from mpirna.simulation.sequencer import BATCH, PHRED_OFFSET, digits, read_with_errors, repeated

CELLS = 5000
EMPTY = 100_000
"""The number of droplets without a cell."""
LISTED = 6_800_000
"""The number of barcodes on the list, including those of the droplets."""
READS_PER_MOLECULE = 0.25
"""This gives the saturation of the real library in the test data, which is about a tenth."""
UNSPLICED_SHARE = 0.3
"""With this share of reads from unspliced RNA, half of 5 M reads repeat an earlier one."""
BARCODE_BASES = 16
UMI_BASES = 12
ANTIBODIES = 150
ANTIBODY_BASES = 15
BASES_BEFORE_ANTIBODY = 10


def entries_in(folder: Path) -> tuple:
    """Return the genes, the barcodes and the matrix of a Cell Ranger or STARsolo folder, in a form that compares."""

    def opened(name: str):
        """Open the file of this name, whether or not it is compressed."""
        return xopen(next(folder.glob(f"{name}*")), "rb")

    with opened("matrix.mtx") as matrix, opened("features.tsv") as features, opened("barcodes.tsv") as barcodes:
        counts = mmread(matrix).tocsr()
        counts.sort_indices()
        genes = [line.split(b"\t")[0] for line in features]
        arrays = [array.astype(int).tobytes() for array in (counts.indptr, counts.indices, counts.data)]
        return genes, barcodes.read(), counts.shape, *arrays


def recipe_for(millions: int) -> Droplets:
    unused_barcodes = LISTED - CELLS - EMPTY
    recipe = Droplets(millions * 10**6, CELLS, EMPTY, unused_barcodes)
    return replace(recipe, reads_per_molecule=READS_PER_MOLECULE, unspliced_share=UNSPLICED_SHARE)


def library_of(bench: Bench, millions: int) -> Path:
    """Return the folder of the simulated library with this many million reads."""
    folder = bench.work / f"droplets-{millions}"
    return made_once(folder, lambda out: simulate_droplets(bench.genome, bench.gtf, recipe_for(millions), out))


def write_antibody_reads(barcode_reads: Path, count: int, out: Path) -> None:
    """Write a feature reference, and a mate with an antibody's sequence for each of the library's barcode reads."""
    rng = np.random.default_rng(1)
    sequences = random_bases(ANTIBODIES * ANTIBODY_BASES, rng).reshape(ANTIBODIES, -1)
    pattern = f"5P{'N' * BASES_BEFORE_ANTIBODY}(BC)"
    rows = (f"A{n},A{n},R2,{pattern},{row.tobytes().decode()},Antibody Capture\n" for n, row in enumerate(sequences))
    (out / "features.csv").write_text("id,name,read,pattern,sequence,feature_type\n" + "".join(rows))
    shutil.copy(barcode_reads, out / "R1.fastq.gz")
    with xopen(out / "R2.fastq.gz", "wb", threads=0) as file:
        for start in range(0, count, BATCH):
            numbers = np.arange(start, min(count, start + BATCH))
            reads = random_bases(len(numbers) * CDNA_LENGTH, rng).reshape(len(numbers), -1)
            reads[:, BASES_BEFORE_ANTIBODY:][:, :ANTIBODY_BASES] = sequences[rng.integers(0, ANTIBODIES, len(numbers))]
            bases, qualities = read_with_errors(reads, rng)
            newline = repeated(b"\n", numbers)
            name = [repeated(b"@read", numbers), digits(numbers, 9), newline]
            columns = [*name, bases, repeated(b"\n+\n", numbers), qualities + PHRED_OFFSET, newline]
            file.write(np.hstack(columns).tobytes())


def run_options(bench: Bench, millions: int) -> None:
    """Time what --velocity and as many reads of antibodies add to a library."""
    folder = library_of(bench, millions)
    antibodies = made_once(
        bench.work / f"antibodies-{millions}", partial(write_antibody_reads, folder / "R1.fastq.gz", millions * 10**6)
    )
    kit = ["--chemistry", "10x-3p-v3", "--whitelist", folder / "barcodes.txt"]
    sheet = f"sample,fastq_1,fastq_2,library_type\nS,{folder}/R1.fastq.gz,{folder}/R2.fastq.gz,Gene Expression\n"
    (antibodies / "plain.csv").write_text(sheet)
    (antibodies / "both.csv").write_text(f"{sheet}S,R1.fastq.gz,R2.fastq.gz,Antibody Capture\n")
    cases = {
        "plain": ("plain.csv", []),
        "velocity": ("plain.csv", ["--velocity"]),
        "antibodies": ("both.csv", ["--features", antibodies / "features.csv"]),
    }
    seconds = {}
    for name, (sheet_name, flags) in cases.items():
        measured, out = bench.mpirna(name, antibodies / sheet_name, bench.gtf, bench.index, *kit, *flags)
        seconds[name] = measured.wall
        print(f"  {name} takes {seconds[name] / seconds['plain']:.3f} times as long as the plain run")
    print_speeds_within(out)


def print_speeds_within(out: Path) -> None:
    """Compare the time of a run's antibodies with that of its genes. STAR's drift from run to run plays no part."""
    tasks = read_trace(out / "trace.h5")
    first_match = min(task.start for task in tasks if task.stage == "match features")
    collapse_ends = [task.end for task in tasks if task.stage == "collapse UMIs"]
    genes_counted = max(end for end in collapse_ends if end < first_match)
    for_antibodies = max(collapse_ends) - genes_counted
    print(f"  the genes took {genes_counted:.1f} s, and the antibodies {for_antibodies:.1f} s")


def run(bench: Bench, millions: int, has_peer: bool) -> None:
    """Time mpirna on a library with this many million reads. With `has_peer`, compare it with STARsolo."""
    folder = library_of(bench, millions)
    lanes = [[folder / f"R{mate}.fastq.gz" for mate in (1, 2)]]
    time_library(bench, folder, lanes, has_peer)


def run_real(data: Path, work: Path) -> None:
    """Time mpirna and STARsolo on the real library of the test data, with its own reference."""
    source = data / "pbmc"
    genome, index = indexed_reference([source / "genome.fa"], source / "genes.gtf", work / "pbmc-reference")

    def unpack_list(out: Path) -> None:
        with xopen(source / "barcodes.txt.gz", "rb") as listed:
            (out / "barcodes.txt").write_bytes(listed.read())

    lanes = [sorted(source.glob(f"*_L00{lane}_R?_001.fastq.gz")) for lane in (1, 2)]
    bench = Bench(work, genome, index, source / "genes.gtf")
    time_library(bench, made_once(work / "pbmc", unpack_list), lanes, has_peer=True)


def time_library(bench: Bench, folder: Path, lanes: list[list[Path]], has_peer: bool) -> None:
    """Time mpirna, and STARsolo if it `has_peer`, on these lanes. `folder` has the list of barcodes."""
    whitelist = folder / "barcodes.txt"
    rows = "".join(f"S,{first},{second}\n" for first, second in lanes)
    (folder / "sheet.csv").write_text(f"sample,fastq_1,fastq_2\n{rows}")
    options = ["--chemistry", "10x-3p-v3", "--whitelist", whitelist]
    ours, our_out = bench.mpirna(folder.name, folder / "sheet.csv", bench.gtf, bench.index, *options)
    if not has_peer:
        return

    def starsolo_command(out: Path) -> list:
        reads = [",".join(map(str, files)) for files in zip(*lanes, strict=True)]
        command = [Path(__file__).with_name("starsolo.sh"), bench.index, out, *reads, whitelist]
        return [
            *command,
            BARCODE_BASES,
            UMI_BASES,
            "--runThreadN",
            2,
            "--outSAMtype",
            "None",
            "--soloFeatures",
            "GeneFull",
        ]

    theirs, their_out = bench.run("starsolo", starsolo_command)
    are_equal = all(
        entries_in(our_out / "samples/S" / kind) == entries_in(their_out / "Solo.out/GeneFull" / kind)
        for kind in ("raw", "filtered")
    )
    verdict = "equal" if are_equal else "DIFFERENT"
    print(f"  mpirna is {theirs.wall / ours.wall:.2f} times as fast, and the matrices are {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("--millions", type=int, nargs="*", default=[10], help="of reads, beside STARsolo")
    parser.add_argument("--alone", type=int, nargs="*", default=[1, 30], help="likewise, without it")
    parser.add_argument("--options", type=int, nargs="*", default=[], help="likewise, with velocity and antibodies")
    parser.add_argument("--real", action="store_true", help="also time the real library of the test data")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    bench = Bench.on_b1_genome(options.data, options.work.absolute())
    for millions in (*options.millions, *options.alone):
        run(bench, millions, has_peer=millions in options.millions)
    for millions in options.options:
        run_options(bench, millions)
    if options.real:
        run_real(options.data.absolute(), bench.work)


if __name__ == "__main__":
    main()
