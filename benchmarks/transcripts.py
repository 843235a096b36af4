"""Time `count` with and without --transcripts --junction-counts --bigwig, beside the stock tools that do the same."""

import argparse
import shutil
from collections import defaultdict
from itertools import chain
from pathlib import Path
from statistics import median

import pysam

from benchmarks.measure import Measurement, measure
from benchmarks.workloads import MPIRNA, Workload, made_once, prepare_workload
from mpirna.formats.annotation import read_exons, write_exon_lines
from mpirna.report.trace import read_trace

CORES = 2
FLAGS = {"plain": [], "all": ["--transcripts", "--junction-counts", "--bigwig"], "chimeras": ["--chimeras"]}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")


def write_transcript_fasta(genome: Path, gtf: Path, out: Path) -> None:
    """Write each transcript's bases on one line, as Salmon needs them."""
    exons = defaultdict(list)
    for exon in read_exons(gtf):
        exons[exon.transcript].append(exon)
    with pysam.FastaFile(str(genome)) as fasta, out.open("w") as file:
        for name, parts in exons.items():
            if parts[0].contig in fasta:
                parts.sort(key=lambda exon: exon.start)
                bases = "".join(fasta.fetch(exon.contig, exon.start, exon.end) for exon in parts).upper()
                file.write(f">{name}\n{bases.translate(_COMPLEMENT)[::-1] if parts[0].strand == '-' else bases}\n")


def run_stock(workload: Workload, inputs: Path, out: Path) -> Measurement:
    def prepare(folder: Path) -> None:
        write_transcript_fasta(workload.genome, workload.gtf, folder / "transcripts.fa")
        write_exon_lines(workload.gtf, {}, folder / "genes.gtf")

    made_once(inputs, prepare)
    script = Path(__file__).with_name("serial_transcripts.sh")
    command = [script, workload.index, inputs / "transcripts.fa", out, *workload.reads]
    return measure(command, out, out / "console.log", CORES, {"THREADS": str(CORES), "GTF": str(inputs / "genes.gtf")})


def run_mpirna(workload: Workload, flags: list[str], out: Path) -> Measurement:
    reference = ["--genome", workload.genome, "--gtf", workload.gtf, "--index", workload.index]
    command = ["mpirun", "-np", CORES, *MPIRNA, "count", *reference, *workload.inputs, "--sample", "S", *flags]
    command += ["--out", out, "--scratch", out / "scratch"]
    measured = measure(command, out / "scratch", out / "console.log", CORES, {})
    seconds = defaultdict(float)
    for task in read_trace(out / "trace.h5"):
        seconds[task.stage] += task.end - task.start
    print("  rank seconds: " + ", ".join(f"{stage} {total:.1f}" for stage, total in seconds.items()))
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("--workload", default="b1")
    parser.add_argument("--runs", nargs="+", choices=[*FLAGS, "stock"], default=["plain", "all", "stock"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    work = options.work.absolute()
    workload = prepare_workload(options.workload, options.data, work)
    walls = defaultdict(list)
    # Every other round goes backwards, so that a drift in the machine's speed favours no run.
    rounds = (options.runs[::-1] if number % 2 else options.runs for number in range(options.rounds))
    for name in chain.from_iterable(rounds):
        out = work / "runs" / options.workload / f"transcripts-{name}"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        if name == "stock":
            measured = run_stock(workload, work / f"{options.workload}-transcripts", out)
        else:
            measured = run_mpirna(workload, FLAGS[name], out)
        walls[name].append(measured.wall)
        print(
            f"{name}: wall {measured.wall:.1f} s, CPU {measured.cpu:.1f} s, "
            f"a rank {measured.rank_memory / 1e9:.2f} GB, scratch {measured.scratch / 1e9:.2f} GB",
            flush=True,
        )
    first = options.runs[0]
    for name, seconds in walls.items():
        print(f"{name}: median {median(seconds):.1f} s, {median(seconds) / median(walls[first]):.3f} times {first}'s")


if __name__ == "__main__":
    main()
