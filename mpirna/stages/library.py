"""Library QC from alignments, in both commands. The reads' part is tallied where they arrive, in reads.py."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from mpirna.formats.records import Records
from mpirna.formats.state.markers import Settings
from mpirna.genomics.library.figures import library_figures
from mpirna.genomics.library.sums import AlignmentSums, Sums, of_records
from mpirna.genomics.organelles import mito_contigs, plastid_contigs
from mpirna.genomics.tallies import by_sample
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup, Setup
from mpirna.options.call import CallOptions
from mpirna.options.count import CountOptions
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import SampleStage
from mpirna.stages.products import Aligned, Marked


class LibraryQc(SampleStage):
    name, task, share, marker = "library QC", "library QC", 1, "library"

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return options.gtf, options.mito_contigs

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        names = setup.genome.names
        contigs = {"mito": mito_contigs(names, setup.options.mito_contigs), "plastid": plastid_contigs(names)}
        self._alignments = AlignmentSums(setup.genome, setup.gene_map, contigs)
        self._cds_settings = setup.reference.cds_settings

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._cds_settings

    def run(self, sample: Sample, checkpoint: Checkpoint, marked: Marked) -> None:
        sums = Sums()
        for records in marked.batches.each(self.task):
            sums.add(sample.number, _sums_of(records, sample, self._alignments))
        checkpoint.save(library_figures(self._job.world.combine(sums, Sums.merge).of(sample.number)))


class Libraries:
    """In `count`, of all samples at once."""

    def __init__(self, setup: Setup[CountOptions], sums: Sums) -> None:
        """`sums` get the reads' part too."""
        self._alignments = AlignmentSums(setup.genome, setup.gene_map, {"plastid": plastid_contigs(setup.genome.names)})
        self._sums, self._study, self._world = sums, setup.study, setup.job.world

    def add(self, batch: Aligned) -> None:
        for number, records in by_sample(batch.reads.records):
            if sample := self._study.samples.get(number):
                self._sums.add(number, _sums_of(records, sample, self._alignments))

    def finish(self, group: Sequence[int]) -> dict[int, dict[str, object]]:
        """These samples' figures, on the first rank. Collective."""
        sums = self._world.combine(self._sums.take(group), Sums.merge)
        return {number: library_figures(sums.of(number)) for number in group if self._world.is_first}


def _sums_of(records: Records, sample: Sample, alignments: AlignmentSums) -> dict[str, ArrayLike]:
    return alignments.of(records) | ({} if sample.lanes else of_records(records))
