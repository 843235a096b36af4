"""Users' BAM and CRAM files, read by all ranks at once, with mates joined by a shuffle on the read name."""

import math
import operator
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.alignment_file import damaged
from mpirna.formats.arrays import Ints
from mpirna.formats.bam_pieces import Piece, read_bam_piece
from mpirna.formats.cram_pieces import read_cram_piece
from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.records import ORDINAL_BITS, PAIRED, Records
from mpirna.genomics.record_checks import check_records
from mpirna.genomics.templates import adopted, in_batches, name_buckets, with_mates_joined
from mpirna.workflows.job import Job
from mpirna.workflows.options import ReadOptions
from mpirna.workflows.routing import drain_records, shuffle_records
from mpirna.workflows.sample import AlignedLane, Sample
from mpirna.workflows.study import Study

PIECES_IN_A_BUCKET = 6
GLIMPSED_PIECES = 4
_PLACE_BITS = 32
"""Until all pieces are counted, a record's ordinal is `piece << _PLACE_BITS | place`."""


class _Source(NamedTuple):
    sample: Sample
    lane: AlignedLane
    span: range


class _Seen(NamedTuple):
    records: int
    skipped: int
    overhang: int


class Importer:
    def __init__(self, study: Study, genome: Genome, options: ReadOptions, is_counted: bool, job: Job) -> None:
        """Fails the samples that were aligned to another reference."""
        self._study, self._genome, self._is_counted, self._job = study, genome, is_counted, job
        self._faults: dict[int, str] = {}
        self._fasta = job.node_scratch / "cram-genome.fa"
        lanes = {number: sample.aligned for number, sample in study.samples.items()}
        study.examine(lambda number: [len(lane.file.contig_numbers(genome)) for lane in lanes[number]], job)
        if any(lane.file.is_cram for own in lanes.values() for lane in own):
            job.world.node.once(lambda: write_genome(options.genome, self._fasta, options.extra_fasta or [], True))

    def templates(self, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Records]]:
        """This rank's share of the samples' records, in batches of whole templates. A bad file fails its sample."""
        if not samples:
            return
        job, sources = self._job, _sources_of(samples)
        fewest = math.ceil(job.world.size / len(samples))
        counts = [max(fewest, len(_sources_of([sample])) // PIECES_IN_A_BUCKET) for sample in samples]
        buckets_of = dict(zip((s.number for s in samples), pairwise(accumulate(counts, initial=0)), strict=True))
        seen: dict[int, _Seen] = {}

        def batches() -> Iterator[Records]:
            for number, piece in self._read("read alignments", sources):
                seen[number] = _Seen(len(piece.records), piece.skipped, piece.overhang)
                piece.records.ordinals[:] = number << _PLACE_BITS | np.arange(len(piece.records))
                yield from [piece.records] * bool(len(piece.records))

        def route(records: Records) -> tuple[Records, Ints]:
            first, stop = buckets_of[sources[records.ordinals[0] >> _PLACE_BITS].sample.number]
            return records, first + name_buckets(records, stop - first)

        buckets = shuffle_records(job, "names", batches(), route, [1.0] * sum(counts))
        firsts = self._first_places(sources, job.world.combine(seen, operator.or_))
        owners = [sample for sample, count in zip(samples, counts, strict=True) for _ in range(count)]
        for bucket in job.tasks("join mates", buckets.numbers):
            records, sample = Records.join(list(drain_records(buckets, bucket))), owners[bucket]
            job.trace.count(len(records))
            if len(records) and sample.number not in self._study.failed:
                pieces, places = np.divmod(records.ordinals, 1 << _PLACE_BITS)
                records.ordinals[:] = firsts[pieces] + places << ORDINAL_BITS
                joined = with_mates_joined(records, sample.groups, self._genome)
                yield from ((sample, batch) for batch in in_batches(joined, job.limits.batch_bytes))

    def glimpses(self, samples: Sequence[Sample]) -> Iterator[tuple[Sample, Records]]:
        """This rank's share of a few pieces from all over each sample's files, with mates apart."""
        each = (_sources_of([sample]) for sample in samples)
        sources = [source for own in each for source in own[:: math.ceil(len(own) / GLIMPSED_PIECES) or 1]]
        for number, piece in self._read("glimpse alignments", sources):
            yield from [(sources[number].sample, piece.records)] * bool(len(piece.records))
        self._agree_on_faults(sources)

    def _read(self, stage: str, sources: Sequence[_Source]) -> Iterator[tuple[int, Piece]]:
        job, genome = self._job, self._genome
        contigs_of = lru_cache(1)(lambda number: sources[number].lane.file.contig_numbers(genome))
        first_of_file: dict[Path, int] = {}
        firsts = [first_of_file.setdefault(source.lane.file.path, n) for n, source in enumerate(sources)]
        for number in job.tasks(stage, range(job.world.node_number, len(sources), len(job.world.nodes))):
            try:
                piece = self._read_piece(sources[number], contigs_of(firsts[number]))
            except MpirnaError as error:
                self._faults[number] = str(error)
            else:
                job.trace.count(len(piece.records))
                yield number, piece

    def _read_piece(self, source: _Source, contigs: Ints) -> Piece:
        sample, file, span = source.sample, source.lane.file, source.span
        scratch = self._job.rank_scratch
        piece = read_cram_piece(file, span, self._fasta, scratch) if file.is_cram else read_bam_piece(file, span)
        try:
            records = adopted(piece.records, file, contigs, source.lane.groups)
            check_records(records, self._genome)
            if self._is_counted and ((records.heads()["flag"] & PAIRED != 0) != sample.is_paired).any():
                raise MpirnaError("the sample has both paired and single reads, which counters cannot mix. Part them.")
        except MpirnaError as error:
            raise MpirnaError(f"{file.path}: {error}") from error
        return piece._replace(records=records)

    def _first_places(self, sources: Sequence[_Source], seen: dict[int, _Seen]) -> Ints:
        """Of each piece's records, within its sample."""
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
