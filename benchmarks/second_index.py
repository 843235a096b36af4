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
"""The number of a read's bases on each side of its junction."""
RUNS = {"star": (2, "star"), "memory": (2, "memory"), "memory-1": (1, "memory")}
"""Each run's number of ranks, and its value of --insertion."""


def write_reads(b2: Workload, folder: Path) -> None:
    """Write reads.fq, with one read across each junction of each expressed transcript."""
    genome = Genome.open(b2.genome)
    exons = read_exons(b2.genome.with_name("expressed.gtf.gz"))
    with (folder / "reads.fq").open("wb") as out:
        sorted_exons = sorted(exons, key=lambda exon: (exon.transcript, exon.start))
        for _, transcript_exons in groupby(sorted_exons, key=lambda exon: exon.transcript):
            for left, right in pairwise(transcript_exons):
                contig = genome.bases[genome.start_of[left.contig.encode()] :]
                left_flank = contig[left.end - FLANK : left.end]
                right_flank = contig[right.start : right.start + FLANK]
                bases = left_flank.tobytes() + right_flank.tobytes()
                # The offset in the file gives each read a name of its own.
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
        ranks, insertion = RUNS[name]
        out = fresh(work / "runs" / "second-index" / name)
        command = ["mpirun", "-np", ranks, *MPIRNA, "call", "--genome", b2.genome, "--index", b2.index, "--out", out]
        command += ["--reads", reads, "--sample", "S", "--stop-after", "align", "--insertion", insertion]
        run = measure([*command, "--scratch", out / "scratch"], out / "scratch", out / "console.log", ranks, {})
        tasks = read_trace(out / "trace.h5")
        first_pass_end = max(task.end for task in tasks if task.stage == "pass 1")
        second_pass_start = min(task.start for task in tasks if task.stage == "pass 2")
        gap = second_pass_start - first_pass_end
        novel_junctions = read_qc_csv(out / "qc.csv")[0]["novel_junctions"]
        # Python seeds the hash of a string anew in each process, so only the hashes of one invocation compare.
        records_hash = hash(pysam.view(str(out / "samples/S/S.bam")))
        print(
            f"{name}: {gap:.1f} s between the passes, {novel_junctions} new, "
            f"memory {run.memory / 1e9:.1f} GB, scratch {run.scratch / 1e9:.2f} GB, "
            f"records {records_hash:x}",
            flush=True,
        )


if __name__ == "__main__":
    main()
