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
from mpirna.genomics.calling.own_snps import passing_snps
from mpirna.inputs.genotypes import individual_of
from mpirna.inputs.setup import CallSetup
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.identity import Identities
from mpirna.results.tables import Facts, Tables
from mpirna.stages.alleles.counter import TASK, AlleleCounter
from mpirna.stages.products import CALLS_MARKER, Member, members_of
from mpirna.stages.streams import records_in

MAX_SITES, MIN_SITES, MAX_COUNTS = 50_000, 5000, 25_000_000
"""A large cohort gets fewer, since the first rank holds all samples' counts."""
_FILE = "identity.npz"
_TABLE = "identity.csv"
_EDITS = (b"AG", b"TC")


class CompareSamples(CohortStage):
    name, task, share, marker = "comparing samples", TASK, 1, "identity"
    reads_results_of = CALLS_MARKER
    merged_outputs = (_TABLE,)
    qc_columns = ("contamination", "genotypes_verdict")

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._given, self._known_sites = setup.genotypes, setup.known_sites
        self._individuals = list(map(individual_of, setup.study.entries))

    def of_all_samples(self) -> Settings:
        return {"--genotypes": [self._given.setting_of(number) for number in self._given.names] or None}

    def run(self, group: Group, checkpoint: Checkpoint) -> None:
        job = self._job
        members = [member for member in members_of(group) if member.gathered]
        self._known_sites()
        panel = job.world.once(job.traced(self.task, lambda: self._panel(members)))
        found = [self._count(member, panel) for member in members]

        def record() -> None:
            evidence, shares = identity.examine([own for own, _ in found]) if found else (np.zeros((3, 0, 0)), [])
            np.save(file := BytesIO(), evidence)
            verdicts = [
                identity.against_genotypes(rows[:, :2], rows[:, 2], share or 0)
                if member.number in self._given.names
                else ""
                for member, (_, rows), share in zip(members, found, shares, strict=True)
            ]
            facts = {"contamination": shares, "genotypes": verdicts}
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
        """The sheet's individuals come in only here, so that correcting them counts nothing again."""
        evidence: Floats = np.load(BytesIO(checkpoint.read(checkpoint.destination.state / _FILE)))
        facts = checkpoint.require().facts
        numbers = [number for number, sample in self._study.samples.items() if not sample.gvcf]
        names = [self._study.entries[number].name for number in numbers]
        individuals = [self._individuals[number] for number in numbers]
        return Identities(numbers, names, individuals, Evidence(*evidence), facts["contamination"], facts["genotypes"])

    def _panel(self, members: Sequence[Member]) -> Snps:
        """The called SNPs that are known, or without known sites all that cannot be editing. Of many, only some."""
        changes, known = np.empty(0, np.int64), self._known_sites()
        for calls in filter(None, (member.gathered for member in members)):
            refreshed(calls.destination.state / calls.key)
            vcf = refreshed(calls.destination.result("vcf.gz"))
            calls.require()
            snps = passing_snps(Vcf.read(vcf).records, self._genome)
            kinds = np.column_stack([self._genome.bases[snps.sites], snps.alts]).view("S2")[:, 0]
            snps = snps.take(known.cover(snps.sites) if known else ~np.isin(kinds, _EDITS))
            changes = np.union1d(changes, _changes(snps))
        changes = changes[np.diff(changes >> 8, prepend=-1) > 0]
        most = np.clip(MAX_COUNTS // max(len(members), 1), MIN_SITES, MAX_SITES)
        return _unnamed(changes[:: len(changes) // most + 1])

    def _count(self, member: Member, panel: Snps) -> tuple[Ints, Ints]:
        """On the first rank: its counts at the panel, and rows of (REF, ALT, the given genotype's ALT alleles)."""
        assert member.gathered
        job, counter, given = self._job, AlleleCounter(self._job.node_scratch, self._job), self._given
        has_genotypes, checked = member.number in given.names, np.empty((0, 3), np.int64)
        genotypes = cache(lambda: given.of(member.number))
        snps = job.world.once(lambda: _joined(panel, genotypes())) if has_genotypes else panel
        for records in records_in(member.gathered.destination.result("bam"), TASK, job):
            counter.add(pileup.observed(records, member.number, snps, self._genome))
        found = counter.counts()
        if not job.world.is_first:
            return checked, checked
        counts = pileup.by_site(found, len(snps))[:, [pileup.REF, pileup.ALT]]
        if has_genotypes:
            own = genotypes()
            _, ours, theirs = np.intersect1d(_changes(snps), _changes(own), assume_unique=True, return_indices=True)
            alts = np.select([own.genotypes[theirs] == kind for kind in (HOM_REF, HOM_ALT, MISSING)], [0, 2, -1], 1)
            checked = np.column_stack([counts[ours], alts])[counts[ours].any(axis=1) & (alts >= 0)]
        return counts[np.searchsorted(snps.sites, panel.sites)], checked


def _joined(panel: Snps, given: Genotypes) -> Snps:
    """With the sites at which the individual has ALT."""
    more = given.take(~np.isin(given.genotypes, (HOM_REF, MISSING)) & ~np.isin(given.sites, panel.sites))
    return _unnamed(np.union1d(_changes(more), _changes(panel)))


def _changes(snps: Snps) -> Ints:
    return snps.sites << 8 | snps.alts


def _unnamed(changes: Ints) -> Snps:
    return Snps(changes >> 8, changes.astype(np.uint8), np.zeros(len(changes), "S1"))
