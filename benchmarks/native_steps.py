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
CIGAR_COLUMN = 5
FIRST_TAG_COLUMN = 11


@dataclass(frozen=True)
class Comparison:
    """How many of a stock tool's records or table cells differ in the native step, and the CPU time of both."""

    step: str
    unit: str
    compared: int
    differing: int
    native_seconds: float | None = None
    stock_seconds: float | None = None


class Stopwatch:
    """The CPU time spent in all `running` blocks together."""

    seconds = 0.0

    @contextmanager
    def running(self) -> Iterator[None]:
        start = time.process_time()
        yield
        self.seconds += time.process_time() - start


def compare_steps(serial: Path, fasta: Path, known_vcf: Path | None = None) -> list[Comparison]:
    """Return a comparison for each of the four tools that was run, and one for the duplication metrics."""
    with tempfile.TemporaryDirectory() as scratch:
        genome = write_genome(fasta, Path(scratch, "genome.fa"))
        run = _Run(serial, genome, Path(scratch))
        rows = [*run.mark_duplicates(), run.split()]
        if known_vcf and (serial / "recal.table").exists():
            rows += [run.count_errors(known_vcf), run.recalibrate()]
        return rows


class _Run:
    """A run of the serial pipeline. Each public method repeats one of its steps natively, and compares the results."""

    def __init__(self, serial: Path, genome: Genome, scratch: Path) -> None:
        self.serial = serial
        self.genome = genome
        self.scratch = scratch
        with pysam.AlignmentFile(str(serial / "marked.bam")) as bam:
            header_groups = bam.header.to_dict()["RG"]
        self.groups = [ReadGroup(group["ID"], group["SM"], group["LB"], group["PU"]) for group in header_groups]
        steps = (line.split("\t") for line in (serial / "steps.tsv").read_text().splitlines())
        self.stock_seconds = {step: float(user) + float(system) for step, _, user, system in steps}

    def mark_duplicates(self) -> list[Comparison]:
        batches = template_batches(self.serial / "Aligned.sortedByCoord.out.bam")
        clock = Stopwatch()
        with clock.running():
            ends = np.concatenate([duplicates.read_ends(batch, self.groups, with_pair_ends=True) for batch in batches])
            templates, optical = duplicates.find_duplicates(ends, len(duplicates.libraries_of(self.groups)))
            template_count = batches[-1].templates[-1] + 1
            is_duplicate = np.zeros(template_count, np.bool_)
            is_duplicate[templates] = True
            bits = np.packbits(is_duplicate, bitorder="little")
            for batch in batches:
                duplicates.flag_duplicates(batch, bits)
            tallies = np.sum([duplicate_metrics.tally(batch, self.groups) for batch in batches], axis=0)
            metrics = duplicate_metrics.metrics_text(self.groups, tallies, optical, self.groups[0].sample)
        stock_metrics = (self.serial / "duplicates.txt").read_text()
        compared, differing = _differences(_cells(metrics_rows(metrics)), _cells(metrics_rows(stock_metrics)))
        return [
            self._compare_records("MarkDuplicates", batches, "marked.bam", clock),
            Comparison("DuplicationMetrics", "cells", compared, differing),
        ]

    def split(self) -> Comparison:
        batches = template_batches(self.serial / "marked.bam")
        clock = Stopwatch()
        with clock.running():
            introns = splitting.Introns([splitting.introns_of(batch, self.genome) for batch in batches])

        def pieces() -> Iterator[Records]:
            for batch in batches:
                with clock.running():
                    split = splitting.split_reads(batch, introns, self.genome)
                yield split

        return self._compare_records("SplitNCigarReads", pieces(), "split.bam", clock)

    def count_errors(self, known_vcf: Path) -> Comparison:
        batches = list(read_bam(self.serial / "split.bam"))
        clock = Stopwatch()
        longest_read = max(int(batch.heads()["length"].max()) for batch in batches)
        with clock.running():
            read_known_sites([known_vcf], self.genome, self.scratch / "known")
            known = KnownSites.open(self.scratch / "known")
            counts = recalibration.empty_counts(self.groups, longest_read)
            for batch in batches:
                recalibration.count_errors(batch, self.genome, known, self.groups, counts)
            report = recalibration.report_text(counts, self.groups)
        stock_report = (self.serial / "recal.table").read_text()
        compared, differing = _differences(_cells(report.splitlines()), _cells(stock_report.splitlines()))
        step = "BaseRecalibrator"
        return Comparison(step, "cells", compared, differing, clock.seconds, self.stock_seconds.get(step))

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
        """Compare our records, in any order, with those of the serial pipeline's BAM file named `stock`."""
        native = self.scratch / "native.bam"
        write_bam(native, sorted_header(self.genome, self.groups), ours)
        # ApplyBQSR drops the secondary alignments that still span an intron, as HaplotypeCaller would.
        with_spliced = step != "ApplyBQSR"
        our_digests = map(_digest, sam_lines(native, with_spliced))
        stock_digests = map(_digest, sam_lines(self.serial / stock, with_spliced))
        compared, differing = _differences(our_digests, stock_digests)
        return Comparison(step, "records", compared, differing, clock.seconds, self.stock_seconds.get(step))


