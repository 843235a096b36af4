"""The samples that `count` has finished, in a journal in OUT/.mpirna/counts.

An entry is named by a sample's key. It is a marker on one line, then the sample's genes and their counts.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.files import refreshed
from mpirna.formats.journal import Journal, JournalWriter
from mpirna.formats.markers import Marker, Settings
from mpirna.genomics.tallies import SparseCounts, Totals
from mpirna.workflows.options import CountOptions
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.plan import ALWAYS_WRITTEN, FINISHED, Plan
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import MERGED_OUTPUTS
from mpirna.workflows.study import Study

_BAM_SUFFIXES = ("bam", "bam.bai", "bam.csi")


class CountCheckpoints:
    """Its methods are for the first rank."""

    def __init__(self, common: Settings, of_fastq: Settings, options: CountOptions, out: OutputFolder) -> None:
        self._common, self._of_fastq, self._options, self._out = common, of_fastq, options, out
        self._keeps_bams, self._folder = options.keep_bam, out.state / "counts"
        self._writer = JournalWriter(self._folder)
        self._finished: dict[int, tuple[Marker, bytes]] = {}

    def plan(self, study: Study) -> Plan:
        options, plan = self._options, Plan(self._out.path, study, stale=list(MERGED_OUTPUTS))
        plan.written = [*ALWAYS_WRITTEN, "counts.csv", "counts.h5ad"]
        plan.written += ["counts.summary"] if options.counter == "featurecounts" else []
        journal = {} if options.force and options.dry_run else Journal(self._folder)
        for number, sample in study.samples.items():
            work = "alignment, counting" if sample.lanes else "reading alignments, counting"
            if sample.key in journal:
                text, _, rows = journal[sample.key].partition(b"\n")
                marker = Marker.parse(text, self._folder)
                if changes := marker.changes(self._settings_of(sample)):
                    work = f"{' and '.join(changes)} changed, so redoing {work}"
                elif self._keeps_bams and not (marker.files and marker.is_intact(self._out.path)):
                    work = f"there is no whole BAM file, so redoing {work}"
                else:
                    given = options.strandedness or study.entries[number].strandedness
                    self._finished[number] = marker, rows
                    if given == marker.facts["strandedness"]:
                        work = FINISHED
                    elif given == "auto":
                        work = f"{FINISHED}, unless the strandedness turns out otherwise"
                    else:
                        work = f"the strandedness changed, so redoing {work}"
            plan.work[work].append(number)
            if not work.startswith(FINISHED):
                plan.add_files(number, _BAM_SUFFIXES, _BAM_SUFFIXES if self._keeps_bams else ())
        return plan

    def finished(self, evidence: Totals) -> dict[int, str]:
        """As the plan found them, each with its strandedness. Their evidence is added to `evidence`."""
        for number, (marker, _) in self._finished.items():
            evidence.add(number, marker.facts["evidence"])
        return {number: marker.facts["strandedness"] for number, (marker, _) in self._finished.items()}

    def restore(self, samples: Sequence[Sample], totals: Mapping[str, Totals], counts: SparseCounts) -> None:
        for sample in samples:
            marker, rows = self._finished.pop(sample.number)
            counts.add(sample.number, *np.frombuffer(rows, "<i8").reshape(2, -1))
            for group, row in marker.facts["totals"].items():
                totals[group].add(sample.number, row)

    def record(self, sample: Sample, facts: Mapping[str, object], counts: SparseCounts) -> None:
        folder = self._out.path / "samples" / sample.name
        stale = [path for suffix in reversed(_BAM_SUFFIXES) if (path := folder / f"{sample.name}.{suffix}").exists()]
        for path in [*(self._out.path / name for name in MERGED_OUTPUTS if self._keeps_bams), *stale]:
            path.unlink(missing_ok=True)
        files = []
        if self._keeps_bams:
            refreshed(sample.staging)
            files = sample.publish(_BAM_SUFFIXES, folder)
            check_balance(f"{sample.name}'s BAM file", {"files were written": 2, "are there": len(files)})
        marker = Marker.of(self._settings_of(sample), files, self._out.path, facts)
        rows = counts.of_sample.get(sample.number, np.empty(0)).astype("<i8")
        self._writer.append({sample.key: marker.text() + b"\n" + rows.tobytes()})

    def tidy(self) -> None:
        Journal(self._folder).compact()

    def _settings_of(self, sample: Sample) -> Settings:
        return self._common | sample.identity | (self._of_fastq if sample.lanes else {})
