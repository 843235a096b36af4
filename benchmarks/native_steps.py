"""Run each native preparation step on the stock tool's own input, and compare results and CPU time.

usage: native_steps.py SERIAL_DIR GENOME.fa [KNOWN.vcf]

SERIAL_DIR is an output folder of serial.sh. Recalibration is compared if it was run with known sites.
"""

import argparse
import hashlib
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pysam

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup, read_bam, sorted_header, write_bam
from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.records import HEAD, ORDINAL_BITS, PAIRED, SECONDARY, SUPPLEMENTARY, Records
from mpirna.formats.sites.known_sites import KnownSites, read_known_sites
from mpirna.genomics.preparation import duplicate_metrics, duplicates, recalibration, splitting

BATCH_RECORDS = 60_000


@dataclass(frozen=True)
class Comparison:
    step: str
    unit: str
    compared: int
    differing: int
    native_seconds: float | None = None
    stock_seconds: float | None = None


class Stopwatch:
    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds += time.process_time() - start


def compare_steps(serial: Path, fasta: Path, known_vcf: Path | None = None) -> list[Comparison]:
    """A row for each of the four tools' records or cells, and one for the duplication metrics."""
    with tempfile.TemporaryDirectory() as scratch:
        run = _Run(serial, write_genome(fasta, Path(scratch, "genome.fa")), Path(scratch))
        rows = [*run.mark_duplicates(), run.split()]
        if known_vcf and (serial / "recal.table").exists():
            rows += [run.count_errors(known_vcf), run.recalibrate()]
        return rows


class _Run:
    def __init__(self, serial: Path, genome: Genome, scratch: Path) -> None:
        self.serial, self.genome, self.scratch = serial, genome, scratch
        with pysam.AlignmentFile(str(serial / "marked.bam")) as bam:
            self.groups = [ReadGroup(g["ID"], g["SM"], g["LB"], g["PU"]) for g in bam.header.to_dict()["RG"]]
        steps = (line.split("\t") for line in (serial / "steps.tsv").read_text().splitlines())
        self.stock_seconds = {step: float(user) + float(system) for step, _, user, system in steps}

    def mark_duplicates(self) -> list[Comparison]:
        batches, clock = template_batches(self.serial / "Aligned.sortedByCoord.out.bam"), Stopwatch()
        with clock.running():
            ends = np.concatenate([duplicates.read_ends(batch, self.groups, True) for batch in batches])
            templates, optical = duplicates.find_duplicates(ends, len(duplicates.libraries_of(self.groups)))
            chosen = np.zeros(batches[-1].templates[-1] + 1, np.bool_)
            chosen[templates] = True
            bits = np.packbits(chosen, bitorder="little")
            for batch in batches:
                duplicates.flag_duplicates(batch, bits)
            tallies = np.sum([duplicate_metrics.tally(batch, self.groups) for batch in batches], axis=0)
            metrics = duplicate_metrics.metrics_text(self.groups, tallies, optical, self.groups[0].sample)
        stock_metrics = (self.serial / "duplicates.txt").read_text()
        cells = _differences(_cells(metrics_rows(metrics)), _cells(metrics_rows(stock_metrics)))
        return [
            self._compare_records("MarkDuplicates", batches, "marked.bam", clock),
            Comparison("DuplicationMetrics", "cells", *cells),
        ]

    def split(self) -> Comparison:
        batches, clock = template_batches(self.serial / "marked.bam"), Stopwatch()
        with clock.running():
            introns = splitting.Introns([splitting.introns_of(batch, self.genome) for batch in batches])

        def pieces() -> Iterator[Records]:
            for batch in batches:
                with clock.running():
                    split = splitting.split_reads(batch, introns, self.genome)
                yield split

        return self._compare_records("SplitNCigarReads", pieces(), "split.bam", clock)

    def count_errors(self, known_vcf: Path) -> Comparison:
        batches, clock = list(read_bam(self.serial / "split.bam")), Stopwatch()
        longest_read = max(int(batch.heads()["length"].max()) for batch in batches)
        with clock.running():
            read_known_sites([known_vcf], self.genome, self.scratch / "known")
            known = KnownSites.open(self.scratch / "known")
            counts = recalibration.empty_counts(self.groups, longest_read)
            for batch in batches:
                recalibration.count_errors(batch, self.genome, known, self.groups, counts)
            report = recalibration.report_text(counts, self.groups)
        stock_report = (self.serial / "recal.table").read_text()
        cells = _differences(_cells(report.splitlines()), _cells(stock_report.splitlines()))
        step = "BaseRecalibrator"
        return Comparison(step, "cells", *cells, clock.seconds, self.stock_seconds.get(step))

    def recalibrate(self) -> Comparison:
        clock = Stopwatch()
        with clock.running():
            recalibrator = recalibration.Recalibrator((self.serial / "recal.table").read_text(), self.groups)

        def recalibrated() -> Iterator[Records]:
            for batch in read_bam(self.serial / "split.bam"):
                with clock.running():
                    recalibrator.apply(batch)
                yield batch

        return self._compare_records("ApplyBQSR", recalibrated(), "recalibrated.bam", clock)

    def _compare_records(self, step: str, ours: Iterable[Records], stock: str, clock: Stopwatch) -> Comparison:
        native = self.scratch / "native.bam"
        write_bam(native, sorted_header(self.genome, self.groups), ours)
        # ApplyBQSR drops the secondary alignments that still span an intron, as HaplotypeCaller would.
        lines = (sam_lines(bam, with_spliced=step != "ApplyBQSR") for bam in (native, self.serial / stock))
        figures = _differences(*(map(_digest, side) for side in lines))
        return Comparison(step, "records", *figures, clock.seconds, self.stock_seconds.get(step))


