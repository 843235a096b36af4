"""Six samples of unequal size on two cores: as one batch, as six runs, and through the serial pipeline."""

import argparse
import gzip
import shutil
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.concordance import Comparison
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import MPIRNA, Workload, made_once, prepare_workload
from mpirna.genomics.intervals import merged
from mpirna.report.trace import read_trace
from mpirna.tools.gatk.install import installed_command
from mpirna.tools.locate import chosen_path

CORES = 2
PAIRS = {"a": 250_000, "b": 80_000, "c": 350_000, "d": 40_000, "e": 170_000, "f": 110_000}
"""The number of pairs in each sample. The samples are cut from the reads of B1."""
LINES_PER_READ = 4


def cut_samples(b1: Workload, folder: Path) -> None:
    """Cut B1's reads into the six samples, and write their sample sheet."""
    for mate, path in enumerate(b1.reads, 1):
        with gzip.open(path) as lines:
            for name, pairs in PAIRS.items():
                fastq = b"".join(islice(lines, LINES_PER_READ * pairs))
                (folder / f"{name}_{mate}.fq.gz").write_bytes(gzip.compress(fastq, compresslevel=4))
    rows = "".join(f"{name},{name}_1.fq.gz,{name}_2.fq.gz\n" for name in PAIRS)
    (folder / "sheet.csv").write_text(f"sample,fastq_1,fastq_2\n{rows}")


def fresh(folder: Path) -> Path:
    """Make an empty folder, removing any that is there, and return it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def call_command(b1: Workload, out: Path, *inputs: object) -> list[object]:
    """Return the command that runs `mpirna call` on the workload's reference. `inputs` are further arguments."""
    command = ["mpirun", "-np", CORES, *MPIRNA, "call", "--genome", b1.genome, "--index", b1.index, *inputs]
    return [*command, "--known-sites", b1.known_sites, "--out", out, "--scratch", out / "scratch"]


def run_mpirna(b1: Workload, out: Path, *inputs: object) -> Measurement:
    """Measure `mpirna call` in an emptied output folder."""
    command = call_command(b1, fresh(out), *inputs)
    return measure(command, out / "scratch", out / "console.log", CORES, {})


def run_serial(b1: Workload, samples: Path, out: Path) -> Measurement:
    """Measure the serial pipeline on all samples, two at a time and the largest first."""
    fresh(out)
    largest_first = sorted(PAIRS, key=PAIRS.get, reverse=True)
    (out / "names").write_text("\n".join(largest_first))
    command = ["xargs", "-a", out / "names", "-P", CORES, "-I", "{}", Path(__file__).with_name("serial.sh")]
    command += [b1.genome, b1.index, "{}", out / "{}", samples / "{}_1.fq.gz", samples / "{}_2.fq.gz"]
    variables = {"GATK": str(chosen_path("gatk", None) or installed_command()), "KNOWN_SITES": str(b1.known_sites)}
    return measure(command, out / "none", out / "console.log", CORES, variables)


def share_in_tasks(trace: Path, wall: float, left_out: str = "") -> float:
    """Return the share of the ranks' time that they spent in tasks, other than those of the stage `left_out`.

    Time in which a rank's tasks overlap counts once.
    """
    spans = np.array([(task.rank, task.start, task.end) for task in read_trace(trace) if task.stage != left_out])

    def busy_seconds(rank: int) -> float:
        starts, ends = spans[spans[:, 0] == rank, 1:].T
        return np.diff(merged(starts, ends)).sum()

    return sum(busy_seconds(rank) for rank in range(CORES)) / CORES / wall


def records_of(out: Path, name: str) -> list[bytes]:
    """Return the lines of a sample's VCF, without the header."""
    with gzip.open(out / "samples" / name / f"{name}.vcf.gz") as lines:
        return [line for line in lines if not line.startswith(b"#")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("--batch-only", action="store_true")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    b1 = prepare_workload("b1", options.data, work)
    runs = work / "runs" / "cohort"
    samples = made_once(work / "cohort", lambda folder: cut_samples(b1, folder))

    batch = run_mpirna(b1, runs / "batch", "--samples", samples / "sheet.csv")
    busy = share_in_tasks(runs / "batch/trace.h5", batch.wall)
    working = share_in_tasks(runs / "batch/trace.h5", batch.wall, left_out="warm up GATK")
    print(
        f"batch: {batch.wall:.0f} s; ranks in a task {busy:.1%} of the time ({working:.1%} without warming up), "
        f"cores in use {batch.cpu / CORES / batch.wall:.1%}; memory {batch.memory / 1e9:.1f} GB, "
        f"scratch {batch.scratch / 1e9:.2f} GB",
        flush=True,
    )
    if options.batch_only:
        return

    single_runs = []
    for name in PAIRS:
        reads = sorted(samples.glob(f"{name}_?.fq.gz"))
        single_runs.append(run_mpirna(b1, runs / name, "--reads", *reads))
    same = sum(records_of(runs / name, name) == records_of(runs / "batch", name) for name in PAIRS)
    wall = sum(run.wall for run in single_runs)
    cpu = sum(run.cpu for run in single_runs)
    print(f"six runs: {wall:.0f} s, {wall / batch.wall:.2f} times the batch's; cores in use {cpu / CORES / wall:.1%}")
    print(f"  {same} of {len(PAIRS)} samples have the batch's VCF records", flush=True)

    serial = run_serial(b1, samples, runs / "serial")
    print(f"serial, two at a time: {serial.wall:.0f} s, {serial.wall / batch.wall:.2f} times the batch's")
    print(f"  cores in use {serial.cpu / CORES / serial.wall:.1%}")
    for name in PAIRS:
        ours = runs / "batch" / "samples" / name / f"{name}.vcf.gz"
        print(f"  {name}: {Comparison.of(runs / 'serial' / name / 'calls.vcf.gz', ours)}")


if __name__ == "__main__":
    main()
