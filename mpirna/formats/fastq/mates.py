"""Matching mates again after a user's script has dropped or reordered reads."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mpirna.errors import MpirnaError
from mpirna.formats import _records
from mpirna.formats.arrays import Ints
from mpirna.formats.fastq import Chunk, Reads, _fastq

_ODD_STRIDE = np.uint64(0x9E3779B97F4A7C15)


def rewritten_reads(chunk: Chunk, given: Reads, rewritten: list[bytes]) -> Reads:
    """What a script made of the chunk's `given` reads, checked and stamped. A read without its mate is dropped."""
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
    """The hash of what each pair's two names have in common."""
    (_, first, stems), (_, second, _) = (_fastq.hash_names(data, n) for n, data in enumerate(given.mates))
    return np.where(first == second, first, stems)


def _matched(mates: Sequence[bytes], pair_names: NDArray[np.uint64]) -> list[bytes]:
    """The reads that both files have, in the order of the first."""
    mates = [data if data.endswith(b"\n") else data + b"\n" for data in mates]
    offsets, hashes, stems = zip(*(_fastq.hash_names(data, n) for n, data in enumerate(mates)), strict=True)
    # SRR1.1 and SRR1.2 may be two pairs, so a name that stands for a whole pair has no mate number.
    first, second = (
        _distinct(np.where(np.isin(hashes[n], np.append(hashes[1 - n], pair_names)), hashes[n], stems[n]))
        for n in (0, 1)
    )
    common, *places = np.intersect1d(first, second, assume_unique=True, return_indices=True)
    if not len(common) and min(map(len, hashes)) > 100:
        raise MpirnaError("no read in its output has its mate's name. It must rename both mates alike.")
    order = np.argsort(places[0])
    return [_take(data, offsets[n], places[n][order]) for n, data in enumerate(mates)]


def _distinct(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Some files repeat a name. Its n-th read in one file then goes with its n-th in the other."""
    order = np.argsort(hashes, kind="stable")
    repeats = np.empty(len(hashes), np.uint64)
    repeats[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return hashes + repeats * _ODD_STRIDE


def _take(data: bytes, offsets: Ints, which: Ints) -> bytes:
    ends = np.concatenate([[0], np.cumsum(np.diff(offsets)[which])])
    return _records.copy_records(np.frombuffer(data, np.uint8), offsets[which], ends).tobytes()
