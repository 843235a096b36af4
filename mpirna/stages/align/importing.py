"""Users' BAM and CRAM files, read by all ranks at once, with mates joined by a shuffle on the read name."""

import math
import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.arrays import Ints
from mpirna.formats.bam.alignment_file import damaged
from mpirna.formats.bam.cram_spans import read_cram_span
from mpirna.formats.bam.spans import Span, read_bam_span
from mpirna.formats.records import ORDINAL_BITS, PAIRED, Records
from mpirna.genomics.templates import adopted, in_batches, name_buckets, with_mates_joined
from mpirna.inputs.reference import clean_genome, link_genome
from mpirna.inputs.sample import AlignedLane, Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.count import CountOptions
from mpirna.runtime.batches import each_bucket, records_in, shuffle_records

SPANS_IN_A_BUCKET = 6
_PLACE_BITS = 32
"""Until all spans are counted, a record's ordinal is `span << _PLACE_BITS | place`."""


class _Source(NamedTuple):
    sample: Sample
    lane: AlignedLane
    span: range


class _Seen(NamedTuple):
    records: int
    skipped: int
    overhang: int
    oddities: Counter[str]


class Importer:
    def __init__(self, setup: RunSetup[Any], is_counted: bool) -> None:
        """Fails the samples that were aligned to another reference."""
        study, genome, options, job = setup.study, setup.genome, setup.options, setup.job
        self._study, self._genome, self._is_counted, self._job = study, genome, is_counted, job
        self._only_counted = isinstance(options, CountOptions)
        self._faults: dict[int, str] = {}
        self._fasta = job.node_scratch / "cram-genome.fa"
        files = {n: [lane.file for lane in sample.aligned if lane.spans] for n, sample in study.samples.items()}
        lacking = study.examine(
            lambda number: max((int((file.contig_numbers(genome) < 0).sum()) for file in files[number]), default=0), job
        )
        most = max(lacking.values(), default=0)
        what = f"the genome lacks up to {most:,} of the header's contigs, which will do if no read lies on them"
        study.warn_about([number for number, count in lacking.items() if count], what, job)
        if any(file.is_cram for own in files.values() for file in own) and not job.world.node.once(self._fasta.exists):
            with_codes = clean_genome(options, setup.prepared, keep_codes=True)
            job.world.node.once(lambda: link_genome(with_codes, self._fasta))

    def templates(self, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Records]]:
        """This rank's share of the samples' records, in batches of whole templates. A bad file fails its sample."""
        if not samples:
            return
        job, sources = self._job, _sources_of(samples)
        fewest = math.ceil(job.world.size / len(samples))
        counts = [max(fewest, len(_sources_of([sample])) // SPANS_IN_A_BUCKET) for sample in samples]
        buckets_of = dict(zip((s.number for s in samples), pairwise(accumulate(counts, initial=0)), strict=True))
        seen: dict[int, _Seen] = {}

        def batches() -> Iterator[Records]:
            for number, span, oddities in self._read("read alignments", sources):
                seen[number] = _Seen(len(span.records), span.skipped, span.overhang, oddities)
                span.records.ordinals[:] = number << _PLACE_BITS | np.arange(len(span.records))
                if len(span.records):
                    yield span.records

        def route(records: Records) -> tuple[Records, Ints]:
            first, stop = buckets_of[sources[records.ordinals[0] >> _PLACE_BITS].sample.number]
            return records, first + name_buckets(records, stop - first)

        buckets = shuffle_records(job, "names", batches(), route, [1.0] * sum(counts))
        all_seen, handed_on = job.world.combine(seen, operator.or_), Counter[int]()
        firsts = self._first_places(sources, all_seen)
        owners = [sample for sample, count in zip(samples, counts, strict=True) for _ in range(count)]
        for bucket in each_bucket(job, "join mates", buckets):
            records, sample = records_in(buckets, bucket), owners[bucket]
            job.trace.count(len(records))
            if len(records) and sample.number not in self._study.failed:
                spans, places = np.divmod(records.ordinals, 1 << _PLACE_BITS)
                records.ordinals[:] = firsts[spans] + places << ORDINAL_BITS
                joined = with_mates_joined(records, sample.groups, self._genome)
                for batch in in_batches(joined, job.limits.batch_bytes):
                    handed_on[sample.number] += len(batch)
                    yield sample, batch
        self._balance(sources, all_seen, job.world.combine(handed_on, operator.add))
        self._warn_of_oddities(sources, all_seen)

    def _balance(self, sources: Sequence[_Source], seen: dict[int, _Seen], handed_on: Counter[int]) -> None:
        """Every span must have been read, and every record handed on. All ranks know the same figures."""
        read, planned = (
            Counter[int](),
            [n for n, own in enumerate(sources) if own.sample.number not in self._study.failed],
        )
        check_balance("reading alignments", {"spans were planned": len(planned), "read": len(seen.keys() & planned)})
        for number in planned:
            read[sources[number].sample.number] += seen[number].records
        for number, count in read.items():
            account = {"records were read": count, "came out of joining mates": handed_on[number]}
            check_balance(self._study.entries[number].name, account)

    def _warn_of_oddities(self, sources: Sequence[_Source], seen: dict[int, _Seen]) -> None:
        by_kind: dict[str, Counter[int]] = {}
        for number, own in sorted(seen.items()):
            if (sample := sources[number].sample.number) not in self._study.failed:
                for kind, count in own.oddities.items():
                    by_kind.setdefault(kind, Counter())[sample] += count
        for kind, counts in by_kind.items():
            self._study.warn_about(list(counts), f"records {kind}: {counts.total():,}", self._job)

    def _read(self, stage: str, sources: Sequence[_Source]) -> Iterator[tuple[int, Span, Counter[str]]]:
        job, genome = self._job, self._genome
        contigs_of = lru_cache(1)(lambda number: sources[number].lane.file.contig_numbers(genome))
        first_of_file: dict[Path, int] = {}
        firsts = [first_of_file.setdefault(source.lane.file.path, n) for n, source in enumerate(sources)]
        for number in job.tasks(stage, range(job.world.node_number, len(sources), len(job.world.nodes))):
            try:
                span, oddities = self._read_span(sources[number], contigs_of(firsts[number]))
            except MpirnaError as error:
                self._faults[number] = str(error)
            else:
                job.trace.count(len(span.records))
                yield number, span, oddities

    def _read_span(self, source: _Source, contigs: Ints) -> tuple[Span, Counter[str]]:
        sample, file, scratch = source.sample, source.lane.file, self._job.rank_scratch
        span = (
            read_cram_span(file, source.span, self._fasta, scratch)
            if file.is_cram
            else read_bam_span(file, source.span)
        )
        try:
            groups, genome = source.lane.groups, self._genome
            records, oddities = adopted(span.records, file, contigs, groups, genome, self._only_counted)
            if self._is_counted and ((records.heads()["flag"] & PAIRED != 0) != sample.is_paired).any():
                raise MpirnaError("the sample has both paired and single reads, which counters cannot mix. Part them.")
        except MpirnaError as error:
            raise MpirnaError(f"{file.path}: {error}") from error
        return span._replace(records=records), oddities

    def _first_places(self, sources: Sequence[_Source], seen: dict[int, _Seen]) -> Ints:
        """Of each span's records, within its sample."""
        firsts = np.zeros(len(sources), np.int64)
        for number in range(1, len(sources)):
            before, source = sources[number - 1], sources[number]
            if {number - 1, number} <= seen.keys() and before.sample is source.sample:
                firsts[number] = firsts[number - 1] + seen[number - 1].records
                if before.lane is source.lane and seen[number - 1].overhang != seen[number].skipped:
                    cause = f"its records do not join up at byte {source.span.start:,}"
                    self._faults[number] = str(damaged(source.lane.file.path, cause))
        self._agree_on_faults(sources)
        return firsts

    def _agree_on_faults(self, sources: Sequence[_Source]) -> None:
        faults, self._faults = self._job.world.combine(self._faults, operator.or_), {}
        self._study.fail_all({sources[number].sample.number: faults[number] for number in sorted(faults)[::-1]})


def _sources_of(samples: Sequence[Sample]) -> list[_Source]:
    return [_Source(sample, lane, span) for sample in samples for lane in sample.aligned for span in lane.spans]
