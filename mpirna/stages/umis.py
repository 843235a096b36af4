"""Bulk UMIs, in both commands. The reads' positions and UMIs are shuffled, and one bit per read or pair comes back."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.records import Records
from mpirna.formats.state.markers import Settings
from mpirna.genomics.molecules import bucket_by_hash, bulk
from mpirna.genomics.preparation.duplicates import Duplicates, library_numbers
from mpirna.genomics.record_checks import group_numbers
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.report.citations import cited
from mpirna.runtime.batches import each_bucket, shuffle_rows

UMI_METHODS = (
    "Duplicates were identified by position and UMI, with mpirna's implementation of the directional method of "
    f"{cited('UMI-tools')}."
)
_LIBRARY_BITS = 16


def umi_settings(sample: Sample, options: ReadOptions) -> Settings:
    """Return what the sample's duplicates depend on beside the options. UMIs that were found count as if given."""
    if not sample.umis:
        return {}
    settings: Settings = {}
    if sample.umis.has_two_halves:
        settings["the halves of the UMIs"] = "both"
    if not options.has_umis:
        if sample.umis.tag:
            settings["--umi-tag"] = sample.umis.tag
        else:
            settings["--umi-in-name"] = True
    return settings


def find_umi_duplicates(
    batches: Iterable[tuple[int, Records, int]], reads: int, found: Duplicates, setup: RunSetup[Any]
) -> None:
    """Add this rank's share of the duplicates to `found`. A read without a UMI fails its sample. Collective.

    A batch comes with its sample's number, and that sample's first bit in `found`. `reads` is about the number of
    reads in all ranks' batches together.
    """
    study = setup.study
    job = setup.job
    bucket_count = max(reads // job.limits.duplicate_bucket_records, job.world.size)

    def routed() -> Iterator[tuple[Ints, Rows]]:
        for number, records, first_bit in batches:
            groups = study.samples[number].groups
            umis = study.samples[number].umis
            if not umis:
                continue
            # The rows stay empty if the batch has a fault.
            rows = np.empty(0, bulk.READS)
            # The sample's number in the high bits keeps the libraries of different samples apart.
            libraries = library_numbers(groups)[group_numbers(records, groups)] + (number << _LIBRARY_BITS)
            with study.noting_faults(number):
                rows = bulk.described(records, libraries, umis.tag, umis.has_two_halves)
            rows["template"] += first_bit
            yield bucket_by_hash(rows["five_prime_end"] + rows["library"], bucket_count), rows

    buckets = shuffle_rows(job, "umis", routed(), bucket_count)
    for bucket in each_bucket(job, "duplicates", buckets):
        rows = np.frombuffer(buckets.rows(bucket), bulk.READS)
        if len(rows):
            job.trace.count(len(rows))
            found.add(bulk.duplicate_templates(rows))
    study.agree_on_faults(job)
