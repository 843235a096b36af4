"""`count`'s alignment: one pass of any aligner over many samples, whose reads share its calls."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.fastq import INSPECTED_READS, Chunk, Lane, Reads, head_chunks, tail_chunks
from mpirna.formats.state.markers import Settings
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.tallies import READ_BITS
from mpirna.inputs.sample import Sample, read_groups
from mpirna.inputs.setup import Setup
from mpirna.options.count import CountOptions
from mpirna.options.settings import argument_settings
from mpirna.parallel.placement import assign_nodes
from mpirna.runner.stage import Stage
from mpirna.runtime.teams import count_seconds
from mpirna.stages.align.driver import align, crashing_together
from mpirna.stages.products import Aligned, AlignerWatcher, Tally
from mpirna.stages.reads import Arriving, ReadScatter
from mpirna.tools.aligner import AlignerCall

FIRST_READS, OTHER_READS = "align first reads", "align"

Cut = Callable[[Sequence[Lane], int], Iterator[Chunk]]
"""From a sample's lanes and the size of chunks to the chunks of one part of its reads."""


class OnePass(Stage):
    name = "alignment"

    @staticmethod
    def depends_on(options: CountOptions) -> tuple[object, ...]:
        return options.aligner, options.trim, options.fastp_args, options.preprocess, options.max_intron

    def __init__(self, setup: Setup[CountOptions]) -> None:
        self._settings = argument_settings(setup.options, setup.options.aligner) | setup.index_settings
        self._settings |= setup.trim_settings

    def also_depends_on(self, sample: Sample) -> Settings:
        # Counts that have a marker of version 1 lack the reads that follow an empty first lane.
        lost_reads = sample.lanes[0].is_empty and len(sample.lanes) > 1
        return self._settings | ({"the handling of empty lanes": 2} if lost_reads else {})


class SampleAligner:
    """Its methods are collective, pass over samples that came as alignments, and give this rank's share."""

    def __init__(self, setup: Setup[CountOptions], watcher: AlignerWatcher) -> None:
        options, study = setup.options, setup.study
        self._setup, self._watcher, self._study, self._job = setup, watcher, study, setup.job
        self._groups = [own[0] for entry in study.entries for own in read_groups(entry)]
        self._scatter = ReadScatter(setup, options.keep_going)
        self.sums = self._scatter.sums
        self._read_until, self._handled = np.zeros((2, len(study.entries)), np.int64)
        """By sample: how far this rank has read, and how many reads it has aligned or dropped."""
        self._dropped = Tally("inputs", len(study.entries), "dropped_reads")
        self._own_totals = Tally("aligner", len(study.entries), prefix=f"{options.aligner}_")
        self.tallies = [self._dropped, self._own_totals]

    def first_reads(self, numbers: Sequence[int]) -> Iterator[Aligned]:
        return self._align_samples(FIRST_READS, numbers, head_chunks)

    def other_reads(self, numbers: Sequence[int]) -> Iterator[Aligned]:
        """It ends by checking these samples' accounts."""
        world = self._job.world
        read = world.combine(self._read_until, np.maximum)
        yield from self._align_samples(OTHER_READS, [n for n in numbers if read[n] == INSPECTED_READS], tail_chunks)
        read, handled = world.combine(self._read_until, np.maximum), world.combine(self._handled, np.add)
        for number in set(numbers).difference(self._study.failed):
            account = {"reads were read": read[number], "aligned or dropped": handled[number]}
            check_balance(f"aligning {self._study.entries[number].name}", account)

    def _align_samples(self, task: str, numbers: Sequence[int], cut: Cut) -> Iterator[Aligned]:
        study, job = self._study, self._job
        # A tool call takes paired or single reads, never both.
        for is_paired in (True, False):
            sizes = {
                n: own.input_bytes
                for n in numbers
                if (own := study.samples.get(n)) and own.lanes and own.is_paired == is_paired
            }
            if sizes:
                with (
                    self._setup.index as view,
                    crashing_together(iter(()), job),
                    job.in_teams(sizes, count_seconds, self._setup.options.team_nodes) as own_numbers,
                ):
                    yield from self._as_team(task, view, [study.samples[n] for n in own_numbers], cut, 1 + is_paired)
                for template, message in sorted(job.world.combine({*self._scatter.faults}, operator.or_)):
                    study.fail(template >> READ_BITS, message)

    def _as_team(self, task: str, view: Path, samples: Sequence[Sample], cut: Cut, mates: int) -> Iterator[Aligned]:
        def name_of(chunk: Chunk) -> str:
            return self._study.entries[chunk.first_template >> READ_BITS].name

        readers = min(len(samples), self._job.world.size)
        source, between = self._read(samples, readers, cut), self._watcher.between_chunks
        with (
            self._scatter.scatter(task, source, readers, name_of, between) as arriving,
            crashing_together(arriving, self._job),
        ):
            yield from self._align(task, view, arriving, mates)

    def _read(self, samples: Sequence[Sample], readers: int, cut: Cut) -> Iterator[Chunk]:
        """The samples that fall to this rank, the largest first. Other ranks take chunks when theirs run out."""
        sizes, chunk_reads = [1 + sample.input_bytes for sample in samples], self._setup.options.chunk_reads
        own = assign_nodes(sizes, [1] * readers)[self._job.world.rank]
        done, total = 0, sum(sizes[place] for place in own)
        for place in own:
            number = samples[place].number
            for chunk in cut(samples[place].lanes, chunk_reads):
                first, progress = number << READ_BITS, (done + chunk.progress * sizes[place]) / total
                if chunk.first_template + chunk_reads >= 1 << READ_BITS:
                    yield replace(chunk, first_template=first, fault="it has over 2.1 billion reads. Split it.")
                    break
                self._read_until[number] = chunk.first_template + chunk.count
                yield replace(chunk, first_template=first + chunk.first_template, progress=progress)
            done += sizes[place]

    def _align(self, task: str, view: Path, arriving: Arriving, mates: int) -> Iterator[Aligned]:
        aligner, watcher, sent = self._setup.aligner, self._watcher, 0
        has_barcodes = bool(self._setup.options.layout)

        def counted(chunks: Arriving) -> Iterator[Reads]:
            nonlocal sent
            for chunk, reads in chunks:
                self._dropped.totals.add(chunk.first_template >> READ_BITS, {"dropped_reads": reads.dropped})
                self._handled[chunk.first_template >> READ_BITS] += reads.dropped
                sent += reads.count
                # STAR takes the barcode read last.
                yield replace(reads, mates=reads.mates[::-1]) if has_barcodes else reads

        for sample, chunks in groupby(arriving, lambda pair: watcher.call_for(pair[0].first_template >> READ_BITS)):
            sent = reported = 0
            call = AlignerCall(aligner.work_folder(index=view), self._setup.genome, mates, watcher.aligner_arguments)
            read_files = partial(watcher.after_call, sample)
            for records in align(aligner, call, counted(chunks), self._groups, read_files, task, self._job):
                reads = AlignedReads(records)
                batch = Aligned(reads, records if aligner.keeps_unmapped else records.take(reads.is_mapped))
                self._own_totals.totals.add(batch.samples, aligner.totals(reads))
                np.add.at(self._handled, batch.samples, 1)
                reported += len(reads.firsts)
                yield batch
            if reported != sent:
                raise MpirnaError(
                    f"{aligner.path} was sent {sent:,} reads but reported {reported:,}. "
                    "It must report every read once, with its records side by side. Check its arguments."
                )
