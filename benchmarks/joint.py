"""`--joint` at size: cohorts of made-up gVCFs, and how busy two ranks stay on six real samples."""

import argparse
import gzip
from pathlib import Path

import numpy as np

from benchmarks.cohort import CORES, call_command, fresh, share_in_tasks
from benchmarks.measure import measure
from benchmarks.workloads import MPIRNA, made_once, prepare_workload
from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.vcf import write_indexed
from mpirna.simulation.individual import random_bases

GENOTYPES = 2_000_000
"""In each cohort, so that a small one is not all start-up. It gets a longer stretch of the genome."""
BASES_PER_SITE, BASES_PER_BLOCK = 100, 25
FORMATS = {"AD": "R", "DP": "1", "GQ": "1", "MIN_DP": "1", "PL": "G", "SB": "4"}
CALLS = ["", "0/1:10,10,0:20:99:300,0,300,330,330,660:5,5,5,5", "1/1:0,20,0:20:60:800,60,0,800,60,800:0,0,10,10"]


def made_up_gvcf(
    genome: Genome, name: str, sites: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> list[str]:
    """With so many copies of each site's other allele."""
    bases, length = genome.bases[genome.starts[0] :].tobytes().decode(), int(genome.lengths[0])
    lines = ["##fileformat=VCFv4.2", '##ALT=<ID=NON_REF,Description="Any other">', f"##contig=<ID=c,length={length}>"]
    lines += ['##FORMAT=<ID=GT,Number=1,Type=String,Description="GT">']
    lines += [f'##FORMAT=<ID={key},Number={n},Type=Integer,Description="{key}">' for key, n in FORMATS.items()]
    lines += [
        f'##INFO=<ID={key},Number={n},Type=Integer,Description="{key}">'
        for key, n in {"DP": 1, "END": 1, "RAW_MQandDP": 2}.items()
    ]
    lines += [f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{name}"]
    calls = dict(zip(sites[copies > 0].tolist(), copies[copies > 0].tolist(), strict=True))
    cuts = rng.integers(1, length, length // BASES_PER_BLOCK).tolist()
    edges = sorted({0, *cuts, *calls, *(site + 1 for site in calls), length})
    for start, end, depth in zip(edges, edges[1:], rng.integers(1, 30, len(edges)).tolist(), strict=False):
        place = f"c\t{start + 1}\t.\t{bases[start]}"
        if start in calls:
            alt = "GTAC"["ACGT".index(bases[start])]
            lines.append(
                f"{place}\t{alt},<NON_REF>\t300\t.\tDP=20;RAW_MQandDP=72000,20\tGT:AD:DP:GQ:PL:SB\t{CALLS[calls[start]]}"
            )
        else:
            call = f"0/0:{depth}:{3 * depth}:{depth}:0,{3 * depth},{40 * depth}"
            lines.append(f"{place}\t<NON_REF>\t.\t.\tEND={end}\tGT:DP:GQ:MIN_DP:PL\t{call}")
    return lines


def write_cohort(samples: int, folder: Path, genotypes: int = GENOTYPES) -> None:
    rng, count = np.random.default_rng(samples), genotypes // samples
    (folder / "raw.fa").write_bytes(b">c\n" + random_bases(count * BASES_PER_SITE, rng).tobytes())
    genome = write_genome(folder / "raw.fa", folder / "genome.fa")
    sites, shares = np.sort(rng.choice(count * BASES_PER_SITE, count, replace=False)), rng.uniform(0.02, 0.2, count)
    for number in range(samples):
        lines = made_up_gvcf(genome, f"s{number}", sites, rng.binomial(2, shares), rng)
        write_indexed(folder / f"s{number}.g.vcf.gz", ["\n".join([*lines, ""]).encode()], genome)
    (folder / "sheet.csv").write_text("sample,gvcf\n" + "".join(f"s{n},s{n}.g.vcf.gz\n" for n in range(samples)))


def run_made_up(samples: int, work: Path) -> None:
    folder, out = (
        made_once(work / f"gvcfs-{samples}", lambda out: write_cohort(samples, out)),
        fresh(work / "runs" / "joint"),
    )
    command = ["mpirun", "-np", CORES, *MPIRNA, "call", "--genome", folder / "genome.fa", "--joint", "--out", out]
    command += ["--samples", folder / "sheet.csv", "--scratch", out / "scratch"]
    run = measure(command, out / "scratch", out / "console.log", CORES, {})
    with gzip.open(out / "cohort.vcf.gz") as lines:
        genotypes = samples * sum(line[:1] != b"#" for line in lines)
    print(
        f"{samples} gVCFs, {genotypes:,} genotypes: {run.wall:.0f} s, {run.cpu / genotypes * 1e6:.0f} CPU s a million"
    )
    rank, jvm, scratch = (f"{size / 1e9:.2f} GB" for size in (run.rank_memory, run.jvm_memory, run.scratch))
    print(f"  a rank {rank}, its JVM {jvm}, scratch {scratch}", flush=True)


def cut_in_three(data: Path, folder: Path) -> None:
    """Each of GM12878's two libraries."""
    names = set()
    for path in (data / "gm12878").glob("*.fastq.gz"):
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        for part, reads in enumerate(np.array_split(np.array(lines, object).reshape(-1, 4), 3)):
            (folder / f"{part}{path.stem}").write_bytes(b"".join(reads.flat))
            names.add(f"{part}{path.name.partition('_')[0]}")
    rows = "".join(f"{name},{name}_1.fastq,{name}_2.fastq\n" for name in sorted(names))
    (folder / "sheet.csv").write_text(f"sample,fastq_1,fastq_2\n{rows}")


def run_real(data: Path, work: Path) -> None:
    workload, out = prepare_workload("gm12878", data, work), fresh(work / "runs" / "joint")
    samples = made_once(work / "gm12878-six", lambda folder: cut_in_three(data, folder))
    command = call_command(workload, out, "--samples", samples / "sheet.csv", "--joint")
    run = measure(command, out / "scratch", out / "console.log", CORES, {})
    busy, working = (share_in_tasks(out / "trace.h5", run.wall, stage) for stage in ("", "warm up GATK"))
    print(
        f"six real samples: {run.wall:.0f} s; ranks in a task {busy:.1%} of the time ({working:.1%} without "
        f"warming up), cores in use {run.cpu / CORES / run.wall:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("cases", nargs="*", default=["50", "500", "real"], help="numbers of gVCFs, or 'real'")
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    for case in options.cases:
        if case == "real":
            run_real(options.data, options.work.absolute())
        else:
            run_made_up(int(case), options.work.absolute())


if __name__ == "__main__":
    main()
