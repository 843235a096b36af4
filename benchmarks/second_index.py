"""The time between STAR's passes on B2, with one read for each junction: 100,000 of them are new."""

import argparse
from itertools import groupby, pairwise
from pathlib import Path

import pysam

from benchmarks.cohort import fresh
from benchmarks.measure import measure
from benchmarks.workloads import MPIRNA, Workload, made_once, prepare_workload
from mpirna.formats.annotation import read_exons
from mpirna.formats.genome import Genome
from mpirna.formats.tables import read_qc_csv
from mpirna.report.trace import read_trace

FLANK = 50
RUNS = {"star": (2, "star"), "memory": (2, "memory"), "memory-1": (1, "memory")}


def write_reads(b2: Workload, folder: Path) -> None:
    genome, exons = Genome.open(b2.genome), read_exons(b2.genome.with_name("expressed.gtf.gz"))
    with (folder / "reads.fq").open("wb") as out:
        for _, own in groupby(sorted(exons, key=lambda exon: (exon.transcript, exon.start)), lambda e: e.transcript):
            for left, right in pairwise(own):
                contig = genome.bases[genome.start_of[left.contig.encode()] :]
                bases = contig[left.end - FLANK : left.end].tobytes() + contig[right.start :][:FLANK].tobytes()
                out.write(b"@r%d\n%b\n+\n%b\n" % (out.tell(), bases, b"5" * len(bases)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("runs", nargs="*", default=list(RUNS))
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    b2 = prepare_workload("b2", options.data, work)
    reads = made_once(work / "b2-junctions", lambda folder: write_reads(b2, folder)) / "reads.fq"
    for name in options.runs:
        (ranks, insertion), out = RUNS[name], fresh(work / "runs" / "second-index" / name)
        command = ["mpirun", "-np", ranks, *MPIRNA, "call", "--genome", b2.genome, "--index", b2.index, "--out", out]
        command += ["--reads", reads, "--sample", "S", "--stop-after", "align", "--insertion", insertion]
        run = measure([*command, "--scratch", out / "scratch"], out / "scratch", out / "console.log", ranks, {})
        tasks = read_trace(out / "trace.h5")
        gap = min(t.start for t in tasks if t.stage == "pass 2") - max(t.end for t in tasks if t.stage == "pass 1")
        print(
            f"{name}: {gap:.1f} s between the passes, {read_qc_csv(out / 'qc.csv')[0]['novel_junctions']} new, "
            f"memory {run.memory / 1e9:.1f} GB, scratch {run.scratch / 1e9:.2f} GB, "
            f"records {hash(pysam.view(str(out / 'samples/S/S.bam'))):x}",
            flush=True,
        )


if __name__ == "__main__":
    main()
