"""Paired reads from fragments: qualities that fall along the read, and errors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xopen import xopen

from mpirna.formats.arrays import Bytes, Ints

READ_LENGTH = 101
ERRORS_PER_STATED_ERROR = 2
BATCH = 100_000
GZIP_LEVEL = 5

COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
_ERROR_RATE = (ERRORS_PER_STATED_ERROR * 10 ** (-np.arange(64) / 10)).astype(np.float32)
_WRONG_BASE = np.stack([np.frombuffer(bytes.maketrans(b"ACGT", to), np.uint8) for to in (b"CGTA", b"GTAC", b"TACG")])


def sequence_fragments(pool: Bytes, fragments: Ints, fastqs: Sequence[Path], rng: np.random.Generator) -> None:
    """`fragments` has the columns start in `pool`, length, reversed, tile, x and y."""
    with (
        xopen(fastqs[0], "wb", compresslevel=GZIP_LEVEL, threads=1) as first,
        xopen(fastqs[1], "wb", compresslevel=GZIP_LEVEL, threads=1) as second,
    ):
        for at in range(0, len(fragments), BATCH):
            start, length, reverse, tile, x, y = fragments[at : at + BATCH].T
            cycles = np.arange(READ_LENGTH)
            left = pool[start[:, None] + cycles]
            right = COMPLEMENT[pool[(start + length - 1)[:, None] - cycles]]
            name = [repeated(b"@SIM:1:FLOW:1:", x), digits(tile, 4), repeated(b":", x), digits(x, 5)]
            name += [repeated(b":", x), digits(y, 6)]
            for mate, out in enumerate([first, second]):
                bases, qualities = read_with_errors(np.where((reverse == mate)[:, None], left, right), rng)
                columns = [*name, repeated(b"\n", x), bases, repeated(b"\n+\n", x), qualities + 33, repeated(b"\n", x)]
                out.write(np.hstack(columns).tobytes())


def read_with_errors(bases: Bytes, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
    expected = (38 - 10 * np.linspace(0, 1, bases.shape[1]) ** 2).astype(np.float32)
    noise = 3 * rng.standard_normal(bases.shape, np.float32)
    qualities = np.clip(np.rint(expected + noise), 2, 41).astype(np.uint8)
    wrong = rng.random(bases.shape, np.float32) < _ERROR_RATE[qualities]
    bases[wrong] = _WRONG_BASE[rng.integers(0, 3, wrong.sum()), bases[wrong]]
    return bases, qualities


def repeated(text: bytes, like: Ints | Bytes) -> Bytes:
    return np.broadcast_to(np.frombuffer(text, np.uint8), (len(like), len(text)))


def digits(numbers: Ints, width: int) -> Bytes:
    return (numbers[:, None] // 10 ** np.arange(width - 1, -1, -1) % 10 + ord("0")).astype(np.uint8)
