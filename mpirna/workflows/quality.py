"""qc.csv: what is tallied from alignments as they pass, and the table at the end."""

from collections.abc import Mapping, Sequence

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.tables import Column, CountMatrix
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.strandedness import Decision, ExonStrands, decide
from mpirna.genomics.tallies import READ_BITS, Totals
from mpirna.tools.aligner import Aligner
from mpirna.workflows.job import Job
from mpirna.workflows.reference import Reference
from mpirna.workflows.study import Study

MITO_NAMES = {"m", "mt", "mito", "mtdna", "mitochondria", "mitochondrion_genome", "dmel_mitochondrion_genome"}
MITO_ACCESSIONS = {"NC_012920.1", "NC_005089.1"}  # RefSeq's human and mouse


class Quality:
    def __init__(
        self, study: Study, reference: Reference, given_mito: Sequence[str] | None, aligner: Aligner | None, job: Job
    ) -> None:
        self._study, self._aligner, self._job, names = study, aligner, job, reference.genome.names
        mito = mito_contigs(names, given_mito)
        self._contigs = {"mito": np.isin(names, mito), "spike_in": np.isin(names, list(reference.spike_ins))}
        self._strands = ExonStrands(study.genes, reference.genome)
        samples = len(study.entries)
        self._mapping, self._own = Totals(samples, "uniquely_mapped", "multi_mapped", "unmapped"), Totals(samples)
        self._placed = Totals(samples, *self._contigs)
        self.inputs = Totals(samples, "input_reads", "dropped_reads")
        self.evidence = Totals(samples, "forward_reads", "reverse_reads")
        """This rank's until strandedness is decided, and then all ranks'."""
        self.totals = {"inputs": self.inputs, "mapping": self._mapping, "placed": self._placed, "aligner": self._own}
        self._decisions: list[Decision] = []

    def add(self, reads: AlignedReads, is_imported: bool) -> None:
        """Until strandedness is decided, reads also count as its evidence."""
        samples = reads.records.templates[reads.firsts] >> READ_BITS
        self._mapping.add(samples, {name: getattr(reads, name) for name in self._mapping.columns})
        if is_imported:
            self.inputs.add(samples, {"input_reads": 1})
        elif self._aligner:
            self._own.add(samples, self._aligner.totals(reads))
        for name, chosen in self._contigs.items():
            on_them = reads.any(chosen[reads.heads["contig"]] & reads.is_mapped)
            self._placed.add(samples, {name: on_them & reads.uniquely_mapped})
        if not self._decisions:
            self.add_evidence(samples, reads)

    def add_evidence(self, samples: Ints, reads: AlignedReads) -> None:
        self.evidence.add(samples, self._strands.evidence(reads))

    def decide_strandedness(self, flag: str | None) -> list[str]:
        study = self._study
        self.evidence = self._job.world.combine(self.evidence, Totals.merge)
        for column in self.evidence.columns.values():
            column[list(study.failed)] = 0
        given = [flag or entry.strandedness for entry in study.entries]
        self._decisions = decide(given, "flag" if flag else "sheet", *self.evidence.columns.values())
        for doubt in dict.fromkeys(decision.doubt for decision in self._decisions if decision.doubt):
            study.warn_about([n for n in study.samples if self._decisions[n].doubt == doubt], doubt, self._job)
        return [decision.strandedness for decision in self._decisions]

    def columns(self, tools: Mapping[str, Totals], matrix: CountMatrix) -> dict[str, Column]:
        """A row for every sample, failed or not. All ranks take part, and the first one's `matrix` is whole."""
        study, numbers = self._study, range(len(self._study.entries))
        columns: dict[str, Column] = {
            "sample": [entry.name for entry in study.entries],
            "status": ["failed" if number in study.failed else "ok" for number in numbers],
            "layout": [_layout_of(study, number) for number in numbers],
        }
        sums = self._summed(self.inputs) | self._summed(self._mapping)
        for name, values in (("counted_reads", matrix.counts), ("genes_detected", matrix.counts > 0)):
            sums[name] = np.zeros(len(numbers), np.int64)
            sums[name][list(study.samples)] = np.diff(np.append(0, np.cumsum(values))[matrix.starts])
        columns |= sums
        unique = np.where(sums["uniquely_mapped"] > 0, sums["uniquely_mapped"], np.nan)
        for name, reads in self._summed(self._placed).items():
            columns[f"{name}_share"] = reads / unique if self._contigs[name].any() else unique * np.nan
        columns["strandedness"] = [decision.strandedness for decision in self._decisions]
        columns["strandedness_source"] = [decision.source for decision in self._decisions]
        columns |= self.evidence.columns
        for tool, totals in [(self._aligner.setup.name if self._aligner else "", self._own), *tools.items()]:
            columns |= {f"{tool}_{name}": column for name, column in self._summed(totals).items()}
        for name in ("strandedness", "strandedness_source"):
            columns[name] = ["" if number in study.failed else str(columns[name][number]) for number in numbers]
        empty = [number for number in study.samples if not sums["input_reads"][number]]
        study.warn_about(empty, "no reads, and so a column of zeros", self._job)
        uncounted = [n for n in study.samples if sums["input_reads"][n] and not sums["counted_reads"][n]]
        study.warn_about(uncounted, "no read was counted in any gene", self._job)
        return columns | {"error": [study.failed.get(number, "").replace("\n", " ") for number in numbers]}

    def _summed(self, totals: Totals) -> dict[str, Ints]:
        return self._job.world.combine(totals, Totals.merge).columns


def _layout_of(study: Study, number: int) -> str:
    sample, entry = study.samples.get(number), study.entries[number]
    if not sample and entry.is_aligned:
        return ""
    return "paired" if (sample.is_paired if sample else len(entry.lanes[0].files) == 2) else "single"


def mito_contigs(names: Sequence[str], given: Sequence[str] | None) -> list[str]:
    if not given:
        return [name for name in names if name.lower().removeprefix("chr") in MITO_NAMES or name in MITO_ACCESSIONS]
    # No contig's name may hold a comma.
    wanted = [name for word in given for name in word.split(",") if name]
    if unknown := set(wanted).difference(names):
        raise MpirnaError(f"--mito-contigs: the genome has no contig {min(unknown)}. Its first is {names[0]}.")
    return wanted
