"""What every preparation step does before it trusts a batch of records."""

from collections.abc import Sequence

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import Genome
from mpirna.formats.records import HEAD, Records
from mpirna.genomics import _record_checks

NO_GROUP = "its RG tag names none of the sample's read groups"


def name_at(records: Records, index: int) -> str:
    """Return the read name of the record at `index`."""
    record = records.slice(index, index + 1).data.tobytes()
    return record[HEAD.itemsize :].partition(b"\0")[0].decode(errors="replace")


def bad_record(records: Records, index: int, problem: str) -> MpirnaError:
    """Return an error that names the record at `index`, its problem and the fix."""
    fix = "Repair or remove the record, or align the reads again."
    return MpirnaError(f"read {name_at(records, index)}: {problem}. {fix}")


def check_records(records: Records, genome: Genome | None = None) -> None:
    """Refuse any record that would lead a kernel outside its bytes or, given a genome, outside its contig."""
    lengths = genome.lengths if genome else np.empty(0, np.int64)
    fault = _record_checks.first_fault(records.data, records.offsets[:-1], lengths, False)
    if fault:
        raise bad_record(records, *fault)


def check_for_counting(records: Records, genome: Genome) -> dict[str, int]:
    """Check as `check_records` does, but allow the faults that do not matter if no base or quality is looked up.

    Return how many records have each of those faults.
    """
    starts = records.offsets[:-1]
    fault = _record_checks.first_fault(records.data, starts, genome.lengths, True)
    if fault:
        raise bad_record(records, *fault)
    without_qualities, overhanging = _record_checks.count_oddities(records.data, starts, genome.lengths)
    return {
        "without base qualities, counted all the same": without_qualities,
        "reaching past the end of a contig, counted all the same": overhanging,
    }


def group_numbers(records: Records, groups: Sequence[ReadGroup]) -> Ints:
    """Return the index in `groups` of each record's read group. Refuse a record that is in none of them."""
    numbers = find_groups(records, [group.id for group in groups])
    if (numbers < 0).any():
        raise bad_record(records, int(numbers.argmin()), NO_GROUP)
    return numbers


def find_groups(records: Records, group_ids: Sequence[str]) -> Ints:
    """Return the index in `group_ids` of each record's read group, or -1 if it is in none of them."""
    ids = [group_id.encode() + b"\0" for group_id in group_ids]
    id_starts = np.cumsum([0, *map(len, ids)])[:-1]
    return _record_checks.find_groups(records.data, records.offsets[:-1], b"".join(ids), id_starts)
