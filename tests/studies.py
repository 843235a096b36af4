"""Running `mpirna count` and the stock serial tools on a data set's samples."""

import csv
import os
import subprocess
import sysconfig
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from xopen import xopen

from tests.pipelines import ROOT, Dataset, mpirna

PATH = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"


def rows_of(path, separator=","):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file, delimiter=separator))


@dataclass
class Counted:
    folder: Path
    messages: str

    @cached_property
    def counts(self):
        """By sample, then gene."""
        (_, *samples), *rows = rows_of(self.folder / "counts.csv")
        return {sample: {row[0]: int(row[column]) for row in rows} for column, sample in enumerate(samples, 1)}

    @cached_property
    def qc(self):
        header, *rows = rows_of(self.folder / "qc.csv")
        return {row[0]: dict(zip(header, row, strict=True)) for row in rows}

    def totals(self, sample, tool):
        cells = self.qc[sample].items()
        return {name.removeprefix(f"{tool}_"): int(value) for name, value in cells if name.startswith(f"{tool}_")}


@dataclass
class Serial:
    """The output folder of serial_count.sh."""

    folder: Path
    strandedness: str

    def counts_and_totals(self, counter):
        if counter == "featurecounts":
            counts = [(row[0], row[-1]) for row in rows_of(self.folder / "featurecounts.txt", "\t")[2:]]
            totals = rows_of(self.folder / "featurecounts.txt.summary", "\t")[1:]
        elif counter == "htseq":
            rows = rows_of(self.folder / "htseq.txt", "\t")
            counts, totals = rows[:-5], [(name[2:], count) for name, count in rows[-5:]]
        else:
            column = ["unstranded", "forward", "reverse"].index(self.strandedness) + 1
            rows = [(row[0], row[column]) for row in rows_of(self.folder / "ReadsPerGene.out.tab", "\t")]
            counts, totals = rows[4:], rows[:4]
        return {gene: int(count) for gene, count in counts}, {name.lower(): int(count) for name, count in totals}

    @property
    def counts(self):
        return self.counts_and_totals("featurecounts")[0]


@dataclass
class Study:
    data: Dataset
    samples: dict
    strandedness: str = "unstranded"
    _done: dict = field(default_factory=dict)

    @cached_property
    def gtf(self):
        path = self.data.work / "plain.gtf"
        with xopen(self.data.gtf, "rb") as source:
            path.write_bytes(source.read())
        return path

    @cached_property
    def hisat2_index(self):
        out = self.data.work / "hisat2"
        mpirna(0, "index", "--aligner", "hisat2", "--genome", self.data.genome, "--out", out)
        return out

    @cached_property
    def splice_sites(self):
        path = self.data.work / "splice_sites.txt"
        path.write_bytes(subprocess.check_output(["hisat2_extract_splice_sites.py", self.gtf]))
        return path

    def index(self, aligner):
        return self.hisat2_index if aligner == "hisat2" else self.data.index

    def serial(self, reads, aligner="star", counters="featurecounts", strandedness=None, **variables):
        strandedness = strandedness or self.strandedness

        def run(out):
            settings = {"ALIGNER": aligner, "COUNTERS": counters, "STRANDEDNESS": strandedness, "PATH": PATH}
            settings |= {"QUALITY_OFFSET": str(self.data.quality_offset)}
            settings |= {"SPLICE_SITES": str(self.splice_sites)} if aligner == "hisat2" else {}
            script = [ROOT / "benchmarks/serial_count.sh", self.index(aligner), self.gtf, out, *reads]
            subprocess.run(script, env=os.environ | settings | variables, check=True)
            return Serial(out, strandedness)

        return self._once((*reads, aligner, counters, strandedness, *variables.items()), run)

    @cached_property
    def sheet(self):
        return write_sheet(self.data.work / "sheet.csv", self.samples.items())

    def arguments(self, out, aligner="star"):
        reference = ["--genome", self.data.genome, "--gtf", self.data.gtf, "--index", self.index(aligner)]
        return ["count", *reference, "--aligner", aligner, "--out", out]

    def count(self, ranks, *options, aligner="star", **limits):
        """The study's samples, unless `options` name others."""
        inputs = [] if {"--samples", "--reads"} & set(options) else ["--samples", self.sheet]

        def run(out):
            arguments = [*self.arguments(out, aligner), *inputs, *options]
            return Counted(out, mpirna(ranks, *arguments, limits=limits, PATH=PATH).stderr)

        return self._once((ranks, options, aligner, *limits.items()), run)

    def _once(self, key, run):
        if key not in self._done:
            self._done[key] = run(self.data.work / f"count{len(self._done)}")
        return self._done[key]


def write_sheet(path, rows, header=("sample", "fastq_1", "fastq_2")):
    """A row is a name, its files and any other cells."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *([name, *[*files, ""][:2], *rest] for name, files, *rest in rows)])
    return path


def public_studies(public_data):
    def study(name, patterns, strandedness="unstranded"):
        samples = {sample: sorted((public_data.root / name).glob(pattern)) for sample, pattern in patterns.items()}
        return Study(public_data[name], samples, strandedness)

    return {
        "fly": study("fly", {f"s{n}": f"sample{n}_R?.fastq.gz" for n in range(1, 5)}),
        "airway": study("airway", {"airway": "SRR1039508_R?.fastq.gz"}),
        "gm12878": study("gm12878", {name: f"ENCSR000{name}_?.fastq.gz" for name in ("COQ1", "COQ2")}, "reverse"),
        "yeast": study("yeast", {"yeast": "*.txt"}, "forward"),
    }
