"""`--identity`: all samples' alleles at the SNPs that any of them has, compared two by two."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, CohortStage, shared_checkpoint
from mpirna.formats.arrays import Bytes, Floats, Mask
from mpirna.formats.files import refreshed
from mpirna.formats.sites import frequencies
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.formats.sites.snps import Genotypes, Snps
from mpirna.formats.state.cache import Recipe
from mpirna.formats.state.markers import Settings
from mpirna.formats.vcf import Vcf
from mpirna.genomics.alleles import cohort, identity, pileup
from mpirna.genomics.alleles.contamination import Estimate
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, Evidence, Panel
from mpirna.genomics.calling.editing import cannot_be_edited
from mpirna.genomics.calling.sample_snps import passing_snps
from mpirna.inputs.genotypes import individual_of
from mpirna.inputs.setup import CallSetup
from mpirna.parallel.workers import RankWorkers
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.identity import Identities
from mpirna.results.tables import Facts, Tables
from mpirna.stages.alleles.counter import TASK, AlleleCounter
from mpirna.stages.products import CALLS_MARKER, Member, members_of
from mpirna.stages.streams import records_in

MAX_SITES = 50_000
MIN_SITES = 5000
MAX_COUNTS = 100_000_000
"""The limit on sites times samples. A large cohort gets fewer sites, since the first rank holds all samples' counts."""
MODEL_VERSION = 2
"""Verdicts of version 1 took alleles that most people share for evidence, and are worked out again."""
_COMPARE_TASK = "compare samples"
_FILE = "identity.npz"
_TABLE = "identity.csv"


class _AtGenotypes(NamedTuple):
    """A sample's counts at the covered sites where its individual has ALT."""

    panel: Panel
    counts: Bytes
    is_heterozygous: Mask


