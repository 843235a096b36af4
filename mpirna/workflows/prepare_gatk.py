"""`--prepare gatk`: the stock tools, region by region, with one recalibration table for the sample."""

import csv
import shutil
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import read_bam, sorted_header, write_bam
from mpirna.formats.known_sites import KnownSites
from mpirna.formats.records import DUPLICATE, UNMAPPED, Records
from mpirna.genomics import intervals
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.duplicates import libraries_of
from mpirna.genomics.regions import Regions, add_to_tally, empty_tally
from mpirna.tools.gatk import Gatk
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates, Prepared, SendToShards, Unprepared
from mpirna.workflows.routing import Store, drain_records, shuffle_records


def mark_with_gatk(sample: Unprepared, gatk: Gatk, job: Job) -> Duplicates:
    tools, duplicates = _RegionTools(sample, gatk, job.rank_scratch / "region"), Duplicates.none_of(sample)
    for _, records in _regions(sample, job):
        tools.mark_duplicates(records, duplicates)
    return duplicates.of_all_ranks(job.world)


def prepare_with_gatk(sample: Unprepared, send_to_shards: SendToShards, gatk: Gatk, job: Job) -> Prepared:
    tools = _RegionTools(sample, gatk, job.rank_scratch / "region")
    duplicates, pieces, reports = Duplicates.none_of(sample), Store(job, "pieces"), {}
    for region, records in _regions(sample, job):
        marked = tools.mark_duplicates(records, duplicates)
        for batch in read_bam(tools.split(marked), job.limits.batch_bytes):
            pieces.put(batch.to_bytes())
        if sample.known_sites and (marked.heads()["flag"] & UNMAPPED == 0).any():
            reports[region] = tools.count_errors(marked, sample.known_sites)
    duplicates = duplicates.of_all_ranks(job.world)
    shards = send_to_shards(pieces.records("shuffle 2", last_use=True))
    if not (sample.known_sites or sample.report):
        return Prepared(duplicates, shards)
    # Rounding makes the gathered table depend on the order of its parts, so that is the regions' order.
    in_order = [text for _, text in sorted(item for part in job.world.gather(reports) for item in part.items())]
    report = sample.report or job.world.once(job.traced("recalibration table", lambda: tools.gather_reports(in_order)))
    return Prepared(duplicates, shards, report, lambda pieces: tools.recalibrate(pieces, report))


def _regions(sample: Unprepared, job: Job) -> Iterator[tuple[int, Records]]:
    """This rank's share, each sorted."""
    genome, alignments = sample.genome, sample.alignments
    tally = empty_tally(genome)
    for records in alignments.batches.records("plan regions"):
        add_to_tally(tally, records, genome)
    plan = Regions.plan(job.world.combine(tally, np.add), job.limits.region_records, job.limits.region_stretch)
    regions = shuffle_records(
        job,
        "regions",
        alignments.batches.records("shuffle 1"),
        lambda records: plan.route(records, genome, alignments.survey.has_lone_reads),
        plan.costs,
    )
    for region in job.tasks("prepare", regions.numbers, takes_part=job.roles.runs_jvm):
        records = Records.join(list(drain_records(regions, region))).in_star_order()
        job.trace.count(len(records))
        yield region, records


class _RegionTools:
    """The stock tools on records in memory, by way of files in one folder."""

    def __init__(self, sample: Unprepared, gatk: Gatk, folder: Path) -> None:
        self._sample, self._gatk, self._folder = sample, gatk, folder
        self._header = sorted_header(sample.genome, sample.groups)
        self._split = folder / "split.bam"

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir()

    def mark_duplicates(self, records: Records, found: Duplicates) -> Records:
        """The region's own records with their flags set. Its ghosts have served their purpose."""
        self.clear()
        out, metrics = self._folder / "marked.bam", self._folder / "metrics.txt"
        self._gatk.mark_duplicates(self._as_bam(records), out, metrics)
        is_duplicate = Records.join(list(read_bam(out))).heads()["flag"] & DUPLICATE != 0
        records.set_duplicate_flags(is_duplicate)
        found.add(records.templates[is_duplicate], self._optical_duplicates(metrics))
        return records.take(records.ordinals >= 0)

    def split(self, records: Records) -> Path:
        self._gatk.split_reads(self._as_bam(records), self._split)
        return self._split

    def count_errors(self, records: Records, known_sites: KnownSites) -> str:
        """The table of the region that was split last."""
        genome, bed, report = self._sample.genome, self._folder / "known.bed", self._folder / "recal.table"
        extents = extents_of(records.take(records.heads()["flag"] & UNMAPPED == 0), genome)
        covered = intervals.merged(extents.start, extents.end).tolist()
        known = np.unique(np.concatenate([known_sites.intervals(start, end) for start, end in covered]), axis=0)
        bed.write_text(intervals.bed_text(known, genome))
        self._gatk.count_errors(self._split, bed, report)
        return report.read_text()

    def gather_reports(self, reports: list[str]) -> str:
        self.clear()
        # GatherBQSRReports fails on tables in which no base was counted.
        filled = [text for text in reports if " Cycle " in text]
        if len(filled) < 2:
            return (filled or reports)[0]
        paths = [self._folder / f"{number}.table" for number in range(len(filled))]
        for path, text in zip(paths, filled, strict=True):
            path.write_text(text)
        self._gatk.gather_reports(paths, self._folder / "all.table")
        return (self._folder / "all.table").read_text()

    def recalibrate(self, pieces: Records, report: str) -> Records:
        if " Cycle " not in report:
            return pieces
        self.clear()
        table, out = self._folder / "recal.table", self._folder / "recalibrated.bam"
        table.write_text(report)
        self._gatk.recalibrate(self._as_bam(pieces), table, out)
        return Records.join(list(read_bam(out)))

    def _as_bam(self, records: Records) -> Path:
        write_bam(self._folder / "input.bam", self._header, [records])
        return self._folder / "input.bam"

    def _optical_duplicates(self, metrics: Path) -> Ints:
        lines = metrics.read_text().partition("DuplicationMetrics\n")[2].splitlines()
        rows = csv.DictReader(takewhile(bool, lines), delimiter="\t", quoting=csv.QUOTE_NONE)
        counts = {row["LIBRARY"]: int(row["READ_PAIR_OPTICAL_DUPLICATES"]) for row in rows}
        return np.array([counts.get(library, 0) for library in libraries_of(self._sample.groups)])
