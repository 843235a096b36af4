"""Duplicates by position and UMI, with the numbers of molecules that `umi_tools dedup` finds."""

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.formats.records import MATE_UNMAPPED, REVERSE, SECOND, Records
from mpirna.genomics import _alignments
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.molecules import RowClasses, edges_of
from mpirna.genomics.record_checks import name_at

_FIELDS = ("library", "five_prime_end", "length_and_strand", "umi", "score", "template")
READS = np.dtype([(name, "<i8") for name in _FIELDS])
"""A row for each read or pair. A pair is described by its leading mate: the first, or the second if only that maps.

`five_prime_end` packs that mate's contig and 5' end.
`length_and_strand` packs the template's length with the mate's strand and number.
`score` chooses the best read: by its mapping quality, and then by the sum of its base qualities.
"""
_CLIP_BIAS = 1 << 30
"""It keeps a 5' end positive where clipping puts it before the contig's start."""


def described(records: Records, libraries: Ints, tag: str | None, has_two_halves: bool = False) -> Rows:
    """Return a row of READS for each mapped read or pair.

    `libraries` has an entry per record. Without a `tag`, the UMIs are taken from the reads' names.
    """
    reads = AlignedReads(records)
    flags = reads.heads["flag"].astype(np.int64)
    is_judged = reads.is_mapped & reads.is_primary

    # A first mate has rank 0, a second mate 1, and any other record 2. The record's index is the remainder.
    precedence = np.where(is_judged, flags & SECOND != 0, 2) * len(records) + np.arange(len(records))
    is_mapped = reads.any(is_judged)
    leading = np.minimum.reduceat(precedence, reads.firsts)[is_mapped] % len(records)

    heads = reads.heads[leading]
    flags = flags[leading]
    starts = records.offsets[leading]
    five_primes = _alignments.extents(records.data, records.offsets)[1][leading]
    qualities = reads.sum(_alignments.quality_sums(records.data, records.offsets) * is_judged)[is_mapped]
    rows = np.empty(len(leading), READS)
    rows["library"] = libraries[leading]
    rows["template"] = records.templates[leading]
    rows["five_prime_end"] = (heads["contig"].astype(np.int64) << 32) + five_primes + _CLIP_BIAS
    orientations = flags & (REVERSE | SECOND | MATE_UNMAPPED)
    rows["length_and_strand"] = (heads["template_length"].astype(np.int64) << 8) | orientations
    rows["score"] = (heads["mapq"].astype(np.int64) << 32) | qualities
    if tag:
        rows["umi"] = barcodes.of_tags(records.data, starts, tag.encode())
    else:
        rows["umi"] = barcodes.of_names(records.data, starts, has_two_halves)
    if not rows["umi"].all():
        first_without_umi = int(leading[rows["umi"].argmin()])
        raise without_umi(name_at(records, first_without_umi), tag)
    return rows


def without_umi(name: str, tag: str | None) -> MpirnaError:
    """Return the error for a read that has no UMI in the `tag`, or without a tag in its name."""
    problem = f"it has no tag {tag} with" if tag else "its name does not end in _ or : and"
    return MpirnaError(
        f"read {name}: {problem} a UMI of up to {barcodes.MAX_BASES} bases. "
        "Say where the UMIs are with --umi-pattern, --umi-in-name or --umi-tag, or give --no-umis."
    )


def duplicate_templates(rows: Rows) -> Ints:
    """Return the templates that are duplicates: all but the best read of each molecule's commonest UMI.

    If `rows` has one read of a locus, it must have them all.
    """
    keys = [rows[name] for name in ("library", "five_prime_end", "length_and_strand", "umi")]
    umis = RowClasses.of(*keys)
    *locus_keys, codes = (key[umis.members] for key in keys)
    group_of_umi, is_source = _umi_groups(umis.sums(), *barcodes.neighbours(codes, edges_of(*locus_keys)))
    group_of_row = group_of_umi[umis.of_row]

    # The best read of a group is kept only if the group stems from no other.
    order = np.lexsort((rows["template"], -rows["score"], group_of_row))
    best = order[edges_of(group_of_row[order])[:-1]]
    is_duplicate = np.ones(len(rows), np.bool_)
    is_duplicate[best] = ~is_source[group_of_row[best]]
    return rows["template"][is_duplicate]


def _umi_groups(reads: Ints, one: Ints, other: Ints) -> tuple[Ints, Mask]:
    """Return each UMI's group of those that could all stem from one another, and which groups stem from no other.

    `reads` counts each UMI's reads, and `one` and `other` list the pairs of UMIs that differ in one base. By the
    directional rule, a UMI can stem from a neighbour that has at least twice its reads less one.
    """
    # This is slow to import, and only runs with UMIs need it.
    from scipy.sparse import coo_array, csgraph

    parents = np.append(one, other)
    children = np.append(other, one)
    can_stem = reads[parents] >= 2 * reads[children] - 1
    parents = parents[can_stem]
    children = children[can_stem]
    graph = coo_array((can_stem[can_stem], (parents, children)), (len(reads), len(reads)))
    group_count, groups = csgraph.connected_components(graph, connection="strong")
    is_source = np.ones(group_count, np.bool_)
    joins_two_groups = groups[children] != groups[parents]
    is_source[groups[children][joins_two_groups]] = False
    return groups, is_source
