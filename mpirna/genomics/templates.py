"""From the records of a user's BAM or CRAM file, in any order, to batches of whole templates."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.bam.alignment_file import ALREADY_SPLIT, AlignmentFile
from mpirna.formats.genome import Genome
from mpirna.formats.records import ORDINAL_BITS, PAIRED, SECOND, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics import _templates
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.record_checks import (
    NO_GROUP,
    bad_record,
    check_for_counting,
    check_records,
    find_groups,
    group_numbers,
    name_at,
)

_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def adopted(
    records: Records,
    file: AlignmentFile,
    contigs: Ints,
    groups: Sequence[ReadGroup],
    genome: Genome,
    only_counted: bool,
) -> tuple[Records, Counter[str]]:
    """Checked, with the genome's numbers for `file`'s contigs, our `groups` for its own, and Phred+33 qualities.

    Beside them, how many records are odd in each way that is let through.
    """
    starts, oddities = records.offsets[:-1], Counter[str]()
    if _templates.has_split_piece(records.data, starts):
        raise MpirnaError(ALREADY_SPLIT)
    oddities["whose mate is on a contig that the genome lacks, and is taken as unmapped"] = _check_contigs(
        records, file, contigs, genome
    )
    numbers = np.zeros(len(records), np.int64)
    if len(groups) > 1:
        numbers = find_groups(records, [group["ID"] for group in file.groups])
    if (numbers < 0).any() and not only_counted:
        raise bad_record(records, int(numbers.argmin()), NO_GROUP)
    oddities["in none of the header's read groups, counted in its first"] = int((numbers < 0).sum())
    ids, shift = [group.id for group in groups], file.quality_offset - 33
    data = _templates.relabelled(records.data, starts, contigs, np.maximum(numbers, 0), ids, shift)
    records = Records.parse(data, records.ordinals)
    if only_counted:
        oddities.update(check_for_counting(records, genome))
    else:
        check_records(records, genome)
    return records, +oddities


def _check_contigs(records: Records, file: AlignmentFile, contigs: Ints, genome: Genome) -> int:
    """Refuse a record on a contig that the genome lacks. Returns how many have only their mate on one."""
    heads = records.heads()
    own, mates = heads["contig"], heads["mate_contig"]
    if (unknown := np.maximum(own, mates) >= len(contigs)).any():
        raise bad_record(records, int(unknown.argmax()), "it lies on no contig of the file's header")
    if len(strays := np.flatnonzero(own >= 0)[contigs[own[own >= 0]] < 0]):
        first = int(strays[0])
        raise MpirnaError(f"read {name_at(records, first)} lies on {file.lacking_contig(int(own[first]), genome)}")
    return int((contigs[mates[mates >= 0]] < 0).sum())


def name_buckets(records: Records, bucket_count: int) -> Ints:
    hashes, _ = _templates.name_stems(records.data, records.offsets[:-1])
    return ((hashes ^ hashes >> np.uint64(32)) % np.uint64(bucket_count)).astype(np.int64)


def _with_mates_named_alike(records: Records) -> Records:
    """Some aligners leave mate numbers in names, but every later tool pairs records by their whole names.

    SRR1.1 and SRR1.2 may be two pairs, so the number goes only where two halves of a pair point at each other.
    """
    starts, heads = records.offsets[:-1], records.heads()
    stems, is_marked = _templates.name_stems(records.data, starts)
    marked = np.flatnonzero(is_marked & (heads["flag"] & PAIRED != 0))
    heads, names = heads[marked], _templates.name_numbers(records.data, starts[marked])
    is_second = heads["flag"] & SECOND != 0
    is_half = ~np.isin(names, np.intersect1d(names[is_second], names[~is_second]))
    own = heads["contig"].astype(np.uint64) << np.uint64(32) ^ heads["position"].astype(np.uint64)
    mates = heads["mate_contig"].astype(np.uint64) << np.uint64(32) ^ heads["mate_position"].astype(np.uint64)
    first, second = np.where(is_second, (mates, own), (own, mates))
    keys = (stems[marked] + first) * _ODD_MULTIPLIER + second
    is_joined = is_half & np.isin(keys, np.intersect1d(keys[is_half & is_second], keys[is_half & ~is_second]))
    if not is_joined.any():
        return records
    is_chosen = np.zeros(len(records), bool)
    is_chosen[marked] = np.isin(names, names[is_joined])
    return Records.parse(_templates.without_mate_numbers(records.data, starts, is_chosen), records.ordinals)


def with_mates_joined(records: Records, groups: Sequence[ReadGroup], genome: Genome) -> Records:
    """Each template's records side by side, in file order. Ordinals must be the records' places in the file.

    As in Picard, mates share a name and a read group, and ties between duplicates go by the place of the
    mate with the lower 5' end. So that place is the template's number.
    """
    records = _with_mates_named_alike(records)
    heads, places = records.heads(), records.ordinals
    flags, ends = heads["flag"], np.sort([heads["position"], heads["mate_position"]], axis=0)
    names = _templates.name_numbers(records.data, records.offsets[:-1]) * len(groups) + group_numbers(records, groups)
    is_primary = flags & (SECONDARY | SUPPLEMENTARY) == 0
    # Some files repeat a name. Its n-th first mate then goes with its n-th second mate, by where the pairs lie.
    kinds = 4 * names + 2 * is_primary + (flags & (PAIRED | SECOND) == PAIRED | SECOND)
    order = np.lexsort((places, *ends, kinds))
    repeats = np.empty(len(records), np.int64)
    repeats[order] = np.arange(len(records)) - np.searchsorted(kinds[order], kinds[order])
    _, families = np.unique(names * len(records) + repeats * is_primary, return_inverse=True)

    extents = extents_of(records, genome)
    order = np.lexsort((places, extents.start, extents.five_prime, ~is_primary | (flags & UNMAPPED != 0), families))
    leaders = order[np.flatnonzero(np.diff(families[order], prepend=-1))]
    numbers = places[leaders][families] >> ORDINAL_BITS
    return Records(records.data, records.offsets, places, numbers).take(np.lexsort((places, numbers)))


def in_batches(records: Records, batch_bytes: int) -> Iterator[Records]:
    """Cut between templates."""
    firsts = np.append(np.flatnonzero(np.diff(records.templates, prepend=-1)), len(records))
    cuts = firsts[np.searchsorted(records.offsets[firsts], np.arange(0, len(records.data), batch_bytes))]
    edges = np.unique(np.append(cuts, len(records))).tolist()
    return map(records.slice, edges, edges[1:])
