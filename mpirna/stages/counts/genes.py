"""`count`'s counter, with Picard's metrics if they are wanted."""

from collections.abc import Callable, Sequence
from functools import partial

from mpirna.formats.annotation.transcripts import ref_flat_text
from mpirna.formats.state.markers import Settings
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.options.settings import argument_settings
from mpirna.results.checkpoints import Place
from mpirna.runner.stage import Stage
from mpirna.stages.counts.counting import RnaMetrics, numbered_gtf
from mpirna.stages.counts.samples import MoleculeCounting, ReadCounting
from mpirna.stages.products import SAMPLE_OUTPUTS, STRANDS, Keep, SampleCounter
from mpirna.stages.umis import umi_settings
from mpirna.tools.counter import AlignerCounter


class CountGenes(Stage):
    """Its checkpoint holds a sample's counts and tallies, and its BAM file if that is kept."""

    name, outputs = "counting", SAMPLE_OUTPUTS

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        umis = options.umi_pattern, options.umi_pattern2, options.umi_in_name, options.umi_tag
        return options.counter, options.gtf, options.mito_contigs, options.rna_metrics, *umis

    def __init__(self, setup: Setup[CountOptions]) -> None:
        super().__init__(setup)
        options, self._study = setup.options, setup.study
        self._counter = counter = setup.tool("counter", options.counter)
        self._metrics = _rna_metrics(setup) if options.rna_metrics else None
        self._gtf = numbered_gtf(setup.study.genes, counter, "genes", setup.genome, setup.job)
        self._settings = argument_settings(options, options.counter) | setup.version_of(counter.program, "GATK", "Java")
        self._setup = setup
        self._has_umis = setup.study.has_umis
        self.strands: Sequence[str] = STRANDS if counter.is_quick and not options.rna_metrics else ()
        """The kinds of strandedness whose counts are kept. Picard's totals depend on it too."""
        if isinstance(counter, AlignerCounter) and setup.index_folder:
            counter.match_genes(setup.index_folder, setup.study.genes.numbers_on(setup.genome))

    def also_depends_on(self, sample: Sample) -> Settings:
        return self._settings | self._setup.reference.cds_settings | umi_settings(sample, self._setup.options)

    def start(self, keep: Keep, place_of: Callable[[Sample], Place]) -> SampleCounter:
        arguments = self._counter, self._gtf, self._metrics, self._study, self._genome, self._job, self.strands
        if self._has_umis:
            return MoleculeCounting(self._setup, keep, *arguments)
        return ReadCounting(keep, *arguments)


def _rna_metrics(setup: Setup[CountOptions]) -> RnaMetrics:
    gatk, ref_flat = setup.gatk, setup.job.node_scratch / "genes.refflat"
    setup.job.world.node.once(lambda: ref_flat.write_text(ref_flat_text(setup.options.gtf), encoding="utf-8"))
    return partial(gatk.rna_metrics, ref_flat)
