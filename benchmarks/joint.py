"""`--joint` at size: cohorts of made-up gVCFs, and how busy two ranks stay on six real samples."""

import argparse
import gzip
from pathlib import Path

import numpy as np

from benchmarks.cohort import CORES, LINES_PER_READ, call_command, fresh, share_in_tasks
from benchmarks.measure import measure
from benchmarks.workloads import MPIRNA, made_once, prepare_workload
from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.vcf import write_indexed
from mpirna.simulation.individual import random_bases

GENOTYPES = 2_000_000
"""The number of genotypes in each cohort.

A cohort of few samples gets a longer stretch of the genome, so that its run is not all start-up.
"""
BASES_PER_SITE = 100
BASES_PER_BLOCK = 25
"""The average length of a reference block."""
FORMATS = {"AD": "R", "DP": "1", "GQ": "1", "MIN_DP": "1", "PL": "G", "SB": "4"}
"""The integer FORMAT fields, each with its Number in the header."""
INFOS = {"DP": 1, "END": 1, "RAW_MQandDP": 2}
"""The INFO fields, each with its Number in the header."""
CALLS = ["", "0/1:10,10,0:20:99:300,0,300,330,330,660:5,5,5,5", "1/1:0,20,0:20:60:800,60,0,800,60,800:0,0,10,10"]
"""The sample's column at a variant site, by its number of copies of the alternative allele."""


def _gvcf_header(name: str, length: int) -> list[str]:
    """Return the header lines for the sample `name`, on a genome of one contig of this length."""
    lines = ["##fileformat=VCFv4.2", '##ALT=<ID=NON_REF,Description="Any other">', f"##contig=<ID=c,length={length}>"]
    lines.append('##FORMAT=<ID=GT,Number=1,Type=String,Description="GT">')
    for key, number in FORMATS.items():
        lines.append(f'##FORMAT=<ID={key},Number={number},Type=Integer,Description="{key}">')
    for key, number in INFOS.items():
        lines.append(f'##INFO=<ID={key},Number={number},Type=Integer,Description="{key}">')
    lines.append(f"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{name}")
    return lines


def made_up_gvcf(
    genome: Genome, name: str, sites: np.ndarray, copies: np.ndarray, rng: np.random.Generator
) -> list[str]:
    """Return the lines of a sample's gVCF. `copies` has its number of copies of each site's alternative allele."""
    bases = genome.bases[genome.starts[0] :].tobytes().decode()
    length = int(genome.lengths[0])
    lines = _gvcf_header(name, length)
    is_variant = copies > 0
    copies_at = dict(zip(sites[is_variant].tolist(), copies[is_variant].tolist(), strict=True))
    # Each variant is a record of one base, and the rest is cut into reference blocks at random.
    cuts = rng.integers(1, length, length // BASES_PER_BLOCK).tolist()
    variant_ends = [site + 1 for site in copies_at]
    edges = sorted({0, *cuts, *copies_at, *variant_ends, length})
    depths = rng.integers(1, 30, len(edges)).tolist()
    for start, end, depth in zip(edges, edges[1:], depths, strict=False):
        first_columns = f"c\t{start + 1}\t.\t{bases[start]}"
        if start in copies_at:
            alt = "GTAC"["ACGT".index(bases[start])]
            call = CALLS[copies_at[start]]
            lines.append(
                f"{first_columns}\t{alt},<NON_REF>\t300\t.\tDP=20;RAW_MQandDP=72000,20\tGT:AD:DP:GQ:PL:SB\t{call}"
            )
        else:
            call = f"0/0:{depth}:{3 * depth}:{depth}:0,{3 * depth},{40 * depth}"
            lines.append(f"{first_columns}\t<NON_REF>\t.\t.\tEND={end}\tGT:DP:GQ:MIN_DP:PL\t{call}")
    return lines


def write_cohort(samples: int, folder: Path, genotypes: int = GENOTYPES) -> None:
    """Write a random genome, a made-up gVCF for each of this many samples, and their sample sheet."""
    rng = np.random.default_rng(samples)
    site_count = genotypes // samples
    length = site_count * BASES_PER_SITE
    (folder / "raw.fa").write_bytes(b">c\n" + random_bases(length, rng).tobytes())
    genome = write_genome(folder / "raw.fa", folder / "genome.fa")
    sites = np.sort(rng.choice(length, site_count, replace=False))
    allele_frequencies = rng.uniform(0.02, 0.2, site_count)
    for number in range(samples):
        copies = rng.binomial(2, allele_frequencies)
        lines = made_up_gvcf(genome, f"s{number}", sites, copies, rng)
        text = "\n".join([*lines, ""]).encode()
        write_indexed(folder / f"s{number}.g.vcf.gz", [text], genome)
    rows = "".join(f"s{number},s{number}.g.vcf.gz\n" for number in range(samples))
    (folder / "sheet.csv").write_text("sample,gvcf\n" + rows)


def run_made_up(samples: int, work: Path) -> None:
    """Measure the joint genotyping of this many made-up gVCFs."""
    folder = made_once(work / f"gvcfs-{samples}", lambda unfinished: write_cohort(samples, unfinished))
    out = fresh(work / "runs" / "joint")
    command = ["mpirun", "-np", CORES, *MPIRNA, "call", "--genome", folder / "genome.fa", "--joint", "--out", out]
    command += ["--samples", folder / "sheet.csv", "--scratch", out / "scratch"]
    run = measure(command, out / "scratch", out / "console.log", CORES, {})
    with gzip.open(out / "cohort.vcf.gz") as lines:
        genotypes = samples * sum(not line.startswith(b"#") for line in lines)
    print(
        f"{samples} gVCFs, {genotypes:,} genotypes: {run.wall:.0f} s, {run.cpu / genotypes * 1e6:.0f} CPU s a million"
    )
    rank, jvm, scratch = (f"{size / 1e9:.2f} GB" for size in (run.rank_memory, run.jvm_memory, run.scratch))
    print(f"  a rank {rank}, its JVM {jvm}, scratch {scratch}", flush=True)


def cut_in_three(data: Path, folder: Path) -> None:
    """Cut each of GM12878's two libraries into three samples, and write their sample sheet."""
    names = set()
    for path in (data / "gm12878").glob("*.fastq.gz"):
        library = path.name.partition("_")[0]
        lines = gzip.decompress(path.read_bytes()).splitlines(keepends=True)
        lines_by_read = np.array(lines, object).reshape(-1, LINES_PER_READ)
        for part, reads in enumerate(np.array_split(lines_by_read, 3)):
            (folder / f"{part}{path.stem}").write_bytes(b"".join(reads.flat))
            names.add(f"{part}{library}")
    rows = "".join(f"{name},{name}_1.fastq,{name}_2.fastq\n" for name in sorted(names))
    (folder / "sheet.csv").write_text(f"sample,fastq_1,fastq_2\n{rows}")


def run_real(data: Path, work: Path) -> None:
    """Measure how busy the ranks stay while they call six real samples jointly."""
    workload = prepare_workload("gm12878", data, work)
    out = fresh(work / "runs" / "joint")
    samples = made_once(work / "gm12878-six", lambda folder: cut_in_three(data, folder))
    command = call_command(workload, out, "--samples", samples / "sheet.csv", "--joint")
    run = measure(command, out / "scratch", out / "console.log", CORES, {})
    busy = share_in_tasks(out / "trace.h5", run.wall)
    working = share_in_tasks(out / "trace.h5", run.wall, left_out="warm up GATK")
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
