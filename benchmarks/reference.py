"""B2's reference: how long preparing it takes, and how soon runs start and end once it is prepared."""

import argparse
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.cohort import CORES, call_command, fresh
from benchmarks.measure import measure
from benchmarks.workloads import MPIRNA, Workload, prepare_workload
from mpirna.formats.annotation import check_annotation
from mpirna.formats.genome import Genome
from mpirna.formats.sites.dbsnp import write_mended
from mpirna.genomics.genes import Genes
from mpirna.report.trace import read_trace


def seconds(work: Callable[[], object]) -> float:
    """Do the work, and return its wall time."""
    started = time.monotonic()
    work()
    return time.monotonic() - started


def time_preparing(b2: Workload, folder: Path) -> None:
    """Time the reading of the annotation, and the indexing of a plain dbSNP beside bgzip and tabix."""
    genome = Genome.open(b2.genome)
    plain = folder / "plain.vcf"

    def read_annotation() -> None:
        check_annotation(b2.gtf, genome)
        Genes.read(b2.gtf, ["exon"], "gene_id")

    annotation = seconds(read_annotation)
    print(f"checking the annotation and reading its genes: {annotation:.1f} s", flush=True)
    with plain.open("wb") as out:
        subprocess.run(["bgzip", "-dc", b2.known_sites], stdout=out, check=True)
    ours = seconds(lambda: write_mended(plain, genome, folder))
    stock = seconds(lambda: subprocess.run("bgzip plain.vcf && tabix plain.vcf.gz", shell=True, cwd=folder, check=True))
    print(f"a plain dbSNP: {ours:.1f} s, which is {ours / stock:.2f} times that of bgzip and tabix", flush=True)
    shutil.rmtree(folder)


def time_runs(b2: Workload, out: Path) -> None:
    """Time the start of a run, a dry run, and a rerun that has nothing left to do.

    `out` is the output folder of `benchmarks.run WORK b2/fast`.
    """
    tasks = read_trace(out / "trace.h5")
    command = call_command(b2, out, *b2.inputs, "--sample", "S", "--gtf", b2.gtf)
    load = next(task for task in tasks if task.stage == "load index")
    first = next(task for task in tasks if task.stage == "pass 1")
    print(f"the first chunk went to STAR after {first.start:.1f} s, of which loading took {load.end - load.start:.1f}")
    # A rerun would replace the trace of the first run.
    kept = shutil.copy(out / "trace.h5", out / "first-trace.h5")
    for name, flags in {"a dry run": ["--dry-run", "--force"], "a finished rerun": []}.items():
        run = measure([*command, *flags], out / "none", out / "rerun.log", CORES, {})
        print(f"{name}: {run.wall:.1f} s", flush=True)
    shutil.move(kept, out / "trace.h5")


def time_count(b2: Workload, out: Path) -> None:
    command = ["mpirun", "-np", CORES, *MPIRNA, "count", "--genome", b2.genome, "--gtf", b2.gtf, "--index", b2.index]
    command += [*b2.inputs, "--out", out, "--scratch", out / "scratch"]
    run = measure(command, out / "scratch", out / "console.log", CORES, {})
    print(f"count: {run.wall:.0f} s, a rank {run.rank_memory / 1e9:.2f} GB, scratch {run.scratch / 1e9:.2f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where 'benchmarks.run WORK b2/fast' has run")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    b2 = prepare_workload("b2", options.data, work)
    runs = work / "runs" / "b2"
    time_runs(b2, runs / "fast")
    time_count(b2, fresh(runs / "count"))
    time_preparing(b2, fresh(runs / "preparing"))


if __name__ == "__main__":
    main()
