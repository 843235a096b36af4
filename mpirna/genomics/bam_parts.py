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


def sample_keys(records: Records, genome: Genome, part_records: int) -> Ints:
    return np.extract(records.templates % _stride(part_records) == 0, _keys(records, genome))


def plan_parts(samples: Sequence[Ints], part_records: int) -> Ints:
    """The lowest key of every part but the first."""
    step = max(1, part_records // _stride(part_records))
    return np.unique(np.sort(np.concatenate([np.empty(0, np.int64), *samples]))[step::step])


def parts_of(records: Records, genome: Genome, plan: Ints) -> Ints:
    return np.searchsorted(plan, _keys(records, genome), side="right")


def numbered_by_name(records: Records, limit: int) -> Records:
    """With ordinals from the reads' names, for records that have lost their place in the input."""
    numbers = _evidence.name_hashes(records.data, records.offsets) % np.uint64(limit)
    return Records(records.data, records.offsets, numbers.astype(np.int64) << ORDINAL_BITS)


def _stride(part_records: int) -> int:
    return part_records // KEYS_PER_PART | 1


def _keys(records: Records, genome: Genome) -> Ints:
    """Numbers that never fall along the sorted BAM: the site, then the place in the input in thousands."""
    heads = records.heads()
    sites = np.where(heads["contig"] < 0, genome.size, genome.sites(heads["contig"], heads["position"]))
    keys: Ints = sites << _TEMPLATE_BITS | np.minimum(records.ordinals >> ORDINAL_BITS + 10, (1 << _TEMPLATE_BITS) - 1)
    return keys
