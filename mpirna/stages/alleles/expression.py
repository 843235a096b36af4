"""`--ase`."""

from collections.abc import Iterable, Mapping
from itertools import compress

from mpirna.engine.stage import SampleStage
from mpirna.formats.arrays import Rows
from mpirna.formats.sites.snps import Genotypes
from mpirna.formats.state.markers import Settings
from mpirna.formats.tables import write_table
from mpirna.formats.vcf import Vcf
from mpirna.genomics import _alignments
from mpirna.genomics.alleles import pileup
from mpirna.genomics.calling.editing import look_edited
from mpirna.genomics.calling.own_snps import passing_snps
from mpirna.inputs.reference import read_genes
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.report.methods import file_names
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.tables import Facts
from mpirna.stages.alleles.counter import TASK, AlleleCounter
from mpirna.stages.streams import records_in
from mpirna.tools.counter import BaseCounter

TRUSTED_QUALITY, REPORTED_RATE = 20, 0.05
_SITES, _GENES = "ase.tsv", "ase_genes.tsv"
_FROM_CALLS = "sites are from the RNA's own calls: mapping bias remains, and fully silenced alleles cannot be seen"
_WITHOUT_WASP = "given as alignments: mapping bias remains, unless they carry STAR's WASP tag vW"


class AlleleExpression(SampleStage):
    """It counts alleles in the sample's BAM file, at the given heterozygous sites or else at those that were called."""

    name, task, share, marker, outputs = "allele-specific expression", TASK, 1, "alleles", (_SITES, _GENES)
    qc_columns = ("ase_*",)

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        return (options.gtf,)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._given, self._gene_map, self._known_sites = setup.genotypes, setup.gene_map, setup.known_sites
        self._cds_settings = setup.reference.cds_settings
        gtf, self._genes = setup.options.gtf, None
        if gtf:
            self._genes = setup.job.world.once(lambda: read_genes(gtf, BaseCounter, setup.prepared))
        else:
            setup.job.progress.say("No --gtf, so --ase tests sites but no genes")
        for caveat in dict.fromkeys(filter(None, map(self._caveat, setup.study.samples.values()))):
            setup.job.progress.warn(f"--ase: {caveat}. See --genotypes.")

    def also_depends_on(self, sample: Sample) -> Settings:
        return {"--genotypes": self._given.setting_of(sample.number)} | self._cds_settings

    def writes(self, suffix: str, sample: Sample) -> bool:
        return suffix == _SITES or bool(self._genes)

    def run(self, sample: Sample, checkpoint: Checkpoint, bam: Checkpoint, calls: Checkpoint) -> None:
        job, counter, _ = self._job, AlleleCounter(self._job.scratch_of(sample.number), self._job), self._known_sites()
        snps = job.world.once(job.traced(self.task, lambda: self._sites(sample, calls)))
        for records in records_in(bam.destination.result("bam"), TASK, job):
            # WASP's verdict is 1 for a read that aligns alike with either allele. Reads away from the sites have none.
            is_fair = _alignments.tag_values(records.data, records.offsets, b"vW") <= 1
            counter.add(
                pileup.observed(records if is_fair.all() else records.take(is_fair), sample.number, snps, self._genome)
            )
        counts = counter.counts()
        job.world.once(job.traced(self.task, lambda: self._write(sample, checkpoint, snps, counts)))

    def methods(self, facts: Mapping[int, Facts]) -> str:
        with_genotypes = sum(number in self._given.names for number in facts)
        sites = [f"of {file_names(self._setup.options.genotypes)}"] if with_genotypes else []
        sites += ["that were called"] if with_genotypes < len(facts) else []
        which = ", or else those ".join(sites)
        return f"Allelic imbalance was tested with a beta-binomial model at the heterozygous SNPs {which}."

    def _sites(self, sample: Sample, calls: Checkpoint) -> Genotypes:
        if sample.number in self._given.names:
            return self._given.of(sample.number).heterozygous
        calls.require()
        records = Vcf.read(calls.destination.result("vcf.gz")).records
        is_edited = look_edited(records, self._genome, self._gene_map, self._known_sites())
        return passing_snps(list(compress(records, ~is_edited)), self._genome, TRUSTED_QUALITY).heterozygous

    def _caveat(self, sample: Sample) -> str:
        return _FROM_CALLS if sample.number not in self._given.names else "" if sample.lanes else _WITHOUT_WASP

    def _write(self, sample: Sample, checkpoint: Checkpoint, snps: Genotypes, counts: Rows) -> None:
        from mpirna.genomics.alleles.tables import GENE_COLUMNS, SITE_COLUMNS, Expression  # With SciPy.

        def write(suffix: str, columns: Iterable[str], rows: list[tuple[object, ...]]) -> int:
            caveat = self._caveat(sample)
            write_table(
                checkpoint.destination.staged(suffix), [*columns, "caveat"], ((*row, caveat) for row in rows), "\t"
            )
            return sum(isinstance(rate := row[-1], float) and rate <= REPORTED_RATE for row in rows)

        found = Expression(snps, pileup.by_site(counts, len(snps)), self._genome)
        sites = list(found.site_rows())
        facts = {"ase_sites": len(sites), "ase_dispersion": found.dispersion}
        facts["ase_imbalanced_sites"] = write(_SITES, SITE_COLUMNS, sites)
        if self._genes:
            facts["ase_imbalanced_genes"] = write(_GENES, GENE_COLUMNS, list(found.gene_rows(self._genes)))
        checkpoint.save_alone(facts, staged=[suffix for suffix in self.outputs if self.writes(suffix, sample)])
