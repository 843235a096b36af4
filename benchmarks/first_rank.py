"""The first rank's memory while it writes the trace, logs, tables and report of 500 deep samples on 640 ranks."""

import argparse
import resource
import shutil
import time
from functools import partial
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from benchmarks.cohort import fresh
from mpirna.formats.h5ad import write_h5ad
from mpirna.formats.state.journal import Journal
from mpirna.formats.tables import CountMatrix, write_counts_csv, write_exon_counts_csv
from mpirna.report.timeline import slowest_regions, stage_seconds, timeline
from mpirna.report.trace import StoredTasks, Trace, write_trace
from mpirna.report.usage import Usage
from mpirna.results.run_files import join_logs

RANKS, SAMPLES, GENES, EXONS = 640, 500, 60_000, 600_000
LOG_BYTES_PER_SAMPLE = 8000 * 5000
"""Of 8,000 shards."""


def hand_in(folder: Path, tasks: int, rank: int) -> None:
    trace = Trace(rank, lambda: Usage(0, 0, 0), folder)
    for number in range(tasks):
        with trace.task("pass 1" if number % 5 else "call", f"chr1:{number} to chr1:{number + 1} in sample"):
            pass
    trace.store()
    with (folder / f"{rank}.gatk.log").open("wb") as log:
        log.truncate(SAMPLES * LOG_BYTES_PER_SAMPLE // RANKS)


def write_tables(folder: Path) -> None:
    rng = np.random.default_rng(0)
    names = [f"sample{number}" for number in range(SAMPLES)]
    detected = (np.flatnonzero(rng.random(GENES) < 0.6) for _ in names)
    counts = [np.stack([genes, rng.integers(1, 1000, len(genes))]) for genes in detected]
    matrix = CountMatrix.of(names, [f"gene{number}" for number in range(GENES)], counts)
    columns = (rng.integers(0, 100, EXONS) for _ in names)
    write_exon_counts_csv(folder / "exons.csv", names, [f"exon{n}" for n in range(EXONS)], columns, folder / "exons.h5")
    write_h5ad(folder / "counts.h5ad", matrix, {}, {})
    write_counts_csv(folder / "counts.csv", matrix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder with 30 GB free")
    parser.add_argument("--tasks", type=int, default=50_000, help="for each sample")
    options = parser.parse_args()
    folder, each = fresh(options.work / "first-rank"), options.tasks * SAMPLES // RANKS
    with Pool() as pool:
        pool.map(partial(hand_in, folder, each), range(RANKS))
    tasks = StoredTasks(folder / "trace.h5")
    for name, work in {
        "tables": lambda: write_tables(folder),
        "logs": lambda: join_logs(folder, fresh(folder / "logs"), RANKS),
        "trace": lambda: write_trace(tasks.path, Journal(folder), [each] * RANKS, [0] * RANKS),
        "report": lambda: (timeline(tasks, RANKS), stage_seconds(tasks), slowest_regions(tasks)),
    }.items():
        started, _ = time.monotonic(), work()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
        print(f"{name}: {time.monotonic() - started:.0f} s; the peak so far is {peak / 1e9:.2f} GB", flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
