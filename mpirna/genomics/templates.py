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

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_PHRED_OFFSET = 33


def import_records(
    records: Records,
    file: AlignmentFile,
    contigs: Ints,
    groups: Sequence[ReadGroup],
    genome: Genome,
    only_counted: bool,
) -> tuple[Records, Counter[str]]:
    """Check a batch of `file`'s records, and return them with the genome's contigs, our `groups` and Phred+33.

    `contigs` has the genome's number for each contig of the file, or a negative one if the genome lacks it.
    The second result tells how many records are odd in each way that is let through.
    """
    starts = records.offsets[:-1]
    oddities = Counter[str]()
    if _templates.has_split_piece(records.data, starts):
        raise MpirnaError(ALREADY_SPLIT)
    lost_mates = _check_contigs(records, file, contigs, genome)
    oddities["whose mate is on a contig that the genome lacks, and is taken as unmapped"] = lost_mates

    group_indices = np.zeros(len(records), np.int64)
    if len(groups) > 1:
        group_indices = find_groups(records, [group["ID"] for group in file.groups])
    if (group_indices < 0).any() and not only_counted:
        raise bad_record(records, int(group_indices.argmin()), NO_GROUP)
    oddities["in none of the header's read groups, counted in its first"] = int((group_indices < 0).sum())

    group_ids = [group.id for group in groups]
    quality_shift = file.quality_offset - _PHRED_OFFSET
    data = _templates.relabelled(records.data, starts, contigs, np.maximum(group_indices, 0), group_ids, quality_shift)
    records = Records.parse(data, records.ordinals)
    if only_counted:
        oddities.update(check_for_counting(records, genome))
    else:
        check_records(records, genome)
    # The unary plus drops the counts that are zero.
    return records, +oddities


def _check_contigs(records: Records, file: AlignmentFile, contigs: Ints, genome: Genome) -> int:
    """Refuse a record on a contig that the genome lacks. Return how many have only their mate on such a contig."""
    heads = records.heads()
    read_contigs = heads["contig"]
    mate_contigs = heads["mate_contig"]
    is_unknown = np.maximum(read_contigs, mate_contigs) >= len(contigs)
    if is_unknown.any():
        raise bad_record(records, int(is_unknown.argmax()), "it lies on no contig of the file's header")
    has_contig = read_contigs >= 0
    strays = np.flatnonzero(has_contig)[contigs[read_contigs[has_contig]] < 0]
    if len(strays):
        first = int(strays[0])
        name = name_at(records, first)
        raise MpirnaError(f"read {name} lies on {file.lacking_contig(int(read_contigs[first]), genome)}")
    return int((contigs[mate_contigs[mate_contigs >= 0]] < 0).sum())


def name_buckets(records: Records, bucket_count: int) -> Ints:
    """Return a bucket for each record. Names that are equal but for a mate number share a bucket."""
    hashes, _ = _templates.name_stems(records.data, records.offsets[:-1])
    return ((hashes ^ (hashes >> np.uint64(32))) % np.uint64(bucket_count)).astype(np.int64)


def _with_mates_named_alike(records: Records) -> Records:
    """Return the records without mate numbers in their names.

    Some aligners leave those in, but every later tool pairs records by their whole names. SRR1.1 and SRR1.2 may be
    two pairs, so the number is dropped only where two halves of a pair point at each other.
    """
    starts = records.offsets[:-1]
    heads = records.heads()
    stems, has_mate_number = _templates.name_stems(records.data, starts)
    candidates = np.flatnonzero(has_mate_number & (heads["flag"] & PAIRED != 0))
    heads = heads[candidates]
    names = _templates.name_numbers(records.data, starts[candidates])

    # A name is that of half a pair if only first mates have it, or only second mates.
    is_second = heads["flag"] & SECOND != 0
    is_half = ~np.isin(names, np.intersect1d(names[is_second], names[~is_second]))

    # Two halves belong together if they agree on the name's stem and on where both mates lie.
    loci = (heads["contig"].astype(np.uint64) << np.uint64(32)) ^ heads["position"].astype(np.uint64)
    mate_loci = (heads["mate_contig"].astype(np.uint64) << np.uint64(32)) ^ heads["mate_position"].astype(np.uint64)
    first_loci, second_loci = np.where(is_second, (mate_loci, loci), (loci, mate_loci))
    pair_keys = (stems[candidates] + first_loci) * _HASH_MULTIPLIER + second_loci
    shared_keys = np.intersect1d(pair_keys[is_half & is_second], pair_keys[is_half & ~is_second])
    is_joined = is_half & np.isin(pair_keys, shared_keys)
    if not is_joined.any():
        return records

    is_renamed = np.zeros(len(records), bool)
    is_renamed[candidates] = np.isin(names, names[is_joined])
    return Records.parse(_templates.without_mate_numbers(records.data, starts, is_renamed), records.ordinals)


def with_mates_joined(records: Records, groups: Sequence[ReadGroup], genome: Genome) -> Records:
    """Return the records with each template's side by side, in file order.

    The ordinals must give the records' order in the file. As in Picard, mates share a name and a read group, and
    ties between duplicates go by how early in the file the mate with the lower 5' end is. So that mate's index in
    the file becomes the template's number.
    """
    records = _with_mates_named_alike(records)
    heads = records.heads()
    ordinals = records.ordinals
    flags = heads["flag"]
    pair_positions = np.sort([heads["position"], heads["mate_position"]], axis=0)
    names = _templates.name_numbers(records.data, records.offsets[:-1]) * len(groups) + group_numbers(records, groups)
    is_primary = flags & (SECONDARY | SUPPLEMENTARY) == 0

    # Some files repeat a name. Its n-th first mate then goes with its n-th second mate, by where the pairs lie.
    # A kind is a name with two more bits: whether the record is primary, and whether it is a second mate.
    kinds = 4 * names + 2 * is_primary + (flags & (PAIRED | SECOND) == PAIRED | SECOND)
    order = np.lexsort((ordinals, *pair_positions, kinds))
    repeats = np.empty(len(records), np.int64)
    repeats[order] = np.arange(len(records)) - np.searchsorted(kinds[order], kinds[order])
    _, templates = np.unique(names * len(records) + repeats * is_primary, return_inverse=True)

    # A template's leader is its mapped primary record with the lowest 5' end.
    extents = extents_of(records, genome)
    order = np.lexsort((ordinals, extents.start, extents.five_prime, ~is_primary | (flags & UNMAPPED != 0), templates))
    leaders = order[np.flatnonzero(np.diff(templates[order], prepend=-1))]
    numbers = ordinals[leaders][templates] >> ORDINAL_BITS
    numbered = Records(records.data, records.offsets, ordinals, numbers)
    return numbered.take(np.lexsort((ordinals, numbers)))


def in_batches(records: Records, batch_bytes: int) -> Iterator[Records]:
    """Return an iterator over batches of about `batch_bytes`, which are cut only between templates."""
    template_edges = np.append(np.flatnonzero(np.diff(records.templates, prepend=-1)), len(records))
    wanted_offsets = np.arange(0, len(records.data), batch_bytes)
    cuts = template_edges[np.searchsorted(records.offsets[template_edges], wanted_offsets)]
    edges = np.unique(np.append(cuts, len(records))).tolist()
    return map(records.slice, edges, edges[1:])
