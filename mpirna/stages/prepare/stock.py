"""`--prepare gatk`: the stock tools, region by region, with one recalibration table for the sample."""

import csv
import operator
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import read_bam, sorted_header, write_bam
from mpirna.formats.genome import Genome
from mpirna.formats.records import DUPLICATE, UNMAPPED, Records
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.genomics import intervals
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.preparation.duplicates import Duplicates, libraries_of
from mpirna.genomics.preparation.regions import Regions, add_to_tally, empty_tally
from mpirna.inputs.sample import Sample
from mpirna.runtime.batches import Batches, each_bucket, records_in, shuffle_records
from mpirna.runtime.job import Job
from mpirna.stages.products import Alignments, Marked, Pieces, Recalibrator
from mpirna.tools.gatk.calls import Gatk

_COUNTED = " Cycle "
"""A recalibration table has this text only if some base was counted."""


@dataclass(frozen=True)
class StockEngine:
    """The engine that prepares reads with GATK's tools. NativeEngine has the same methods."""

    gatk: Gatk
    genome: Genome
    job: Job

    def find_duplicates(self, sample: Sample, alignments: Alignments, found: Duplicates) -> None:
        """Add this rank's share of the duplicates to `found`. Collective."""
        has_lone_reads = alignments.survey.has_lone_reads
        for _, records in self._regions("duplicates", alignments.batches, with_ghosts=has_lone_reads, last_use=False):
            bam = self._as_bam(sample, records)
            marked = bam.with_name("marked.bam")
            metrics = bam.with_name("metrics.txt")
            self.gatk.mark_duplicates(bam, marked, metrics)
            is_duplicate = _whole_file(marked).heads()["flag"] & DUPLICATE != 0
            found.add(records.templates[is_duplicate], _optical_duplicates(metrics, sample))

    def split(self, sample: Sample, marked: Marked) -> Batches[Records]:
        """Return the pieces, which are stored in a BAM file for each region, named by its number. Collective."""
        job = self.job
        folder = job.scratch_of(sample.number)
        folder.mkdir(exist_ok=True)
        files = []
        for region, records in self._regions("split", marked.batches, with_ghosts=False, last_use=True):
            file = folder / f"{region}.bam"
            files.append(file)
            self.gatk.split_reads(self._as_bam(sample, records), file)
        files_of_node = job.world.node.combine(files, operator.add)
        return Batches(files_of_node, partial(read_bam, batch_bytes=job.limits.batch_bytes), job)

    def count_errors(self, sample: Sample, pieces: Pieces, known_sites: KnownSites) -> str:
        """Run BaseRecalibrator on each region, and return the text of the gathered table. Collective."""
        job = self.job
        table_of_region: dict[int, str] = {}
        for bam in job.tasks("prepare", pieces.batches.files, lambda file: file.stem, job.roles.runs_jvm):
            records = _whole_file(bam)
            folder = self._empty_folder()
            is_mapped = records.heads()["flag"] & UNMAPPED == 0
            if is_mapped.any():
                extents = extents_of(records.take(is_mapped), self.genome)
                covered = intervals.merged(extents.start - 1, extents.end + 1).tolist()
                known = np.unique(np.concatenate([known_sites.intervals(*interval) for interval in covered]), axis=0)
                (folder / "known.bed").write_text(intervals.bed_text(known, self.genome))
                self.gatk.count_errors(bam, folder / "known.bed", folder / "table")
                table_of_region[int(bam.stem)] = (folder / "table").read_text()
        numbered = [item for of_rank in job.world.gather(table_of_region) for item in of_rank.items()]
        # Rounding makes the gathered table depend on the order of its parts, so that is the regions' order.
        in_order = [text for _, text in sorted(numbered)]
        return job.world.once(job.traced("recalibration table", lambda: self._gathered(in_order)))

    def recalibrator(self, sample: Sample, table: str) -> Recalibrator:
        """Return a function that runs ApplyBQSR on pieces, or that changes nothing if no base was counted."""
        if _COUNTED not in table:
            return lambda pieces: pieces

        def recalibrate(pieces: Records) -> Records:
            bam = self._as_bam(sample, pieces)
            table_file = bam.with_name("table")
            recalibrated = bam.with_name("recalibrated.bam")
            table_file.write_text(table)
            self.gatk.recalibrate(bam, table_file, recalibrated)
            return _whole_file(recalibrated)

        return recalibrate

    def _regions(
        self, task: str, batches: Batches[Records], with_ghosts: bool, last_use: bool
    ) -> Iterator[tuple[int, Records]]:
        """Shuffle the records into regions, and yield the number and sorted records of this rank's. Collective."""
        job = self.job
        genome = self.genome
        tally = batches.reduce("plan regions", empty_tally(genome), partial(add_to_tally, genome=genome))
        plan = Regions.plan(tally, job.limits.region_records, job.limits.region_stretch)
        route = partial(plan.route, genome=genome, with_ghosts=with_ghosts)
        regions = shuffle_records(job, "regions", batches.each("shuffle 1", last_use), route, plan.costs)
        for region in each_bucket(job, task, regions, job.roles.runs_jvm):
            records = records_in(regions, region).in_star_order()
            job.trace.count(len(records))
            yield region, records

    def _gathered(self, tables: list[str]) -> str:
        """Return one recalibration table with the counts of all these."""
        # GatherBQSRReports fails on tables in which no base was counted.
        filled = [text for text in tables if _COUNTED in text]
        folder = self._empty_folder()
        if not filled:
            return tables[0]
        if len(filled) == 1:
            return filled[0]
        paths = [folder / f"{number}.table" for number in range(len(filled))]
        for path, text in zip(paths, filled, strict=True):
            path.write_text(text)
        self.gatk.gather_reports(paths, folder / "all.table")
        return (folder / "all.table").read_text()

    def _as_bam(self, sample: Sample, records: Records) -> Path:
        """Write the records as the only file in this rank's working folder, and return that file."""
        bam = self._empty_folder() / "input.bam"
        write_bam(bam, sorted_header(self.genome, sample.groups), [records])
        return bam

    def _empty_folder(self) -> Path:
        """Empty this rank's working folder, and return it."""
        folder = self.job.rank_scratch / "region"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder


def _whole_file(bam: Path) -> Records:
    return Records.join(list(read_bam(bam)))


def _optical_duplicates(metrics: Path, sample: Sample) -> Ints:
    """Return each library's number of optical duplicate pairs, from the metrics of MarkDuplicates."""
    lines = metrics.read_text().partition("DuplicationMetrics\n")[2].splitlines()
    # The table ends at the first empty line.
    rows = csv.DictReader(takewhile(bool, lines), delimiter="\t", quoting=csv.QUOTE_NONE)
    counts = {row["LIBRARY"]: int(row["READ_PAIR_OPTICAL_DUPLICATES"]) for row in rows}
    return np.array([counts.get(library, 0) for library in libraries_of(sample.groups)])
