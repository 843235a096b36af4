"""`count`'s bulk samples: every read counts as it comes, or with UMIs every molecule once its sample is aligned."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mpirna.errors import check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.records import DUPLICATE, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.preparation.duplicates import Duplicates
from mpirna.genomics.tallies import READ_BITS, SparseCounts, by_sample
from mpirna.inputs.setup import Setup
from mpirna.runtime.batches import BatchWriter
from mpirna.stages.counts.counting import Counting
from mpirna.stages.products import Aligned, Keep, Tally
from mpirna.stages.umis import find_umi_duplicates


class ReadCounting(Counting):
    def __init__(self, keep: Keep, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._keep = keep

    def add(self, batch: Aligned) -> None:
        super().add(batch)
        self._keep(batch)

    def finish(self, group: Sequence[int]) -> SparseCounts:
        return self.gather()


class _DuplicateReads(Tally):
    def columns(self, kept: Mapping[str, Mapping[str, int]]) -> Mapping[str, object]:
        mapped = kept["mapping"]["uniquely_mapped"] + kept["mapping"]["multi_mapped"]
        return {**kept[self.key], "duplicate_share": kept[self.key]["duplicate_reads"] / mapped if mapped else None}


class MoleculeCounting(Counting):
    def __init__(self, setup: Setup[Any], keep: Keep, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._setup, self._keep, samples = setup, keep, len(self._study.entries)
        self._batches = BatchWriter(self._job.node_scratch / "unjudged", self._job)
        self._templates, self._waiting_records = np.zeros((2, samples), np.int64)
        """By sample: one more than the highest number that this rank has seen, and its records in less those out."""
        self._has_umis = np.isin(np.arange(samples), [n for n, sample in self._study.samples.items() if sample.umis])
        self._duplicates = _DuplicateReads("duplicates", samples, "duplicate_reads")
        self.tallies.append(self._duplicates)

    def add(self, batch: Aligned) -> None:
        if len(batch.output):
            samples, templates = np.divmod(batch.output.templates, 1 << READ_BITS)
            np.maximum.at(self._templates, samples, templates + 1)
            np.add.at(self._waiting_records, samples, 1)
            self._batches.put(batch.output.to_bytes())

    def finish(self, group: Sequence[int]) -> SparseCounts:
        job, batches = self._job, self._batches.take_all(Records.from_bytes)
        is_due = np.isin(np.arange(len(self._templates)), [n for n in group if n in self._study.samples])
        # The group's reads are numbered through, so that one row of bits serves all its samples.
        sizes = job.world.combine(self._templates, np.maximum) * is_due
        firsts, found = np.cumsum(sizes) - sizes, Duplicates.none_of(int(sizes.sum()), [])

        stretches = (own for records in batches.each("shuffle 1") for own in by_sample(records))
        due = ((number, records, firsts[number]) for number, records in stretches if is_due[number])
        find_umi_duplicates(due, int(sizes.sum()), found, self._setup)
        is_due[list(self._study.failed)] = False
        bits = job.world.combine(found, Duplicates.merge).bits
        for records in batches.each("count molecules", last_use=True):
            samples, templates = np.divmod(records.templates, 1 << READ_BITS)
            if (is_later := ~is_due[samples] & ~np.isin(samples, list(self._study.failed))).any():
                self._batches.put(records.take(is_later).to_bytes())
            if len(places := (firsts[samples] + templates)[is_due[samples]]):
                self._count_molecules(records.take(is_due[samples]), bits[places >> 3] >> (places & 7) & 1)
        lost = int(job.world.combine(self._waiting_records, np.add)[is_due].sum())
        check_balance("counting molecules", {"records should be left": 0, "are": lost})
        return self.gather()

    def _count_molecules(self, records: Records, verdicts: Ints) -> None:
        is_duplicate, is_placed = verdicts == 1, records.heads()["flag"] & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0
        # A sample without UMIs keeps the flags that it came with.
        is_flagged = records.heads()["flag"] & DUPLICATE != 0
        has_umis = self._has_umis[records.templates >> READ_BITS]
        records.set_duplicate_flags(np.where(has_umis, is_duplicate & is_placed, is_flagged))
        batch = Aligned(AlignedReads(records), records)
        self._duplicates.totals.add(batch.samples, {"duplicate_reads": is_duplicate[batch.reads.firsts]})
        np.subtract.at(self._waiting_records, records.templates >> READ_BITS, 1)
        self._keep(batch)
        super().add(Aligned(batch.reads, records.take(~is_duplicate)))
        self.between_chunks()
