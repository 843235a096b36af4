"""`--prepare native`: duplicates, splitting and recalibration in our own kernels.

It works on batches as the aligner left them, mates side by side, and moves only their 5' ends to judge
duplicates. So its work is even and its memory bounded, however deep a gene is.
"""

from collections.abc import Iterator

import numpy as np

from mpirna.formats.records import Records
from mpirna.genomics.duplicates import ENDS, bucket_of, find_duplicates, flag_duplicates, read_ends
from mpirna.genomics.recalibration import Recalibrator, count_errors, empty_counts, report_text
from mpirna.genomics.splitting import split_reads
from mpirna.parallel.shuffle import Block
from mpirna.workflows.job import Job
from mpirna.workflows.prepare import Duplicates, Prepared, SendToShards, Unprepared
from mpirna.workflows.routing import by_bucket, shuffle_blocks


def prepare_natively(sample: Unprepared, send_to_shards: SendToShards, job: Job) -> Prepared:
    survey = sample.alignments.survey
    duplicates = mark_natively(sample, job)
    counts = empty_counts(sample.groups, survey.longest_read)

    def split_and_count(records: Records) -> Records:
        flag_duplicates(records, duplicates.bits)
        pieces = split_reads(records, survey.introns, sample.genome)
        if sample.known_sites:
            count_errors(pieces, sample.genome, sample.known_sites, sample.groups, counts)
        return pieces

    shards = send_to_shards(map(split_and_count, sample.alignments.batches.records("prepare")))
    if not (sample.known_sites or sample.report):
        return Prepared(duplicates, shards)
    with job.trace.task("recalibration table"):
        report = sample.report or report_text(job.world.combine(counts, np.add), sample.groups)
        recalibrator = Recalibrator(report, sample.groups)

    def recalibrate(pieces: Records) -> Records:
        recalibrator.apply(pieces)
        return pieces

    return Prepared(duplicates, shards, report, recalibrate)


def mark_natively(sample: Unprepared, job: Job) -> Duplicates:
    survey, found = sample.alignments.survey, Duplicates.none_of(sample)
    if sample.is_marked:
        found.add(sample.alignments.were_duplicates, np.zeros_like(found.optical))
        return found.of_all_ranks(job.world)
    bucket_count = max(survey.records // job.limits.duplicate_bucket_records, job.world.size)
    batches = sample.alignments.batches.records("shuffle 1")

    def blocks() -> Iterator[Block]:
        for records in batches:
            ends = read_ends(records, sample.groups, survey.has_lone_reads)
            for bucket, members in by_bucket(bucket_of(ends, bucket_count), job.limits.block_bytes // ENDS.itemsize):
                yield bucket, ends[members].tobytes()

    buckets = shuffle_blocks(job, "ends", blocks(), [1.0] * bucket_count)
    for bucket in job.tasks("duplicates", buckets.numbers):
        ends = np.frombuffer(bytearray().join(buckets.drain(bucket)), ENDS)
        job.trace.count(len(ends))
        found.add(*find_duplicates(ends, len(found.optical)))
    return found.of_all_ranks(job.world)
