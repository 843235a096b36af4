"""The samples that `count` has finished, in a journal in OUT/.mpirna/counts.

An entry is named by a sample's key. It is a marker on one line, then the sample's genes and their counts.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from mpirna.formats.journal import Journal, JournalWriter
from mpirna.formats.markers import Marker, Settings
from mpirna.genomics.tallies import SparseCounts, Totals
from mpirna.workflows.job import Job
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.sample import Sample
from mpirna.workflows.stages import MERGED_OUTPUTS
from mpirna.workflows.study import Study

_BAM_SUFFIXES = ("bam", "bam.bai", "bam.csi")


class CountCheckpoints:
    """Its methods are for the first rank."""

    def __init__(self, common: Settings, of_fastq: Settings, keeps_bams: bool, out: OutputFolder) -> None:
        self._common, self._of_fastq, self._keeps_bams, self._out = common, of_fastq, keeps_bams, out
        self._folder = out.state / "counts"
        self._writer = JournalWriter(self._folder)
        self._markers: dict[int, Marker] = {}

    def finished(self, study: Study, evidence: Totals, job: Job) -> dict[int, str]:
        """Each with the strandedness that it was counted with. Their evidence is added to `evidence`."""
        journal, news = Journal(self._folder), defaultdict(list)
        for number, sample in study.samples.items():
            if sample.key in journal:
                marker = Marker.parse(journal[sample.key].partition(b"\n")[0], self._folder)
                if changes := marker.changes(self._settings_of(sample)):
                    news[f"{' and '.join(changes)} changed, so redoing alignment and counting"].append(number)
                elif self._keeps_bams and not (marker.files and marker.is_intact(self._out.path)):
                    news["there is no BAM file, so redoing alignment and counting"].append(number)
                else:
                    news["finished by an earlier run"].append(number)
                    self._markers[number] = marker
                    evidence.add(number, marker.facts["evidence"])
        for what, numbers in news.items():
            job.progress.say(f"{study.names_of(numbers)}: {what}")
        return {number: marker.facts["strandedness"] for number, marker in self._markers.items()}

    def restore(self, samples: Sequence[Sample], totals: Mapping[str, Totals], counts: SparseCounts) -> None:
        journal = Journal(self._folder)
        for sample in samples:
            counts.add(sample.number, *np.frombuffer(journal[sample.key].partition(b"\n")[2], "<i8").reshape(2, -1))
            for group, row in self._markers[sample.number].facts["totals"].items():
                totals[group].add(sample.number, row)

    def record(self, sample: Sample, facts: Mapping[str, object], counts: SparseCounts) -> None:
        folder = self._out.path / "samples" / sample.name
        stale = [path for suffix in reversed(_BAM_SUFFIXES) if (path := folder / f"{sample.name}.{suffix}").exists()]
        for path in [*(self._out.path / name for name in MERGED_OUTPUTS if self._keeps_bams), *stale]:
            path.unlink(missing_ok=True)
        files = sample.publish(_BAM_SUFFIXES, folder) if self._keeps_bams else []
        marker = Marker.of(self._settings_of(sample), files, self._out.path, facts)
        rows = counts.of_sample.get(sample.number, np.empty(0)).astype("<i8")
        self._writer.append({sample.key: marker.text() + b"\n" + rows.tobytes()})

    def tidy(self) -> None:
        Journal(self._folder).compact()

    def _settings_of(self, sample: Sample) -> Settings:
        return self._common | sample.identity | (self._of_fastq if sample.lanes else {})
