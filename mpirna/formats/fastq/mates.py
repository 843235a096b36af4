"""Matching mates again after a user's script has dropped or reordered reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpirna.errors import MpirnaError
from mpirna.formats import _records
from mpirna.formats.arrays import Ints
from mpirna.formats.fastq import Chunk, Reads, _fastq

_ODD_STRIDE = np.uint64(0x9E3779B97F4A7C15)
"""What is added to a name's hash for each time that the name came before."""
_MAX_READS_WITHOUT_A_PAIR = 100
"""If both mates have more reads than this and none match, the script must have renamed them differently."""


def rewritten_reads(chunk: Chunk, given: Reads, rewritten: list[bytes]) -> Reads:
    """Check and stamp what a script made of the chunk's `given` reads. A read without its mate is dropped."""
    try:
        if len(rewritten) == 2:
            rewritten = _matched(rewritten, _names_of_pairs(given))
        mates, count, bases = _fastq.clean_reads(rewritten, True, chunk.lane.group, chunk.first_template, 33)
    except _fastq.BadRecord as error:
        _, index, problem = error.args
        raise MpirnaError(f"its output is not FASTQ. Record {index + 1:,}: {problem.partition('. ')[0]}.") from None
    if count > given.count:
        raise MpirnaError(f"it made {count:,} reads of {given.count:,}. It may change and drop reads, but not add any.")
    return Reads(mates, count, bases, given.count - count)


def _names_of_pairs(given: Reads) -> NDArray[np.uint64]:
    """Return for each pair the hash of what its two names have in common."""
    _, first_hashes, stem_hashes = _fastq.hash_names(given.mates[0], 0)
    _, second_hashes, _ = _fastq.hash_names(given.mates[1], 1)
    return np.where(first_hashes == second_hashes, first_hashes, stem_hashes)


def _matched(mates: Sequence[bytes], pair_names: NDArray[np.uint64]) -> list[bytes]:
    """Return both mates' FASTQ text with only the reads that both have, in the order of the first."""
    mates = [data if data.endswith(b"\n") else data + b"\n" for data in mates]
    # A stem is a name without its mate number.
    offsets, hashes, stems = zip(*(_fastq.hash_names(data, mate) for mate, data in enumerate(mates)), strict=True)

    def keys_of(mate: int) -> NDArray[np.uint64]:
        # SRR1.1 and SRR1.2 may be two pairs, so a name that stands for a whole pair has no mate number.
        names_whole_pair = np.isin(hashes[mate], np.append(hashes[1 - mate], pair_names))
        return _distinct(np.where(names_whole_pair, hashes[mate], stems[mate]))

    common, *indices = np.intersect1d(keys_of(0), keys_of(1), assume_unique=True, return_indices=True)
    if not len(common) and min(map(len, hashes)) > _MAX_READS_WITHOUT_A_PAIR:
        raise MpirnaError("no read in its output has its mate's name. It must rename both mates alike.")
    order = np.argsort(indices[0])
    return [_take(data, offsets[mate], indices[mate][order]) for mate, data in enumerate(mates)]


def _distinct(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return the hashes, changed so that each repeat of a name has a different one.

    Some files repeat a name. Its n-th read in one file then goes with its n-th in the other.
    """
    order = np.argsort(hashes, kind="stable")
    repeats = np.empty(len(hashes), np.uint64)
    repeats[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return hashes + repeats * _ODD_STRIDE


def _take(data: bytes, offsets: Ints, which: Ints) -> bytes:
    """Return the FASTQ records with the indices in `which`. `offsets` are the edges of all records in `data`."""
    ends = np.concatenate([[0], np.cumsum(np.diff(offsets)[which])])
    return _records.copy_records(np.frombuffer(data, np.uint8), offsets[which], ends).tobytes()
