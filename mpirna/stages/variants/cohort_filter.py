"""The cohort's VCF: all ranks filter and compress parts of it, and the first joins them."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from mpirna.engine.group import Group
from mpirna.engine.parts import Parts
from mpirna.engine.stage import CohortStage
from mpirna.formats.bam import END_OF_FILE
from mpirna.formats.files import refreshed
from mpirna.formats.state.call_journal import CALLS, CallJournal
from mpirna.formats.state.journal import Journal, JournalWriter, entry_name
from mpirna.formats.state.markers import Settings, digest_of
from mpirna.formats.vcf import Vcf, compressed, write_index
from mpirna.genomics.calling.calls import Calls
from mpirna.inputs.setup import CallSetup
from mpirna.parallel.ranks import Waits
from mpirna.results.checkpoints import Checkpoint
from mpirna.results.names import without_other_indexes
from mpirna.results.tables import Facts
from mpirna.stages.variants.filtering import Filters
from mpirna.stages.variants.gathering import VCF_SUFFIXES

_HEADER = "header"
_RECORDS = "records"
_TALLY = "tally"


class FilterCohort(CohortStage):
    """It filters the jointly genotyped calls, and writes the cohort's VCF."""

    name = "filtering"
    task = "filter"
    progress_share = 1
    marker = "cohort"
    outputs = VCF_SUFFIXES
    merged_outputs = tuple(f"cohort.{suffix}" for suffix in VCF_SUFFIXES)

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._filters = Filters(setup)

    def cohort_settings(self) -> Settings:
        return self._filters.settings

    def merged_names(self) -> Sequence[str]:
        return without_other_indexes(self.merged_outputs, self._genome)

    def run(self, group: Group, checkpoint: Checkpoint, genotyped: Checkpoint) -> None:
        """Filter the calls that joint genotyping stored under the checkpoint `genotyped`. Collective.

        Each node filters its share of the genome's stretches, and appends the results to a journal. The stretches
        that an interrupted run left there are skipped. The first rank then joins them all.
        """
        job = self._job
        destination = checkpoint.destination
        names = [sample.name for sample in group.samples]
        self._filters.finish_checks()
        job.world.once(genotyped.require)
        calls = job.world.once(lambda: CallJournal(genotyped.journal))
        # On NFS, this lets each node see the files that the others have written.
        refreshed(genotyped.journal / "journal")

        stretches = calls.in_parts(job.limits.filter_bytes)
        journal_folder = destination.state / f"filtered-{digest_of(checkpoint.settings)}"
        parts = Parts(journal_folder, _TALLY, stretches, self.task, job)
        writer = JournalWriter(journal_folder)
        parts.queue(partial(self._filter, calls, sites, names, writer) for sites in parts.share_of_node())
        parts.wait()

        def join() -> None:
            parts.close("filtering the cohort")
            total = self._join(Journal(journal_folder), stretches, checkpoint)
            checkpoint.save_alone(vars(total), staged=self._filters.suffixes)
            shutil.rmtree(journal_folder)
            job.progress.say(
                f"{total.count:,} sites in the cohort, of which {total.passing:,} pass: {destination.result('vcf.gz')}"
            )

        job.world.once(join)

    def methods(self, facts: Mapping[int, Facts]) -> str:
        return self._filters.methods()

    def _filter(self, calls: CallJournal, sites: range, names: Sequence[str], writer: JournalWriter) -> Waits:
        """Filter the calls in one stretch of the genome, and add them to the journal, compressed and with a tally.

        This runs in the background: it yields whenever it has to wait for a tool.
        """
        genome = self._genome
        filters = self._filters
        filtered = Vcf([], [])
        # Some filters look at a call's neighbours, which may lie outside the stretch.
        with_margin = range(sites.start - filters.reach, sites.stop + filters.reach)
        with self._job.trace.task(self.task, genome.span_of(sites), on_the_side=True) as task:
            nearby = self._records_within(with_margin, calls)
            yield from filters.apply(calls.header(CALLS), nearby, names, into=filtered)
            part = filtered.within(sites, genome)
            yield from filters.refine(part.records, is_cohort=True)
            tally = Calls()
            for record in part.records:
                tally.add(record)
            task.size = tally.count
            # The tally comes last, and so tells that the part is done.
            entries = {
                _HEADER: compressed(part.header),
                entry_name(_RECORDS, sites): compressed(part.records),
                entry_name(_TALLY, sites): json.dumps(vars(tally)).encode(),
            }
            writer.append(entries)

    def _records_within(self, sites: range, calls: CallJournal) -> Iterator[bytes]:
        """Yield the calls at these sites. The journal's entries that overlap them may hold other calls too."""
        for _, records in calls.records(CALLS, sites):
            yield from Vcf([], records).within(sites, self._genome).records

    def _join(self, journal: Journal, stretches: Sequence[range], checkpoint: Checkpoint) -> Calls:
        """Join the compressed parts into the staged VCF, index it, and return the sum of the parts' tallies."""
        vcf = checkpoint.destination.staged("vcf.gz")
        with self._job.trace.task(self.task):
            with vcf.open("wb") as out:
                out.write(journal[_HEADER])
                for sites in stretches:
                    out.write(journal[entry_name(_RECORDS, sites)])
                out.write(END_OF_FILE)
            self._job.world.wait_for(partial(write_index, vcf, self._genome))
        tallies = (Calls(**json.loads(journal[entry_name(_TALLY, sites)])) for sites in stretches)
        return sum(tallies, Calls())
