"""Where a batch's records lie, in genome-wide sites."""

from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import _alignments


class Extents(NamedTuple):
    start: Ints
    end: Ints
    """One past the last aligned site."""
    five_prime: Ints
    """The 5' end as if nothing were clipped, by which duplicates are told."""


def extents_of(records: Records, genome: Genome) -> Extents:
    heads = records.heads()
    ends, five_primes = _alignments.extents(records.data, records.offsets)
    contigs = heads["contig"]
    starts = genome.sites(contigs, heads["position"])
    return Extents(starts, np.maximum(genome.sites(contigs, ends - 1), starts) + 1, genome.sites(contigs, five_primes))


def end_positions(records: Records) -> Ints:
    """On their contigs, one past the last aligned base."""
    return _alignments.extents(records.data, records.offsets)[0]


def exon_blocks_of(records: Records, genome: Genome) -> tuple[Ints, Ints, Ints]:
    """For each piece that splitting at introns would make: its record's index, first site and last site."""
    indexes, starts, ends = _alignments.exon_blocks(records.data, records.offsets)
    contigs = records.heads()["contig"][indexes]
    return indexes, genome.sites(contigs, starts), genome.sites(contigs, ends - 1)


def unique_bases_of(records: Records) -> Ints:
    """The fields of `UniqueBases`."""
    return _alignments.unique_bases(records.data, records.offsets, records.templates)
