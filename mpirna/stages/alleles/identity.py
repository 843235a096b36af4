"""`--identity`: all samples' alleles at the SNPs that any of them has, compared two by two."""

from collections.abc import Mapping, Sequence
from functools import cache
from io import BytesIO

import numpy as np

from mpirna.engine.group import Group
from mpirna.engine.stage import Checkpoints, CohortStage, shared_checkpoint
from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.files import refreshed
from mpirna.formats.sites.snps import HOM_ALT, HOM_REF, MISSING, Genotypes, Snps
from mpirna.formats.state.markers import Settings
from mpirna.formats.vcf import Vcf
from mpirna.genomics.alleles import identity, pileup
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, Evidence
from mpirna.genomics.calling.sample_snps import passing_snps
from mpirna.inputs.genotypes import individual_of
from mpirna.inputs.setup import CallSetup
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.identity import Identities
from mpirna.results.tables import Facts, Tables
from mpirna.stages.alleles.counter import TASK, AlleleCounter
from mpirna.stages.products import CALLS_MARKER, Member, members_of
from mpirna.stages.streams import records_in

MAX_SITES = 50_000
MIN_SITES = 5000
MAX_COUNTS = 25_000_000
"""The limit on sites times samples. A large cohort gets fewer sites, since the first rank holds all samples' counts."""
_FILE = "identity.npz"
_TABLE = "identity.csv"
_EDITS = (b"AG", b"TC")
"""REF and ALT of the changes that RNA editing makes, on either strand."""
_ALT_BITS = 8
"""A SNP's key is `site << _ALT_BITS | ALT base`, so keys sort by site."""


