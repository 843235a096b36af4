"""Running `mpirna count` and the stock serial tools on a data set's samples."""

import csv
import os
import sysconfig
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from xopen import xopen

from tests.once import made_once, name_for
from tests.pipelines import ROOT, Dataset, mpirna, run_once, run_stock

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

    @cached_property
    def gtf(self):
        with xopen(self.data.gtf, "rb") as source:
            return self._file("genes.gtf", lambda path: path.write_bytes(source.read()))

    @cached_property
    def hisat2_index(self):
        options = ["--aligner", "hisat2", "--genome", self.data.genome]
        return made_once(self.data.work / "hisat2", lambda out: mpirna(0, "index", *options, "--out", out))

    @cached_property
    def splice_sites(self):
        return self._file(
            "splice_sites", lambda path: path.write_text(run_stock("hisat2_extract_splice_sites.py", self.gtf))
        )

    def index(self, aligner):
        return self.hisat2_index if aligner == "hisat2" else self.data.index

    def serial(self, reads, aligner="star", counters="featurecounts", strandedness=None, **variables):
        strandedness = strandedness or self.strandedness

        def run(out):
            settings = {"ALIGNER": aligner, "COUNTERS": counters, "STRANDEDNESS": strandedness, "PATH": PATH}
            settings |= {"QUALITY_OFFSET": str(self.data.quality_offset)}
            settings |= {"SPLICE_SITES": str(self.splice_sites)} if aligner == "hisat2" else {}
            script = [ROOT / "benchmarks/serial_count.sh", self.index(aligner), self.gtf, out, *reads]
            run_stock(*script, **settings | variables)

        name = name_for("serial-count", reads, aligner, counters, strandedness, variables)
        return Serial(made_once(self.data.work / name, run), strandedness)

    @cached_property
    def sheet(self):
        return self._file("sheet.csv", lambda path: write_sheet(path, self.samples.items()))

    def arguments(self, out, aligner="star"):
        reference = ["--genome", self.data.genome, "--gtf", self.data.gtf, "--index", self.index(aligner)]
        return ["count", *reference, "--aligner", aligner, "--out", out]

    def count(self, ranks, *options, aligner="star", **limits):
        """The study's samples, unless `options` name others."""
        inputs = [] if {"--samples", "--reads", "--bam"} & set(options) else ["--samples", self.sheet]
        arguments = [*self.arguments(None, aligner)[:-2], *inputs, *options]
        return Counted(*run_once(self.data.work, ranks, *arguments, limits=limits, PATH=PATH))

    def _file(self, name, write):
        return made_once(self.data.work / f"with-{name}", lambda folder: write(folder / name)) / name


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
