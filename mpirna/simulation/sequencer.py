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
PHRED_OFFSET = 33

COMPLEMENT = np.frombuffer(bytes.maketrans(b"ACGT", b"TGCA"), np.uint8)
_ERROR_RATE = (ERRORS_PER_STATED_ERROR * 10 ** (-np.arange(64) / 10)).astype(np.float32)
"""The true rate of errors at each stated quality."""
_WRONG_BASE = np.stack([np.frombuffer(bytes.maketrans(b"ACGT", to), np.uint8) for to in (b"CGTA", b"GTAC", b"TACG")])
"""Three translation tables, which between them turn a base into each of the other three."""


def sequence_fragments(pool: Bytes, fragments: Ints, fastqs: Sequence[Path], rng: np.random.Generator) -> None:
    """Write a pair of reads for each fragment to the two `fastqs`.

    `fragments` has six columns: the start in `pool`, the length, whether it is reversed, and its tile, x and y.
    """
    with (
        xopen(fastqs[0], "wb", compresslevel=GZIP_LEVEL, threads=1) as first,
        xopen(fastqs[1], "wb", compresslevel=GZIP_LEVEL, threads=1) as second,
    ):
        for batch_start in range(0, len(fragments), BATCH):
            batch = fragments[batch_start : batch_start + BATCH]
            start, length, reverse, tile, x, y = batch.T
            last = start + length - 1
            cycles = np.arange(READ_LENGTH)
            left = pool[start[:, None] + cycles]
            right = COMPLEMENT[pool[last[:, None] - cycles]]

            colon = repeated(b":", batch)
            newline = repeated(b"\n", batch)
            plus_line = repeated(b"\n+\n", batch)
            name = [repeated(b"@SIM:1:FLOW:1:", batch), digits(tile, 4), colon, digits(x, 5), colon, digits(y, 6)]
            for mate, out in enumerate([first, second]):
                reads_left_end = reverse == mate
                bases, qualities = read_with_errors(np.where(reads_left_end[:, None], left, right), rng)
                columns = [*name, newline, bases, plus_line, qualities + PHRED_OFFSET, newline]
                out.write(np.hstack(columns).tobytes())


def read_with_errors(bases: Bytes, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
    """Put errors into `bases`, which has a row for each read, and return it with the Phred qualities."""
    # The mean quality falls from 38 at the first cycle to 28 at the last.
    expected = (38 - 10 * np.linspace(0, 1, bases.shape[1]) ** 2).astype(np.float32)
    noise = 3 * rng.standard_normal(bases.shape, np.float32)
    qualities = np.clip(np.rint(expected + noise), 2, 41).astype(np.uint8)
    wrong = rng.random(bases.shape, np.float32) < _ERROR_RATE[qualities]
    bases[wrong] = _WRONG_BASE[rng.integers(0, 3, wrong.sum()), bases[wrong]]
    return bases, qualities


def repeated(text: bytes, like: Ints | Bytes) -> Bytes:
    """Return `text` as a row of bytes, once for each row of `like`."""
    return np.broadcast_to(np.frombuffer(text, np.uint8), (len(like), len(text)))


def digits(numbers: Ints, width: int) -> Bytes:
    """Return each number as a row of `width` ASCII digits, with leading zeros."""
    powers_of_ten = 10 ** np.arange(width - 1, -1, -1)
    values = (numbers[:, None] // powers_of_ten) % 10
    return (values + ord("0")).astype(np.uint8)
