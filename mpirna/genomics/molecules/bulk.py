"""Duplicates by position and UMI, with the numbers of molecules that `umi_tools dedup` finds."""

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.formats.records import MATE_UNMAPPED, REVERSE, SECOND, Records
from mpirna.genomics import _alignments
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.molecules import Classes, edges_of
from mpirna.genomics.record_checks import name_at

READS = np.dtype([(name, "<i8") for name in ("library", "place", "shape", "umi", "merit", "template")])
"""`place` is the leading mate's contig and 5' end, and `shape` its strand and number and the template's length."""
_CLIP_BIAS = 1 << 30


def described(records: Records, libraries: Ints, tag: str | None, has_two_halves: bool = False) -> Rows:
    """A row for each mapped read or pair. `libraries` has an entry per record. With no `tag`, UMIs are in names."""
    reads = AlignedReads(records)
    flags, is_judged = reads.heads["flag"].astype(np.int64), reads.is_mapped & reads.is_primary
    precedence = np.where(is_judged, flags & SECOND != 0, 2) * len(records) + np.arange(len(records))
    is_mapped = reads.any(is_judged)
    leading = np.minimum.reduceat(precedence, reads.firsts)[is_mapped] % len(records)
    heads, flags, starts = reads.heads[leading], flags[leading], records.offsets[leading]
    five_primes = _alignments.extents(records.data, records.offsets)[1][leading]
    qualities = reads.sum(_alignments.quality_sums(records.data, records.offsets) * is_judged)[is_mapped]
    rows = np.empty(len(leading), READS)
    rows["library"], rows["template"] = libraries[leading], records.templates[leading]
    rows["place"] = (heads["contig"].astype(np.int64) << 32) + five_primes + _CLIP_BIAS
    rows["shape"] = heads["template_length"].astype(np.int64) << 8 | flags & (REVERSE | SECOND | MATE_UNMAPPED)
    rows["merit"] = heads["mapq"].astype(np.int64) << 32 | qualities
    if tag:
        rows["umi"] = barcodes.of_tags(records.data, starts, tag.encode())
    else:
        rows["umi"] = barcodes.of_names(records.data, starts, has_two_halves)
    if not rows["umi"].all():
        raise without_umi(name_at(records, int(leading[rows["umi"].argmin()])), tag)
    return rows


def without_umi(name: str, tag: str | None) -> MpirnaError:
    problem = f"it has no tag {tag} with" if tag else "its name does not end in _ or : and"
    return MpirnaError(
        f"read {name}: {problem} a UMI of up to {barcodes.MAX_BASES} bases. "
        "Say where the UMIs are with --umi-pattern, --umi-in-name or --umi-tag, or give --no-umis."
    )


def duplicate_templates(rows: Rows) -> Ints:
    """All but the best read of each molecule's commonest UMI. `rows` has all of each place."""
    keys = [rows[name] for name in ("library", "place", "shape", "umi")]
    umis = Classes.of(*keys)
    *place, codes = (key[umis.members] for key in keys)
    molecules, is_source = _molecules(umis.sums(), *barcodes.neighbours(codes, edges_of(*place)))
    molecule = molecules[umis.of_row]
    order = np.lexsort((rows["template"], -rows["merit"], molecule))
    best, is_duplicate = order[edges_of(molecule[order])[:-1]], np.ones(len(rows), np.bool_)
    is_duplicate[best] = ~is_source[molecule[best]]
    return rows["template"][is_duplicate]


def _molecules(reads: Ints, one: Ints, other: Ints) -> tuple[Ints, Mask]:
    """Each UMI's group of those that could all stem from one another, and which groups stem from no other.

    By the directional rule, a UMI can stem from a neighbour that has at least twice its reads less one.
    """
    from scipy.sparse import coo_array, csgraph  # Slow to import, and only runs with UMIs need it.

    parents, children = np.append(one, other), np.append(other, one)
    can_stem = reads[parents] >= 2 * reads[children] - 1
    parents, children = parents[can_stem], children[can_stem]
    graph = coo_array((can_stem[can_stem], (parents, children)), (len(reads), len(reads)))
    count, groups = csgraph.connected_components(graph, connection="strong")
    is_source = np.ones(count, np.bool_)
    is_source[groups[children][groups[children] != groups[parents]]] = False
    return groups, is_source
