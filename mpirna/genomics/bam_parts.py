"""Cutting the sorted BAM into parts of equal size, so that ranks can sort and compress them apart.

The cuts are quantiles of a sample of the records. They can fall between two records at one position,
so no depth makes a part large.
"""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import ORDINAL_BITS, Records
from mpirna.genomics import _evidence

KEYS_PER_PART = 200
_TEMPLATE_BITS = 24
"""The low bits of a sort key, which tell how far into the input the record's template is."""
_DROPPED_TEMPLATE_BITS = 10
"""Templates are counted in steps of 1,024 to fit there."""


def sample_keys(records: Records, genome: Genome, part_records: int) -> Ints:
    """Return the sort keys of a regular sample of the templates, about KEYS_PER_PART for each part."""
    is_sampled = records.templates % _sampling_stride(part_records) == 0
    return np.extract(is_sampled, _sort_keys(records, genome))


def plan_parts(samples: Sequence[Ints], part_records: int) -> Ints:
    """Return the lowest key of every part but the first. `samples` are results of `sample_keys`."""
    step = max(1, part_records // _sampling_stride(part_records))
    keys = np.sort(np.concatenate([np.empty(0, np.int64), *samples]))
    return np.unique(keys[step::step])


def parts_of(records: Records, genome: Genome, plan: Ints) -> Ints:
    """Return the number of the part that each record belongs in."""
    return np.searchsorted(plan, _sort_keys(records, genome), side="right")


def numbered_by_name(records: Records, limit: int) -> Records:
    """Return the records with ordinals made from their names. It is for records whose order in the input is lost."""
    numbers = _evidence.name_hashes(records.data, records.offsets) % np.uint64(limit)
    return Records(records.data, records.offsets, numbers.astype(np.int64) << ORDINAL_BITS)


def _sampling_stride(part_records: int) -> int:
    """Return the odd number n for which every n-th template is sampled."""
    return (part_records // KEYS_PER_PART) | 1


def _sort_keys(records: Records, genome: Genome) -> Ints:
    """Return numbers that never fall along the sorted BAM: the site, then the template's number in thousands."""
    heads = records.heads()
    sites = np.where(heads["contig"] < 0, genome.size, genome.sites(heads["contig"], heads["position"]))
    thousands = np.minimum(records.ordinals >> (ORDINAL_BITS + _DROPPED_TEMPLATE_BITS), (1 << _TEMPLATE_BITS) - 1)
    keys: Ints = (sites << _TEMPLATE_BITS) | thousands
    return keys
