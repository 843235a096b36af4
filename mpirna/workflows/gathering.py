"""From the journal of a sample's shards, or of a cohort's regions, to its filtered VCF."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.errors import check_balance
from mpirna.formats.call_journal import BLOCKS, CALLS, CallJournal
from mpirna.formats.genome import Genome
from mpirna.formats.vcf import labelled, site_of, write_indexed
from mpirna.genomics.calls import Calls
from mpirna.genomics.reference_blocks import Stitcher
from mpirna.tools.gatk import Gatk
from mpirna.workflows.job import Job
from mpirna.workflows.sample import Sample

_EDITING = b"RnaEditing"
_EDITING_LINE = f'##FILTER=<ID={_EDITING.decode()},Description="Overlaps a known site of RNA editing">'


@dataclass(frozen=True)
class Gatherer:
    """Its methods are for one rank."""

    gatk: Gatk
    genome: Genome
    stitcher: Stitcher
    editing_sites: Path | None
    """An array of merged intervals: their starts, then their ends."""
    mode: str
    job: Job

    def write_sample(self, sample: Sample, journal: CallJournal) -> Calls:
        if self.gatk.choices.gvcf:
            header = labelled(journal.header(BLOCKS), [sample.name], self._notes)
            lines = chain(header, self.stitcher.stitched(journal.records(BLOCKS)))
            write_indexed(sample.output("g.vcf.gz"), lines, self.genome)
        return self.write_filtered(journal, [sample.name], sample.output("vcf.gz"))

    def write_filtered(self, journal: CallJournal, names: Sequence[str], out: Path) -> Calls:
        """Filtering comes after gathering, because the cluster filter looks at neighbours."""
        raw, filtered = self.job.rank_scratch / "raw.vcf", self.job.rank_scratch / "filtered.vcf"
        with raw.open("wb") as file:
            file.writelines(journal.header(CALLS))
            gathered = 0
            for _, records in journal.records(CALLS):
                file.writelines(records)
                gathered += len(records)
        self.gatk.filter(raw, filtered)
        calls = Calls(pair_hmm=journal.pair_hmm)

        def lines(source: Iterator[bytes]) -> Iterator[bytes]:
            header: list[bytes] = []
            while not header or header[-1].startswith(b"##"):
                header.append(next(source))
            yield from labelled(header, names, [_EDITING_LINE] * bool(self.editing_sites) + self._notes)
            for record in self._with_editing_filter(source, self.editing_sites) if self.editing_sites else source:
                calls.add(record)
                yield record

        with filtered.open("rb") as source:
            write_indexed(out, lines(source), self.genome)
        check_balance("VariantFiltration", {"calls were gathered": gathered, "written": calls.count})
        for path in (raw, filtered):
            path.unlink()
        self.job.trace.count(calls.count)
        return calls

    @property
    def _notes(self) -> list[str]:
        return [f"##mpirnaVersion={__version__}", f"##mpirnaCalling={self.mode}"]

    def _with_editing_filter(self, records: Iterable[bytes], sites: Path) -> Iterator[bytes]:
        starts, ends = np.load(sites, mmap_mode="r")
        for record in records:
            fields, site = record.split(b"\t", 7), site_of(record, self.genome)
            if np.searchsorted(ends, site, side="right") < np.searchsorted(starts, site + len(fields[3])):
                fields[6] = b";".join(sorted({_EDITING, *fields[6].split(b";")} - {b"PASS", b"."}))
            yield b"\t".join(fields)
