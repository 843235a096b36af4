"""Where a batch's records lie, in genome-wide sites."""

from typing import NamedTuple

import numpy as np

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import Records
from mpirna.genomics import _alignments


class Extents(NamedTuple):
    """The genome-wide sites that each record spans."""

    start: Ints
    end: Ints
    """One past the last aligned site."""
    five_prime: Ints
    """The 5' end as if nothing were clipped. Duplicates are recognised by it."""


def extents_of(records: Records, genome: Genome) -> Extents:
    """Return where the records lie. Each spans at least one site."""
    heads = records.heads()
    ends, five_primes = _alignments.extents(records.data, records.offsets)
    contigs = heads["contig"]
    start_sites = genome.sites(contigs, heads["position"])
    end_sites = np.maximum(genome.sites(contigs, ends - 1), start_sites) + 1
    return Extents(start_sites, end_sites, genome.sites(contigs, five_primes))


def end_positions(records: Records) -> Ints:
    """Return the position on its contig that is one past each record's last aligned base."""
    return _alignments.extents(records.data, records.offsets)[0]


def exon_blocks_of(records: Records, genome: Genome) -> tuple[Ints, Ints, Ints]:
    """Return the record's index, the first site and the last site of each piece that splitting at introns makes."""
    indexes, starts, ends = _alignments.exon_blocks(records.data, records.offsets)
    contigs = records.heads()["contig"][indexes]
    return indexes, genome.sites(contigs, starts), genome.sites(contigs, ends - 1)


def unique_bases_of(records: Records) -> Ints:
    """Return the sums over uniquely mapped reads that are the fields of `UniqueBases`."""
    return _alignments.unique_bases(records.data, records.offsets, records.templates)
