"""What every preparation step does before it trusts a batch of records."""

from collections.abc import Sequence

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import Genome
from mpirna.formats.records import HEAD, Records
from mpirna.genomics import _record_checks


def bad_record(records: Records, index: int, problem: str) -> MpirnaError:
    record = records.slice(index, index + 1).data.tobytes()
    name = record[HEAD.itemsize :].partition(b"\0")[0].decode(errors="replace")
    return MpirnaError(f"read {name}: {problem}. Repair or remove the record, or align the reads again.")


def check_records(records: Records, genome: Genome | None = None) -> None:
    """Refuse any record that would lead a kernel outside its bytes or, given a genome, outside its contig."""
    lengths = genome.lengths if genome else np.empty(0, np.int64)
    if fault := _record_checks.first_fault(records.data, records.offsets[:-1], lengths):
        raise bad_record(records, *fault)


def group_numbers(records: Records, groups: Sequence[ReadGroup]) -> Ints:
    """The place in `groups` of each record's read group."""
    return find_groups(records, [group.id for group in groups])


def find_groups(records: Records, group_ids: Sequence[str]) -> Ints:
    ids = [group_id.encode() + b"\0" for group_id in group_ids]
    id_starts = np.cumsum([0, *map(len, ids)])[:-1]
    numbers = _record_checks.find_groups(records.data, records.offsets[:-1], b"".join(ids), id_starts)
    if (numbers < 0).any():
        raise bad_record(records, int(numbers.argmin()), "its RG tag names none of the sample's read groups")
    return numbers
