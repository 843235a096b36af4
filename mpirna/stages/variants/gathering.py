"""From the journal of a sample's shards, or of a cohort's regions, to its filtered VCF."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import numpy as np

from mpirna import __version__
from mpirna.errors import check_balance
from mpirna.formats.state.call_journal import BLOCKS, CALLS, CallJournal
from mpirna.formats.vcf import index_suffix, labelled, site_of, write_indexed
from mpirna.genomics.calling.calls import Calls
from mpirna.genomics.calling.reference_blocks import Stitcher
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import CallSetup
from mpirna.options.call import CallOptions
from mpirna.parallel.backlog import Waits
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import SampleStage
from mpirna.stages.variants.calling import QueuedCalls

VCF_SUFFIXES = ("vcf.gz", "vcf.gz.tbi", "vcf.gz.csi")
_EDITING = b"RnaEditing"
_EDITING_LINE = f'##FILTER=<ID={_EDITING.decode()},Description="Overlaps a known site of RNA editing">'


class Gather(SampleStage):
    """The first rank joins the shards' calls and filters them, since the cluster filter looks at neighbours."""

    name, task, share, marker = "filtering", "filter", 2, "filters"
    outputs = (*(f"g.{suffix}" for suffix in VCF_SUFFIXES), *VCF_SUFFIXES)

    @staticmethod
    def depends_on(options: CallOptions) -> tuple[object, ...]:
        thresholds = options.max_fs, options.min_qd, options.cluster_size, options.cluster_window
        return options.editing_sites, *thresholds, options.variantfiltration_args

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._writer, self._has_gvcf = VcfWriter(setup), setup.options.gvcf
        self._stitcher = Stitcher(setup.genome, setup.requested.sites, setup.options.ploidy)

    def writes(self, suffix: str, sample: Sample) -> bool:
        return self._has_gvcf or suffix in VCF_SUFFIXES

    def run(self, sample: Sample, checkpoint: Checkpoint, queued: QueuedCalls) -> None:
        job, called, place = self._job, queued(), checkpoint.place

        def gather() -> None:
            journal, staged = CallJournal(called.journal), self._writer.suffixes
            called.require()
            if self._has_gvcf:
                header = labelled(journal.header(BLOCKS), [sample.name], self._writer.notes)
                lines = chain(header, self._stitcher.stitched(journal.records(BLOCKS)))
                write_indexed(place.staged("g.vcf.gz"), lines, self._genome)
                staged = [*(f"g.{suffix}" for suffix in staged), *staged]
            calls = self._writer.write_filtered(journal, sample.name, place.staged("vcf.gz"))
            checkpoint.save_alone(calls.facts(), staged=staged)
            job.progress.say(f"{calls.count:,} calls, of which {calls.passing:,} pass: {place.result('vcf.gz')}")

        job.world.once(job.traced(self.task, gather))


class VcfWriter:
    """Its methods are for one rank."""

    def __init__(self, setup: CallSetup) -> None:
        self._gatk, self._genome, self._job = setup.gatk, setup.genome, setup.job
        self._editing_sites = setup.editing_sites
        self._raw, self._filtered = setup.job.rank_scratch / "raw.vcf", setup.job.rank_scratch / "filtered.vcf"
        self.suffixes = ["vcf.gz", f"vcf.gz{index_suffix(setup.genome)}"]
        self.notes = [f"##mpirnaVersion={__version__}", f"##mpirnaCalling={setup.selection.mode}"]

    def write_filtered(self, journal: CallJournal, name: str, out: Path) -> Calls:
        records = (record for _, own in journal.records(CALLS) for record in own)
        self._job.world.wait_through(self.filter(journal.header(CALLS), records))
        calls = Calls(pair_hmm=journal.pair_hmm)

        def tallied(record: bytes) -> bytes:
            calls.add(record)
            return record

        with self.filtered([name]) as (header, filtered):
            write_indexed(out, chain(header, map(tallied, filtered)), self._genome)
        self._job.trace.count(calls.count)
        return calls

    def filter(self, header: Sequence[bytes], records: Iterable[bytes]) -> Waits:
        """`filtered` then gives the result."""
        with self._raw.open("wb") as file:
            file.writelines(header)
            file.writelines(records)
        yield self._gatk.filter(self._raw, self._filtered).is_done
        check_balance(
            "VariantFiltration",
            {"calls were gathered": _count_records(self._raw), "written": _count_records(self._filtered)},
        )
        self._raw.unlink()

    @contextmanager
    def filtered(self, names: Sequence[str]) -> Iterator[tuple[list[bytes], Iterable[bytes]]]:
        """The header and the records."""
        header, editing = list[bytes](), self._editing_sites
        with self._filtered.open("rb") as source:
            while not header or header[-1].startswith(b"##"):
                header.append(next(source))
            header = labelled(header, names, [_EDITING_LINE, *self.notes] if editing else self.notes)
            yield header, self._with_editing_filter(source, editing) if editing else source
        self._filtered.unlink()

    def _with_editing_filter(self, records: Iterable[bytes], sites: Path) -> Iterator[bytes]:
        starts, ends = np.load(sites, mmap_mode="r")
        for record in records:
            fields, site = record.split(b"\t", 7), site_of(record, self._genome)
            if np.searchsorted(ends, site, side="right") < np.searchsorted(starts, site + len(fields[3])):
                fields[6] = b";".join(sorted({_EDITING, *fields[6].split(b";")} - {b"PASS", b"."}))
            yield b"\t".join(fields)


def _count_records(vcf: Path) -> int:
    with vcf.open("rb") as lines:
        return sum(line[:1] != b"#" for line in lines)
