"""The cohort's VCF: all ranks filter and compress parts of it, and the first joins them."""

import json
import shutil
from collections.abc import Sequence
from functools import partial
from itertools import chain

from mpirna.errors import check_balance
from mpirna.formats.bam import END_OF_FILE
from mpirna.formats.files import refreshed
from mpirna.formats.state.call_journal import CALLS, CallJournal
from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.formats.state.markers import Settings, digest_of
from mpirna.formats.vcf import Vcf, compressed, write_index
from mpirna.genomics.calling.calls import Calls
from mpirna.inputs.setup import CallSetup
from mpirna.parallel.ranks import Waits
from mpirna.results.checkpoints import Checkpoint
from mpirna.runner.stage import CohortStage
from mpirna.stages.products import Cohort
from mpirna.stages.variants.filtering import Filters
from mpirna.stages.variants.gathering import VCF_SUFFIXES

_HEADER = "header"


class FilterCohort(CohortStage):
    name, task, share, marker, outputs = "filtering", "filter", 1, "cohort", VCF_SUFFIXES

    def __init__(self, setup: CallSetup) -> None:
        super().__init__(setup)
        self._filters = Filters(setup)

    def of_all_samples(self) -> Settings:
        return self._filters.settings

    def run(self, cohort: Cohort, checkpoint: Checkpoint, genotyped: Checkpoint) -> None:
        job, place, names = self._job, checkpoint.place, [member.name for member in cohort.members]
        folder = place.state / f"filtered-{digest_of(checkpoint.settings)}"
        self._filters.finish_checks()
        job.world.once(genotyped.require)
        calls = job.world.once(lambda: CallJournal(genotyped.journal))
        refreshed(genotyped.journal / "journal")
        planned, done = calls.in_parts(job.limits.filter_bytes), job.world.once(lambda: set(Journal(folder)))
        own = [sites for sites in planned if f"tally {sites}" not in done][
            job.world.node_number :: len(job.world.nodes)
        ]
        writer = JournalWriter(folder)
        job.backlog.add(self.marker, [partial(self._filter, calls, sites, names, writer) for sites in own])
        job.backlog.finish(self.marker, partial(job.progress.update, self.task))

        def join() -> None:
            total = self._join(Journal(folder), planned, checkpoint)
            checkpoint.save_alone(vars(total), staged=self._filters.suffixes)
            for journal in place.state.glob("filtered-*"):
                shutil.rmtree(journal)
            job.progress.say(
                f"{total.count:,} sites in the cohort, of which {total.passing:,} pass: {place.result('vcf.gz')}"
            )

        job.world.once(join)

    def _filter(self, calls: CallJournal, sites: range, names: Sequence[str], writer: JournalWriter) -> Waits:
        genome, filters, filtered = self._genome, self._filters, Vcf([], [])
        seen = range(sites.start - filters.reach, sites.stop + filters.reach)
        with self._job.trace.task(self.task, genome.span_of(sites), on_the_side=True) as task:
            nearby = (Vcf([], records).within(seen, genome).records for _, records in calls.records(CALLS, seen))
            yield from filters.apply(calls.header(CALLS), chain.from_iterable(nearby), names, filtered)
            part, tally = filtered.within(sites, genome), Calls()
            yield from filters.refine(part.records, is_cohort=True)
            for record in part.records:
                tally.add(record)
            task.size = tally.count
            # The tally comes last, and so tells that the part is done.
            entries = {_HEADER: compressed(part.header), f"records {sites}": compressed(part.records)}
            writer.append(entries | {f"tally {sites}": json.dumps(vars(tally)).encode()})

    def _join(self, parts: Journal, planned: Sequence[range], checkpoint: Checkpoint) -> Calls:
        found, vcf = sum(f"tally {sites}" in parts for sites in planned), checkpoint.place.staged("vcf.gz")
        check_balance("filtering the cohort", {"parts were planned": len(planned), "gathered": found})
        with self._job.trace.task(self.task):
            with vcf.open("wb") as out:
                out.writelines(map(parts.__getitem__, [_HEADER, *(f"records {sites}" for sites in planned)]))
                out.write(END_OF_FILE)
            self._job.world.wait_for(partial(write_index, vcf, self._genome))
        return sum((Calls(**json.loads(parts[f"tally {sites}"])) for sites in planned), Calls())