def template_batches(bam: Path) -> list[Records]:
    """A sorted BAM as batches of whole templates, whose ordinals keep the order at each position."""
    records = Records.join(list(read_bam(bam)))
    heads = records.heads()
    templates = _in_input_order(_templates_by_name(records), heads["contig"].astype(np.int64) << 32 | heads["position"])
    order = np.argsort(templates, kind="stable")
    firsts = np.searchsorted(templates[order], templates[order])
    ordinals = np.empty(len(order), np.int64)
    ordinals[order] = templates[order] << ORDINAL_BITS | np.arange(len(order)) - firsts
    records = Records(records.data, records.offsets, ordinals)
    return [records.take(part) for part in np.split(order, np.unique(firsts[::BATCH_RECORDS])[1:])]


def _templates_by_name(records: Records) -> Ints:
    """Some FASTQ files repeat a name. Its primary records then pair up in file order, as in Picard."""
    numbers: dict[tuple[bytes, int], int] = {}
    primaries = Counter[bytes]()
    templates, data = [], records.data.data
    starts = (records.offsets[:-1] + HEAD.itemsize).tolist()
    for start, (size, flag) in zip(starts, records.heads()[["name_length", "flag"]].tolist(), strict=True):
        name, repeat = bytes(data[start : start + size]), 0
        if not flag & (SECONDARY | SUPPLEMENTARY):
            repeat = primaries[name] // (2 if flag & PAIRED else 1)
            primaries[name] += 1
        templates.append(numbers.setdefault((name, repeat), len(numbers)))
    return np.array(templates)


def _in_input_order(templates: Ints, places: Ints) -> Ints:
    """Renumber templates in an input order from which sorting by place gives this file."""
    tied = (places[1:] == places[:-1]) & (templates[1:] != templates[:-1]) & (places[1:] >= 0)
    sorter = TopologicalSorter[int](dict.fromkeys(range(templates.max() + 1), ()))
    for earlier, later in zip(templates[:-1][tied].tolist(), templates[1:][tied].tolist(), strict=True):
        sorter.add(later, earlier)
    return np.argsort(list(sorter.static_order()))[templates]


def sam_lines(bam: Path, with_spliced: bool = True) -> Iterator[str]:
    """Records as text, with sorted tags and without the PG tag that Picard adds."""
    with pysam.AlignmentFile(str(bam)) as records:
        for record in records:
            fields = record.to_string().split("\t")
            if with_spliced or "N" not in fields[5]:
                yield "\t".join(fields[:11] + sorted(tag for tag in fields[11:] if not tag.startswith("PG:")))


def metrics_rows(text: str) -> list[str]:
    return text.partition("## METRICS CLASS")[2].partition("\n\n")[0].splitlines()[1:]


def _cells(lines: list[str]) -> list[tuple[int, int, str]]:
    return [(row, *cell) for row, line in enumerate(lines) for cell in enumerate(re.split("\t| +", line.strip()))]


def _digest(line: str) -> bytes:
    return hashlib.blake2b(line.encode(), digest_size=12).digest()


def _differences(ours: Iterable[object], stock: Iterable[object]) -> tuple[int, int]:
    """How many items the stock tool gave, and how many have no equal on the other side."""
    balance = Counter(stock)
    compared = balance.total()
    balance.subtract(ours)
    return compared, max((+balance).total(), (-balance).total())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("serial", type=Path)
    parser.add_argument("genome", type=Path)
    parser.add_argument("known", type=Path, nargs="?")
    args = parser.parse_args()
    print(f"{'step':20}{'compared':>20}{'differing':>11}{'native CPU s':>14}{'stock CPU s':>13}")
    for row in compare_steps(args.serial, args.genome, args.known):
        native, stock = ("" if s is None else f"{s:.2f}" for s in (row.native_seconds, row.stock_seconds))
        print(f"{row.step:20}{row.compared:>12,} {row.unit:7}{row.differing:>11,}{native:>14}{stock:>13}")


if __name__ == "__main__":
    main()
