"""Which reads and intervals HaplotypeCaller is given in each calling mode."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.genome import Genome
from mpirna.formats.records import DUPLICATE, QC_FAIL, SECONDARY, UNMAPPED, Records
from mpirna.genomics import _evidence, intervals
from mpirna.genomics.alignments import extents_of
from mpirna.genomics.calling.candidates import candidate_windows

# These are HaplotypeCaller's defaults.
LOWEST_MAPQ = 20
READS_PER_START = 50
LONGEST_ASSEMBLY_REGION = 300
ASSEMBLY_PADDING = 100

CAP_EVERY_BYTES = 32 << 20
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Selection:
    """Selects every mapped read, and the covered intervals. That is safe whatever HaplotypeCaller's arguments are."""

    mode = "exact"

    def usable(self, records: Records) -> Mask:
        """Tell which records HaplotypeCaller could use."""
        mapped: Mask = records.heads()["flag"] & UNMAPPED == 0
        return mapped

    def collect(self, batches: Iterable[Records]) -> Records:
        """Return a shard's pieces as one batch, in the order of their ordinals."""
        pieces = Records.join(list(batches))
        return pieces.take(np.argsort(pieces.ordinals, kind="stable"))

    def focus(self, pieces: Records, genome: Genome, owned: range, seen: range) -> tuple[Records, Ints]:
        """Return those of the recalibrated pieces, and the intervals, that can matter to the calls in `owned`."""
        extents = extents_of(pieces, genome)
        covered = intervals.merged(extents.start - LONGEST_ASSEMBLY_REGION, extents.end + LONGEST_ASSEMBLY_REGION)
        return pieces, intervals.clipped(covered, seen)


class ExactSelection(Selection):
    """Leaves out what HaplotypeCaller's default filters and downsampling would drop."""

    def usable(self, records: Records) -> Mask:
        heads = records.heads()
        unfiltered = heads["flag"] & (UNMAPPED | SECONDARY | QC_FAIL | DUPLICATE) == 0
        # STAR's 255 counts, since splitting turns it into 60.
        usable: Mask = unfiltered & (heads["mapq"] >= LOWEST_MAPQ)
        return usable

    def collect(self, batches: Iterable[Records]) -> Records:
        """Return a shard's pieces as one batch, with at most READS_PER_START for each start.

        Capping as the batches come bounds memory, and keeps the same reads whatever their order.
        """
        kept: list[Records] = []
        bytes_until_cap = CAP_EVERY_BYTES
        for batch in batches:
            kept.append(batch)
            bytes_until_cap -= len(batch.data)
            if bytes_until_cap < 0:
                kept = [_capped_per_start(Records.join(kept))]
                bytes_until_cap = max(CAP_EVERY_BYTES, len(kept[0].data))
        return _capped_per_start(Records.join(kept))


class FastSelection(ExactSelection):
    """Selects only the windows around candidate sites, with every read that reaches them."""

    mode = "fast"

    def focus(self, pieces: Records, genome: Genome, owned: range, seen: range) -> tuple[Records, Ints]:
        extents = extents_of(pieces, genome)
        windows = intervals.clipped(candidate_windows(pieces, extents, genome), seen)
        windows = windows[(windows[:, 0] < owned.stop) & (windows[:, 1] > owned.start)]
        near = intervals.overlapping(extents.start - ASSEMBLY_PADDING, extents.end + ASSEMBLY_PADDING, windows)
        return pieces.take(near), windows


def choose_selection(mode: str, has_extra_arguments: bool) -> Selection:
    """Return the selection for a calling mode. Extra arguments may change what HaplotypeCaller would drop."""
    if has_extra_arguments:
        return Selection()
    return FastSelection() if mode == "fast" else ExactSelection()


def _capped_per_start(pieces: Records) -> Records:
    """Return at most READS_PER_START pieces for each start, in the order of their ordinals.

    The sample is random, as HaplotypeCaller's is, but seeded from each read and not from a running generator.
    """
    heads = pieces.heads()
    starts = (heads["contig"].astype(np.int64) << 32) | heads["position"]
    salt = (starts.astype(np.uint64) << np.uint64(16)) | heads["flag"]
    hashes = _mixed(_evidence.name_hashes(pieces.data, pieces.offsets) ^ salt)
    order = np.lexsort((pieces.ordinals, hashes, starts))
    rank_at_start = np.arange(len(order)) - np.searchsorted(starts[order], starts[order])
    kept = order[rank_at_start < READS_PER_START]
    return pieces.take(kept[np.argsort(pieces.ordinals[kept], kind="stable")])


def _mixed(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the hashes with their bits mixed, so that similar values sort far apart."""
    for _ in range(2):
        hashes = (hashes ^ (hashes >> np.uint64(32))) * _HASH_MULTIPLIER
    return hashes