class CompareSamples(CohortStage):
    """It counts every sample's alleles at one panel of SNPs, and tells which samples are the same individual."""

    name = "comparing samples"
    task = TASK
    progress_share = 1
    marker = "identity"
    reads_results_of = CALLS_MARKER
    merged_outputs = (_TABLE,)
    qc_columns = ("contamination", "contamination_unknown_because", "genotypes_*")

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._given = setup.genotypes
        self._known_sites = setup.known_sites
        self._frequencies: Path | None = None
        """The folder with the known sites' frequencies, which is prepared only if samples have to be compared."""
        self._individuals = list(map(individual_of, setup.study.entries))

    def cohort_settings(self) -> Settings:
        genotypes = [self._given.setting_of(number) for number in self._given.names]
        return {"--genotypes": genotypes or None, "the model of identity": MODEL_VERSION}

    def run(self, group: Group, checkpoint: Checkpoint) -> None:
        job = self._job
        members = [member for member in members_of(group) if member.gathered]
        # All ranks must wait for the known sites together, before the first rank asks for them alone.
        self._known_sites()
        self._frequencies = _prepare_frequencies(self._setup)
        snps = job.world.once(job.traced(self.task, lambda: self._called_snps(members)))
        counts = np.zeros((len(members) if job.world.is_first else 0, len(snps), 2), np.uint8)
        at_genotypes = [self._count(member, snps, counts[index : index + 1]) for index, member in enumerate(members)]

        workers = RankWorkers(job.world, job.roles.works)
        with job.trace.task(_COMPARE_TASK):
            if job.world.is_first:
                evidence, estimates = cohort.examine(self._panel_of(snps), counts, workers)
                workers.dismiss()
            else:
                workers.serve()

        def record() -> None:
            fits = [
                list(map(float, identity.against_genotypes(*counted, estimate.share or 0))) if counted else None
                for counted, estimate in zip(at_genotypes, estimates, strict=True)
            ]
            file = BytesIO()
            np.save(file, evidence)
            facts = {"contamination": estimates, "genotypes": fits}
            checkpoint.save_alone(facts, kept={checkpoint.destination.state / _FILE: file.getvalue()})

        job.world.once(job.traced(_COMPARE_TASK, record))

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        self._identities = self._read_identities(shared_checkpoint(checkpoints))
        return self._identities.facts()

    def recorded(self, facts: Facts) -> Mapping[str, object]:
        return {"identity_evidence": facts["identity_evidence"]} if "identity_evidence" in facts else {}

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        identities = self._identities
        identities.write(tables.out.staged(_TABLE))
        tables.out.publish(_TABLE)
        if len(identities.numbers) > 1:
            verdicts = identities.verdicts
            tables.relations["identity"] = np.select([verdicts == SAME, verdicts == DIFFERENT], [1.0, 0.0], np.nan)
            tables.relations["identified"] = np.searchsorted(list(checkpoints), identities.numbers).astype(float)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        if not self._identities.numbers:
            return ""
        return "Sample identity and contamination were assessed from the allele counts at the called SNPs."

    def _read_identities(self, checkpoint: Checkpoint) -> Identities:
        """Return the stored evidence, with the individuals that the sample sheet names.

        The individuals come in only here, so that correcting them does not make a rerun count alleles again.
        """
        evidence: Floats = np.load(BytesIO(checkpoint.read(checkpoint.destination.state / _FILE)))
        facts = checkpoint.require().facts
        numbers = [number for number, sample in self._study.samples.items() if not sample.gvcf]
        names = [self._study.entries[number].name for number in numbers]
        individuals = [self._individuals[number] for number in numbers]
        estimates = [Estimate(*estimate) for estimate in facts["contamination"]]
        fits = [Evidence(*map(np.array, fit)) if fit else None for fit in facts["genotypes"]]
        return Identities(numbers, names, individuals, Evidence(*evidence), estimates, fits)

    def _called_snps(self, members: Sequence[Member]) -> Snps:
        """Return the SNPs at which all samples are compared. If they are too many, an evenly spaced subset is taken."""
        keys = np.empty(0, np.int64)
        known = self._known_sites()
        for member in members:
            calls = member.gathered
            assert calls
            # On NFS, this lets a node see the calls that another has written.
            refreshed(calls.destination.state / calls.key)
            vcf = refreshed(calls.destination.result("vcf.gz"))
            calls.require()
            keys = np.union1d(keys, self._inherited_snps(Vcf.read(vcf).records, known).keys)
        snps = Snps.with_keys(keys)
        max_sites = np.clip(MAX_COUNTS // max(len(members), 1), MIN_SITES, MAX_SITES)
        step = len(snps) // max_sites + 1
        return snps.take(np.arange(0, len(snps), step))

    def _inherited_snps(self, records: Sequence[bytes], known: KnownSites | None) -> Snps:
        """Return the passing SNPs at known sites, or without known sites, all that cannot be RNA editing."""
        if not known:
            return passing_snps(list(filter(cannot_be_edited, records)), self._genome)
        snps = passing_snps(records, self._genome)
        return snps.take(known.cover(snps.sites))

    def _panel_of(self, snps: Snps) -> Panel:
        return Panel(snps.sites, frequencies.frequencies_of(snps, self._frequencies))

    def _count(self, member: Member, panel: Snps, out: Bytes) -> _AtGenotypes | None:
        """Count a sample's alleles in its BAM file. Collective.

        On the first rank, the counts at the panel go into `out`, and those at the given genotypes are returned.
        """
        assert member.gathered
        job = self._job
        counter = AlleleCounter(job.node_scratch, job)
        has_genotypes = member.number in self._given.names
        load_genotypes = cache(lambda: self._given.of(member.number))
        snps = job.world.once(lambda: _with_more_sites(panel, load_genotypes())) if has_genotypes else panel
        for records in records_in(member.gathered.destination.result("bam"), TASK, job):
            counter.add(pileup.observed(records, member.number, snps, self._genome))
        observed = counter.counts()
        if not job.world.is_first:
            return None
        counts = identity.scaled_down(pileup.by_site(observed, len(snps))[:, [pileup.REF, pileup.ALT]])
        out[:] = counts[np.searchsorted(snps.sites, panel.sites)]
        if not has_genotypes:
            return None
        given = load_genotypes()
        covered = np.flatnonzero(counts.any(axis=1))
        _, in_covered, in_given = np.intersect1d(snps.keys[covered], given.keys, return_indices=True)
        given = given.take(in_given)
        return _AtGenotypes(self._panel_of(given), counts[covered[in_covered]], given.is_heterozygous)


def _prepare_frequencies(setup: CallSetup) -> Path | None:
    """Return the prepared folder with the known sites' frequencies, or None without known sites. Collective."""
    files = setup.options.known_sites
    if not files:
        return None
    settings = [setup.reference.digest, frequencies.FORMAT_VERSION]
    make = partial(frequencies.write_frequencies, files, setup.genome)
    return setup.prepared.get(Recipe("frequencies", files, settings, make)).folder


def _with_more_sites(panel: Snps, given: Genotypes) -> Snps:
    """Return the panel together with the other sites at which the individual has an ALT allele."""
    is_new = ~np.isin(given.sites, panel.sites)
    return Snps.with_keys(np.union1d(given.keys[is_new], panel.keys))
