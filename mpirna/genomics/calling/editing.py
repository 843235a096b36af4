"""Which calls look like A-to-I editing, which reads as A>G on the transcribed strand."""

from collections.abc import Sequence

import numpy as np

from mpirna.formats.arrays import Mask
from mpirna.formats.genome import Genome
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.formats.vcf import site_of
from mpirna.genomics.calling.record import Call
from mpirna.genomics.gene_map import MINUS, PLUS, GeneMap

CLUSTER_BASES = 200
_DEEP = 10
_DEEP_FOR_HALF = 20
_CHANGES = {(b"A", b"G"): (PLUS, MINUS), (b"T", b"C"): (MINUS, PLUS)}
"""With the strand on which each is A>G, and the other."""


def look_edited(records: Sequence[bytes], genome: Genome, genes: GeneMap, known: KnownSites | None) -> Mask:
    """The records are in order."""
    changes, verdicts = [tuple(record.split(b"\t", 5)[3:5]) for record in records], np.zeros(len(records), np.bool_)
    for change, (own, other) in _CHANGES.items():
        places = np.array([place for place, found in enumerate(changes) if found == change], np.int64)
        sites = np.array([site_of(records[place], genome) for place in places.tolist()], np.int64)
        could_be = genes.flags_at(sites) & (own | other) != other
        if known:
            could_be &= ~known.cover(sites)
        places, sites = places[could_be], sites[could_be]
        neighbours = np.searchsorted(sites, sites + CLUSTER_BASES, "right") - np.searchsorted(
            sites, sites - CLUSTER_BASES
        )
        for place, is_clustered in zip(places.tolist(), (neighbours > 1).tolist(), strict=True):
            verdicts[place] = _is_edited(Call(records[place]), is_clustered, is_new=bool(known))
    return verdicts


def _is_edited(call: Call, is_clustered: bool, is_new: bool) -> bool:
    """Half of the deep samples decide. Shallow calls tell nothing, but few true variants are unknown."""
    depths = [own.depths for own in call.genotypes() if own.has_alt and sum(own.depths) >= _DEEP]
    shares = [(own[1] / sum(own), sum(own)) for own in depths]
    if not shares:
        return is_clustered or is_new
    whole = sum(share >= 0.97 for share, _ in shares)
    least = _DEEP_FOR_HALF if is_new else _DEEP
    # Without known sites most candidates are true variants, so chance gets two more standard deviations.
    half = sum(depth >= least and abs(share - 0.5) <= (0.1 if is_new else 0.1 + depth**-0.5) for share, depth in shares)
    return 2 * (whole + half * (not is_clustered)) < len(shares)
