"""The fragments or molecules that carry each allele, by the rules of GATK's ASEReadCounter."""

from collections.abc import Iterable

import numpy as np

from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.formats.genome import Genome
from mpirna.formats.records import DUPLICATE, MATE_UNMAPPED, PAIRED, PROPER_PAIR, SECONDARY, UNMAPPED, Records
from mpirna.formats.sites.snps import Snps
from mpirna.genomics import _evidence
from mpirna.genomics.alleles import _pileup
from mpirna.genomics.calling.selection import LOWEST_MAPQ
from mpirna.genomics.molecules import Classes, edges_of

LOWEST_BASE_QUALITY = 10
REF, ALT, OTHER, LOW_MAPQ, LOW_QUALITY, IMPROPER, REF_ONCE, ALT_ONCE = KINDS = range(8)
"""The last two count a fragment only at the first of its sites."""
_DELETED = len(KINDS)
_PLACE = [("sample", "<i4"), ("site", "<i4"), ("cell", "<i8"), ("kind", "u1")]
OBSERVATIONS = np.dtype([*_PLACE, ("base", "u1"), ("quality", "u1"), ("umi", "<i8"), ("fragment", "<i8")])
COUNTS = np.dtype([*_PLACE, ("count", "<i4")])
"""A site is a place in the `Snps`. Outside droplets, cells and UMIs are zero."""


def observed(records: Records, samples: Ints | int, snps: Snps, genome: Genome, by_cell: bool = False) -> Rows:
    """The records come in any order, each with its sample. By cell, those without the tags CB and UB are left out."""
    heads = records.heads()
    chosen = np.flatnonzero(heads["flag"] & (UNMAPPED | SECONDARY | (0 if by_cell else DUPLICATE)) == 0)
    origins = genome.starts[heads["contig"][chosen]]
    which, sites, bases, qualities = _pileup.observe(records.data, records.offsets[chosen], origins, snps.sites).T
    which, rows = chosen[which], np.zeros(len(sites), OBSERVATIONS)
    heads, starts = heads[which], records.offsets[which]
    rows["sample"], rows["site"] = np.broadcast_to(samples, len(records))[which], sites
    rows["base"], rows["quality"] = bases, qualities
    flags = heads["flag"]
    verdicts = {
        _DELETED: bases == ord("-"),
        IMPROPER: (flags & PAIRED != 0) & (flags & (PROPER_PAIR | MATE_UNMAPPED) != PROPER_PAIR),
        LOW_MAPQ: heads["mapq"] < LOWEST_MAPQ,
        LOW_QUALITY: qualities < LOWEST_BASE_QUALITY,
        REF: bases == genome.bases[snps.sites[sites]],
        ALT: bases == snps.alts[sites],
    }
    rows["kind"] = np.select(list(verdicts.values()), list(verdicts), OTHER)
    # With the mates' places, since some files repeat names.
    names = _evidence.name_hashes(records.data, np.append(starts, 0)).view(np.int64)
    rows["fragment"] = names + heads["position"] + heads["mate_position"]
    if not by_cell:
        return rows
    rows["cell"], rows["umi"] = (barcodes.of_tags(records.data, starts, tag) for tag in (b"CB", b"UB"))
    return rows.compress((rows["cell"] > 0) & (rows["umi"] > 0))


def molecule_keys(rows: Rows) -> Ints:
    """Equal for the observations that must be judged together."""
    return np.where(rows["umi"] > 0, rows["umi"] + rows["cell"], rows["fragment"])


def counted(observations: Rows) -> Rows:
    """COUNTS, of observations among which all of each fragment or molecule are."""
    rows = _with_mates_as_one(observations)
    rows = _by_majority(rows) if rows["umi"].any() else np.concatenate([rows, _at_first_sites(rows)])
    counts = np.ones(len(rows), COUNTS)
    for name, _ in _PLACE:
        counts[name] = rows[name]
    return summed([counts])


def summed(parts: Iterable[Rows]) -> Rows:
    """By sample, site, cell and kind."""
    rows = np.concatenate([np.empty(0, COUNTS), *parts])
    alike = Classes.of(*(rows[name] for name, _ in _PLACE))
    total = rows[alike.members]
    total["count"] = alike.sums(rows["count"])
    return total


def by_site(counts: Rows, sites: int) -> Ints:
    """A column for each of the KINDS."""
    table = np.zeros((sites, len(KINDS)), np.int64)
    np.add.at(table, (counts["site"], counts["kind"]), counts["count"])
    return table


def _with_mates_as_one(rows: Rows) -> Rows:
    """Mates that agree count as the better of them, and others not at all. In order of fragment, then site."""
    keys = ("sample", "cell", "umi", "fragment", "site")
    rows = rows[np.lexsort([rows[name] for name in (*keys, "quality", "kind")[::-1]])]
    edges = edges_of(*(rows[name] for name in keys))
    agree = np.minimum.reduceat(rows["base"], edges[:-1]) == np.maximum.reduceat(rows["base"], edges[:-1])
    best: Rows = rows[edges[1:][agree] - 1]
    return best.compress(best["kind"] != _DELETED)


def _at_first_sites(rows: Rows) -> Rows:
    rows = rows.compress(rows["kind"] <= ALT)
    firsts: Rows = rows[edges_of(rows["sample"], rows["fragment"])[:-1]]
    firsts["kind"] += REF_ONCE
    return firsts


def _by_majority(rows: Rows) -> Rows:
    """A molecule has the allele that most of its good reads show, and on a tie none."""
    rows = rows.compress(rows["kind"] <= OTHER)
    molecules = Classes.of(*(rows[name] for name in ("sample", "cell", "umi", "site")))
    votes = np.array([molecules.sums(rows["kind"] == kind) for kind in (REF, ALT, OTHER)])
    winners = rows[molecules.members]
    winners["kind"] = votes.argmax(axis=0)
    is_clear: Mask = (votes == votes.max(axis=0)).sum(axis=0) == 1
    return winners.compress(is_clear)
