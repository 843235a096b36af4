"""Time `mpirna count` on two cores, on simulated cells.

plate: 192 cells, beside a loop of STAR and featureCounts and beside STARsolo.
large: three cells of 1 M pairs with HISAT2 and HTSeq, and a projection from them.
tiny: 200 and 2,000 tiny cells with 60,000 genes.
"""

import argparse
import csv
import shutil
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.measure import Measurement, measure
from benchmarks.workloads import MPIRNA, human_reference, made_once
from mpirna.formats.annotation import read_exons, write_exon_lines
from mpirna.formats.annotation.gtf import Feature
from mpirna.report.trace import read_trace
from mpirna.simulation.plate import Plate, simulate_plate

FALCO_BYTES, FALCO_CELLS = 1.02e12, 869
CORES_PER_NODE = 20
MANY_GENES = 60_000


class Bench:
    def __init__(self, data: Path, work: Path) -> None:
        self.work, self.gtf = work, work / "human/genes.gtf"
        self.genome, self.index, packed_gtf = human_reference(data, work)
        write_exon_lines(packed_gtf, {}, self.gtf)

    def cells(self, plate: Plate) -> Path:
        folder = self.work / f"cells-{plate.cells}x{plate.mean_pairs}"
        return made_once(folder, lambda out: simulate_plate(self.genome, self.gtf, plate, out)) / "samples.csv"

    def run(self, name: str, command) -> tuple[Measurement, Path]:
        out = self.work / "runs/count" / name
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        measured = measure(command(out), out / "scratch", out / "console.log", 2, {})
        print(
            f"{name}: wall {measured.wall:.1f} s, CPU {measured.cpu:.0f} s, peak memory {measured.memory / 1e9:.2f} GB"
        )
        return measured, out

    def mpirna(self, name: str, sheet: Path, gtf: Path, index: Path, *options: str) -> tuple[Measurement, Path]:
        command = ["mpirun", "-np", 2, *MPIRNA, "count", "--genome", self.genome.fasta, "--gtf", gtf, "--index", index]
        command += ["--samples", sheet, *options]
        measured, out = self.run(name, lambda out: [*command, "--scratch", out / "scratch", "--out", out])
        tasks = read_trace(out / "trace.h5")
        seconds = {t.stage: sum(u.end - u.start for u in tasks if u.stage == t.stage) for t in tasks}
        print("  rank seconds: " + ", ".join(f"{stage} {total:.1f}" for stage, total in seconds.items()))
        print(f"  a rank {measured.rank_memory / 1e9:.2f} GB; peak scratch {measured.scratch / 1e9:.2f} GB", flush=True)
        return measured, out

    def plate(self, peers: list[str]) -> None:
        sheet = self.cells(Plate(192, 10_000))
        cells = [(name, *(sheet.parent / file for file in files)) for name, *files in _rows(sheet)[1:]]
        ours, our_out = self.mpirna("plate", sheet, self.gtf, self.index)

        def loop(out: Path) -> list:
            (out / "cells").write_text("".join(f"{out / name}\0{one}\0{two}\0" for name, one, two in cells))
            script = Path(__file__).with_name("serial_count.sh")
            return ["xargs", "-0", "-a", out / "cells", "-P", 2, "-n", 3, script, self.index, self.gtf]

        def solo(out: Path) -> list:
            (out / "manifest").write_text("".join(f"{one}\t{two}\t{name}\n" for name, one, two in cells))
            command = ["STAR", "--runThreadN", 2, "--genomeDir", self.index, "--readFilesManifest", out / "manifest"]
            command += ["--readFilesCommand", "zcat", "--soloType", "SmartSeq", "--soloUMIdedup", "NoDedup"]
            return [*command, "--soloStrand", "Unstranded", "--outSAMtype", "None", "--outFileNamePrefix", f"{out}/"]

        if "starsolo" in peers:
            print(f"  mpirna takes {ours.wall / self.run('starsolo', solo)[0].wall:.3f} times as long")
        if "loop" in peers:
            theirs, out = self.run("loop", loop)
            tables = [_rows(out / name / "featurecounts.txt", "\t")[2:] for name, _, _ in cells]
            stock = [[rows[0][0], *(row[-1] for row in rows)] for rows in zip(*tables, strict=True)]
            same = "equal" if stock == _rows(our_out / "counts.csv")[1:] else "DIFFERENT"
            print(f"  mpirna is {theirs.wall / ours.wall:.2f} times as fast, and its counts are {same}")

    def large(self) -> None:
        index = self.work / "human/hisat2"
        if not index.exists():
            build = ["index", "--aligner", "hisat2", "--genome", self.genome.fasta, "--out", index]
            subprocess.run([*MPIRNA, *build], check=True)
        sheet = self.cells(Plate(3, 1_000_000, size_sigma=0))
        measured, out = self.mpirna("large", sheet, self.gtf, index, "--aligner", "hisat2", "--counter", "htseq")
        tasks, size = read_trace(out / "trace.h5"), sum(file.stat().st_size for file in sheet.parent.glob("*.gz"))
        busy = sum(task.end - task.start for task in tasks if task.stage.startswith(("align", "count")))
        # Beside the work itself, each core waits through the start, and at the end for one counter call.
        last_call = max((task.end - task.start) / task.size for task in tasks if task.stage == "count") * 4e6
        fixed = measured.wall - busy / 2 + last_call
        print(f"  {size / 1e6:.0f} MB of gzip took {busy:.0f} busy core seconds")
        for nodes in (1, 10, 40):
            cores = nodes * CORES_PER_NODE
            hours = (busy * FALCO_BYTES / size / cores + fixed) / 3600
            print(f"  projection, {FALCO_CELLS} cells, {nodes} node(s): {hours:.2f} h, {hours * cores:.0f} core-hours")

    def tiny(self) -> None:
        gtf = self.work / "human/many_genes.gtf"
        gtf.write_text(self.gtf.read_text() + "".join(self._made_up_exons()))
        sheets = [self.cells(Plate(cells, 200)) for cells in (200, 2000)]
        few, many = (self.mpirna(sheet.parent.name, sheet, gtf, self.index)[0] for sheet in sheets)
        print(f"  ten times the cells take {many.wall / few.wall:.1f} times as long")

    def _made_up_exons(self):
        """Of genes with ten exons each, at random places, as many as bring the annotation to MANY_GENES."""
        rng, genome = np.random.default_rng(1), self.genome
        for gene in range(len({exon.gene for exon in read_exons(self.gtf)}), MANY_GENES):
            contig, strand = rng.integers(len(genome.names)), "+-"[gene % 2]
            start, names = (
                int(rng.integers(genome.lengths[contig] - 2000)),
                f'gene_id "x{gene}"; transcript_id "x{gene}";',
            )
            for at in range(start, start + 2000, 200):
                yield Feature(genome.names[contig], "exon", at, at + 40, strand, names).text()


def _rows(path: Path, separator: str = ",") -> list[list[str]]:
    return list(csv.reader(path.read_text().splitlines(), delimiter=separator, quoting=csv.QUOTE_NONE))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="a folder for inputs and outputs")
    parser.add_argument("--cases", nargs="+", choices=["plate", "large", "tiny"], default=["plate", "large", "tiny"])
    parser.add_argument("--peers", nargs="*", choices=["starsolo", "loop"], default=["starsolo", "loop"])
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data")
    options = parser.parse_args()
    bench = Bench(options.data, options.work.absolute())
    for case in options.cases:
        {"plate": lambda: bench.plate(options.peers), "large": bench.large, "tiny": bench.tiny}[case]()


if __name__ == "__main__":
    main()
