"""What `count` tallies from alignments as they pass. Each tally gives its own columns of qc.csv."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mpirna.genomics.organelles import mito_contigs
from mpirna.genomics.strandedness import Decision, ExonStrands, decide, infer
from mpirna.genomics.tallies import Totals
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.stages.products import Aligned, Tally

Kept = Mapping[str, Mapping[str, int]]


class MappedReads(Tally):
    def __init__(self, setup: Setup[CountOptions]) -> None:
        super().__init__("mapping", len(setup.study.entries), "uniquely_mapped", "multi_mapped", "unmapped")

    def add(self, batch: Aligned) -> None:
        self.totals.add(batch.samples, {name: getattr(batch.reads, name) for name in self.totals.columns})

    def columns(self, kept: Kept) -> Mapping[str, object]:
        return {"input_reads": kept["inputs"]["dropped_reads"] + sum(kept[self.key].values()), **kept[self.key]}


class ContigShares(Tally):
    """The uniquely mapped reads on mitochondria and on spike-ins."""

    def __init__(self, setup: Setup[CountOptions]) -> None:
        names, mito = setup.genome.names, mito_contigs(setup.genome.names, setup.options.mito_contigs)
        self._contigs = {"mito": np.isin(names, mito), "spike_in": np.isin(names, list(setup.reference.spike_ins))}
        super().__init__("placed", len(setup.study.entries), *self._contigs)

    def add(self, batch: Aligned) -> None:
        reads = batch.reads
        for name, chosen in self._contigs.items():
            on_them = reads.any(chosen[reads.heads["contig"]] & reads.is_mapped)
            self.totals.add(batch.samples, {name: on_them & reads.uniquely_mapped})

    def columns(self, kept: Kept) -> Mapping[str, object]:
        unique = kept["mapping"]["uniquely_mapped"]
        return {
            f"{name}_share": kept[self.key][name] / unique if unique and chosen.any() else None
            for name, chosen in self._contigs.items()
        }


class Decided(NamedTuple):
    """One sample's strandedness."""

    decision: Decision
    evidence: dict[str, int]

    def columns(self) -> dict[str, object]:
        return {
            "strandedness": self.decision.strandedness,
            "strandedness_source": self.decision.source,
            **self.evidence,
        }


class Strandedness:
    """The evidence of all samples' first reads, which decides for all of them together."""

    def __init__(self, setup: Setup[CountOptions]) -> None:
        self._study, self._flag, self._job = setup.study, setup.options.strandedness, setup.job
        self._implied = setup.options.implied_strandedness
        self._strands = ExonStrands(setup.study.genes, setup.genome)
        self.evidence = Totals(len(setup.study.entries), "forward_reads", "reverse_reads")

    def add(self, batch: Aligned) -> None:
        self.evidence.add(batch.samples, self._strands.evidence(batch.reads))

    def decide(self) -> list[Decided]:
        """For every sample of the sheet. Collective."""
        study, evidence = self._study, self._job.world.combine(self.evidence, Totals.merge)
        for column in evidence.columns.values():
            column[list(study.failed)] = 0
        given = [self._implied or self._flag or entry.strandedness for entry in study.entries]
        source = "chemistry" if self._implied else "flag" if self._flag else "sheet"
        decisions = decide(given, source, *evidence.columns.values())
        study.fail_all(
            {n: why for n, own in study.samples.items() if own.lanes and (why := self._misfit(evidence.row(n)))}
        )
        for doubt in dict.fromkeys(decision.doubt for decision in decisions if decision.doubt):
            study.warn_about([number for number in study.samples if decisions[number].doubt == doubt], doubt, self._job)
        return [Decided(decision, evidence.row(number)) for number, decision in enumerate(decisions)]

    def _misfit(self, evidence: Mapping[str, int]) -> str:
        """10x's 3' and 5' kits can have the same barcodes, and then only the strand tells them apart."""
        found = infer(*evidence.values())
        if not self._implied or found in (None, "unstranded", self._implied):
            return ""
        share, kit = max(evidence.values()) / sum(evidence.values()), "10x-5p" if found == "reverse" else "of a 3' kit"
        return (
            f"{share:.0%} of the first cDNA reads in exons are {found}, and this chemistry's are {self._implied}. "
            f"Try the --chemistry {kit}, or else set --strandedness."
        )
