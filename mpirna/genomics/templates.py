"""From the records of a user's BAM or CRAM file, in any order, to batches of whole templates."""

from collections.abc import Iterator, Sequence

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.alignment_file import ALREADY_SPLIT, AlignmentFile
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import ReadGroup
from mpirna.formats.genome import Genome
from mpirna.formats.records import ORDINAL_BITS, PAIRED, SECOND, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics import _evidence, _templates
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.record_checks import bad_record, find_groups, group_numbers


def adopted(records: Records, file: AlignmentFile, contigs: Ints, groups: Sequence[ReadGroup]) -> Records:
    """With the genome's numbers for `file`'s contigs, our `groups` for its own, and Phred+33 qualities."""
    starts, heads = records.offsets[:-1], records.heads()
    if _templates.has_split_piece(records.data, starts):
        raise MpirnaError(ALREADY_SPLIT)
    if (unknown := np.maximum(heads["contig"], heads["mate_contig"]) >= len(contigs)).any():
        raise bad_record(records, int(unknown.argmax()), "it lies on no contig of the file's header")
    numbers = np.zeros(len(records), np.int64)
    if len(groups) > 1:
        numbers = find_groups(records, [group["ID"] for group in file.groups])
    ids, shift = [group.id for group in groups], file.quality_offset - 33
    return Records.parse(_templates.relabelled(records.data, starts, contigs, numbers, ids, shift), records.ordinals)


def name_buckets(records: Records, bucket_count: int) -> Ints:
    hashes = _evidence.name_hashes(records.data, records.offsets)
    return ((hashes ^ hashes >> np.uint64(32)) % np.uint64(bucket_count)).astype(np.int64)


def with_mates_joined(records: Records, groups: Sequence[ReadGroup], genome: Genome) -> Records:
    """Each template's records side by side, in file order. Ordinals must be the records' places in the file.

    As in Picard, mates share a name and a read group, and ties between duplicates go by the place of the
    mate with the lower 5' end. So that place is the template's number.
    """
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
