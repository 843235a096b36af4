"""Bulk UMIs, in both commands: the reads' places and UMIs are shuffled, and one bit a read or pair comes back."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mpirna.formats.arrays import Ints, Rows
from mpirna.formats.records import Records
from mpirna.formats.state.markers import Settings
from mpirna.genomics.molecules import bulk, spread
from mpirna.genomics.preparation.duplicates import Duplicates, library_numbers
from mpirna.genomics.record_checks import group_numbers
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.runtime.batches import each_bucket, shuffle_rows

UMI_METHODS = "Duplicates were told by position and UMI, with mpirna's implementation of UMI-tools' directional rule."
_LIBRARY_BITS = 16


def umi_settings(sample: Sample, options: ReadOptions) -> Settings:
    """Return what the sample's duplicates depend on beside the options. UMIs that were found count as if given."""
    if not sample.umis:
        return {}
    settings: Settings = {"the halves of the UMIs": "both"} if sample.umis.has_two_halves else {}
    if not options.has_umis:
        settings |= {"--umi-tag": sample.umis.tag} if sample.umis.tag else {"--umi-in-name": True}
    return settings


def find_umi_duplicates(
    batches: Iterable[tuple[int, Records, int]], reads: int, found: Duplicates, setup: RunSetup[Any]
) -> None:
    """Add this rank's share to `found`. A read without a UMI fails its sample. Collective.

    A batch comes with its sample's number, and that sample's first bit in `found`. All have about so many `reads`.
    """
    study, job = setup.study, setup.job
    count = max(reads // job.limits.duplicate_bucket_records, job.world.size)

    def routed() -> Iterator[tuple[Ints, Rows]]:
        for number, records, first_bit in batches:
            groups = study.samples[number].groups
            umis = study.samples[number].umis
            if not umis:
                continue
            rows = np.empty(0, bulk.READS)
            libraries = library_numbers(groups)[group_numbers(records, groups)] + (number << _LIBRARY_BITS)
            with study.noting_faults(number):
                rows = bulk.described(records, libraries, umis.tag, umis.has_two_halves)
            rows["template"] += first_bit
            yield spread(rows["place"] + rows["library"], count), rows

    buckets = shuffle_rows(job, "umis", routed(), count)
    for bucket in each_bucket(job, "duplicates", buckets):
        if len(rows := np.frombuffer(buckets.rows(bucket), bulk.READS)):
            job.trace.count(len(rows))
            found.add(bulk.duplicate_templates(rows))
    study.agree_on_faults(job)