class CompareSamples(CohortStage):
    """It counts every sample's alleles at one panel of SNPs, and tells which samples are the same individual."""

    name = "comparing samples"
    task = TASK
    progress_share = 1
    marker = "identity"
    reads_results_of = CALLS_MARKER
    merged_outputs = (_TABLE,)
    qc_columns = ("contamination", "genotypes_verdict")

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._given = setup.genotypes
        self._known_sites = setup.known_sites
        self._individuals = list(map(individual_of, setup.study.entries))

    def cohort_settings(self) -> Settings:
        return {"--genotypes": [self._given.setting_of(number) for number in self._given.names] or None}

    def run(self, group: Group, checkpoint: Checkpoint) -> None:
        job = self._job
        members = [member for member in members_of(group) if member.gathered]
        # All ranks must wait for the known sites together, before the first rank asks for them alone.
        self._known_sites()
        panel = job.world.once(job.traced(self.task, lambda: self._panel(members)))
        counted = [self._count(member, panel) for member in members]

        def verdict_on_genotypes(member: Member, rows: Ints, contamination: float | None) -> str:
            if member.number not in self._given.names:
                return ""
            return identity.against_genotypes(rows[:, :2], rows[:, 2], contamination or 0)

        def record() -> None:
            panel_counts = [counts for counts, _ in counted]
            evidence, contaminations = identity.examine(panel_counts) if counted else (np.zeros((3, 0, 0)), [])
            file = BytesIO()
            np.save(file, evidence)
            verdicts = [
                verdict_on_genotypes(member, rows, contamination)
                for member, (_, rows), contamination in zip(members, counted, contaminations, strict=True)
            ]
            facts = {"contamination": contaminations, "genotypes": verdicts}
            checkpoint.save_alone(facts, kept={checkpoint.destination.state / _FILE: file.getvalue()})

        job.world.once(job.traced("compare samples", record))

    def facts(self, checkpoints: Checkpoints, earlier: Mapping[int, Facts]) -> Mapping[int, Facts]:
        self._identities = self._read_identities(shared_checkpoint(checkpoints))
        return self._identities.facts()

    def write_merged(self, checkpoints: Checkpoints, tables: Tables) -> None:
        identities = self._identities
        identities.write(tables.out.staged(_TABLE))
        tables.out.publish(_TABLE)
        if len(identities.numbers) > 1:
            verdicts = np.array(identities.verdicts)
            tables.relations["identity"] = np.select([verdicts == SAME, verdicts == DIFFERENT], [1.0, 0.0], np.nan)
            tables.relations["identified"] = np.searchsorted(list(checkpoints), identities.numbers).astype(float)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        if not self._identities.numbers:
            return ""
        return "Identity and contamination were estimated from the alleles at the called SNPs."

    def _read_identities(self, checkpoint: Checkpoint) -> Identities:
        """Return the stored evidence, with the individuals that the sample sheet names.

        The individuals come in only here, so that correcting them does not make a rerun count alleles again.
        """
        evidence: Floats = np.load(BytesIO(checkpoint.read(checkpoint.destination.state / _FILE)))
        facts = checkpoint.require().facts
        numbers = [number for number, sample in self._study.samples.items() if not sample.gvcf]
        names = [self._study.entries[number].name for number in numbers]
        individuals = [self._individuals[number] for number in numbers]
        return Identities(numbers, names, individuals, Evidence(*evidence), facts["contamination"], facts["genotypes"])

    def _panel(self, members: Sequence[Member]) -> Snps:
        """Return the SNPs at which all samples are compared.

        They are the called SNPs at known sites, or without known sites all that cannot be RNA editing. If those are
        too many, an evenly spaced subset is taken.
        """
        keys = np.empty(0, np.int64)
        known = self._known_sites()
        for member in members:
            calls = member.gathered
            if not calls:
                continue
            # On NFS, this lets a node see the calls that another has written.
            refreshed(calls.destination.state / calls.key)
            vcf = refreshed(calls.destination.result("vcf.gz"))
            calls.require()
            snps = passing_snps(Vcf.read(vcf).records, self._genome)
            substitutions = np.column_stack([self._genome.bases[snps.sites], snps.alts]).view("S2")[:, 0]
            is_usable = known.cover(snps.sites) if known else ~np.isin(substitutions, _EDITS)
            snps = snps.take(is_usable)
            keys = np.union1d(keys, _keys_of(snps))
        is_first_at_site = np.diff(keys >> _ALT_BITS, prepend=-1) > 0
        keys = keys[is_first_at_site]
        max_sites = np.clip(MAX_COUNTS // max(len(members), 1), MIN_SITES, MAX_SITES)
        step = len(keys) // max_sites + 1
        return _snps_of(keys[::step])

    def _count(self, member: Member, panel: Snps) -> tuple[Ints, Ints]:
        """Count a sample's alleles in its BAM file, and return two tables. Collective.

        The first has a row of (REF, ALT) counts for each SNP of the panel. The second is for the check against
        --genotypes, and has rows of (REF, ALT, the given genotype's number of ALT alleles). Both are empty on all ranks
        but the first.
        """
        assert member.gathered
        job = self._job
        counter = AlleleCounter(job.node_scratch, job)
        has_genotypes = member.number in self._given.names
        load_genotypes = cache(lambda: self._given.of(member.number))
        snps = job.world.once(lambda: _with_alt_sites(panel, load_genotypes())) if has_genotypes else panel
        for records in records_in(member.gathered.destination.result("bam"), TASK, job):
            counter.add(pileup.observed(records, member.number, snps, self._genome))
        observed = counter.counts()
        no_rows = np.empty((0, 3), np.int64)
        if not job.world.is_first:
            return no_rows, no_rows
        counts = pileup.by_site(observed, len(snps))[:, [pileup.REF, pileup.ALT]]
        genotype_rows = _beside_genotypes(counts, snps, load_genotypes()) if has_genotypes else no_rows
        return counts[np.searchsorted(snps.sites, panel.sites)], genotype_rows


def _beside_genotypes(counts: Ints, snps: Snps, given: Genotypes) -> Ints:
    """Return rows of (REF, ALT, the genotype's number of ALT alleles) for the covered SNPs with a given genotype."""
    _, in_snps, in_given = np.intersect1d(_keys_of(snps), _keys_of(given), assume_unique=True, return_indices=True)
    genotypes = given.genotypes[in_given]
    alt_alleles = np.select([genotypes == HOM_REF, genotypes == HOM_ALT, genotypes == MISSING], [0, 2, -1], 1)
    is_usable = counts[in_snps].any(axis=1) & (alt_alleles >= 0)
    rows: Ints = np.column_stack([counts[in_snps], alt_alleles])[is_usable]
    return rows


def _with_alt_sites(panel: Snps, given: Genotypes) -> Snps:
    """Return the panel together with the other sites at which the individual has an ALT allele."""
    has_alt = ~np.isin(given.genotypes, (HOM_REF, MISSING))
    extra = given.take(has_alt & ~np.isin(given.sites, panel.sites))
    return _snps_of(np.union1d(_keys_of(extra), _keys_of(panel)))


def _keys_of(snps: Snps) -> Ints:
    """Return one integer for each SNP, made of its site and its ALT base."""
    return (snps.sites << _ALT_BITS) | snps.alts


def _snps_of(keys: Ints) -> Snps:
    """Return the SNPs with these keys. They have no names."""
    return Snps(keys >> _ALT_BITS, keys.astype(np.uint8), np.zeros(len(keys), "S1"))