def template_batches(bam: Path) -> list[Records]:
    """Read a sorted BAM file as batches of whole templates, whose ordinals keep the file's order at each position."""
    records = Records.join(list(read_bam(bam)))
    heads = records.heads()
    loci = heads["contig"].astype(np.int64) << 32 | heads["position"]
    templates = _in_input_order(_templates_by_name(records), loci)

    order = np.argsort(templates, kind="stable")
    sorted_templates = templates[order]
    # For each record in that order, this is the index of its template's first record.
    template_starts = np.searchsorted(sorted_templates, sorted_templates)
    index_in_template = np.arange(len(order)) - template_starts
    ordinals = np.empty(len(order), np.int64)
    ordinals[order] = sorted_templates << ORDINAL_BITS | index_in_template

    records = Records(records.data, records.offsets, ordinals)
    batch_starts = np.unique(template_starts[::BATCH_RECORDS])
    return [records.take(part) for part in np.split(order, batch_starts[1:])]


def _templates_by_name(records: Records) -> Ints:
    """Return the number of each record's template, going by the read's name.

    Some FASTQ files repeat a name. Its primary records then pair up in file order, as in Picard.
    """
    numbers: dict[tuple[bytes, int], int] = {}
    primaries_seen = Counter[bytes]()
    templates = []
    data = records.data.data
    name_starts = (records.offsets[:-1] + HEAD.itemsize).tolist()
    lengths_and_flags = records.heads()[["name_length", "flag"]].tolist()
    for start, (name_length, flag) in zip(name_starts, lengths_and_flags, strict=True):
        name = bytes(data[start : start + name_length])
        repeat = 0
        if not flag & (SECONDARY | SUPPLEMENTARY):
            primaries_per_template = 2 if flag & PAIRED else 1
            repeat = primaries_seen[name] // primaries_per_template
            primaries_seen[name] += 1
        templates.append(numbers.setdefault((name, repeat), len(numbers)))
    return np.array(templates)


def _in_input_order(templates: Ints, loci: Ints) -> Ints:
    """Renumber the templates in an input order from which sorting by locus gives this file.

    `loci` has each record's contig and position as one number, which is negative if it has none.
    """
    # Of two neighbouring records at one locus, the first one's template came earlier in the input.
    tied = (loci[1:] == loci[:-1]) & (templates[1:] != templates[:-1]) & (loci[1:] >= 0)
    sorter = TopologicalSorter[int](dict.fromkeys(range(templates.max() + 1), ()))
    for earlier, later in zip(templates[:-1][tied].tolist(), templates[1:][tied].tolist(), strict=True):
        sorter.add(later, earlier)
    input_numbers = np.argsort(list(sorter.static_order()))
    return input_numbers[templates]


def sam_lines(bam: Path, with_spliced: bool = True) -> Iterator[str]:
    """Yield the records as SAM text, with sorted tags and without the PG tag that Picard adds."""
    with pysam.AlignmentFile(str(bam)) as records:
        for record in records:
            fields = record.to_string().split("\t")
            if with_spliced or "N" not in fields[CIGAR_COLUMN]:
                tags = sorted(tag for tag in fields[FIRST_TAG_COLUMN:] if not tag.startswith("PG:"))
                yield "\t".join(fields[:FIRST_TAG_COLUMN] + tags)


def metrics_rows(text: str) -> list[str]:
    """Return the lines of the table in a Picard metrics file, starting with the columns' names."""
    from_table_on = text.partition("## METRICS CLASS")[2]
    table = from_table_on.partition("\n\n")[0]
    return table.splitlines()[1:]


def _cells(lines: list[str]) -> list[tuple[int, int, str]]:
    """Return the row, column and text of each cell of a table whose columns are parted by tabs or spaces."""
    cells = []
    for row, line in enumerate(lines):
        for column, text in enumerate(re.split("\t| +", line.strip())):
            cells.append((row, column, text))
    return cells


def _digest(line: str) -> bytes:
    return hashlib.blake2b(line.encode(), digest_size=12).digest()


def _differences(ours: Iterable[object], stock: Iterable[object]) -> tuple[int, int]:
    """Return how many items the stock tool gave, and how many have no equal, on the side that has more such."""
    balance = Counter(stock)
    compared = balance.total()
    balance.subtract(ours)
    # A Counter's unary plus keeps the positive counts, and its unary minus the negative ones.
    only_stock = (+balance).total()
    only_ours = (-balance).total()
    return compared, max(only_stock, only_ours)


def _seconds_text(seconds: float | None) -> str:
    return "" if seconds is None else f"{seconds:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("serial", type=Path)
    parser.add_argument("genome", type=Path)
    parser.add_argument("known", type=Path, nargs="?")
    args = parser.parse_args()
    print(f"{'step':20}{'compared':>20}{'differing':>11}{'native CPU s':>14}{'stock CPU s':>13}")
    for row in compare_steps(args.serial, args.genome, args.known):
        native = _seconds_text(row.native_seconds)
        stock = _seconds_text(row.stock_seconds)
        print(f"{row.step:20}{row.compared:>12,} {row.unit:7}{row.differing:>11,}{native:>14}{stock:>13}")


if __name__ == "__main__":
    main()
