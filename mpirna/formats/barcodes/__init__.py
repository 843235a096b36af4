"""Barcodes and UMIs as numbers. A *code* has three bits a base, 1 to 5 for A, C, G, T and N. Zero is no sequence."""

from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Bytes, Ints, Mask
from mpirna.formats.barcodes._codes import neighbours, of_lines, of_names, of_tags
from mpirna.formats.files import line_blocks

__all__ = ["neighbours", "of_lines", "of_names", "of_tags"]

MAX_BASES = 21
MAX_LISTED = 50_000_000
_MAX_TITLE_LINES = 10
_LETTERS = np.frombuffer(b"-ACGTN", np.uint8)


def all_of(digit: int, bases: int) -> int:
    return digit * ((1 << 3 * bases) - 1) // 7


def lengths_of(codes: Ints) -> Ints:
    return np.searchsorted(8 ** np.arange(MAX_BASES), codes, side="right")


def has_n(codes: Ints) -> Mask:
    found: Mask = codes & codes >> 2 & all_of(1, MAX_BASES) != 0
    return found


def as_text(codes: Ints, bases: int, before: bytes = b"", after: bytes = b"") -> Bytes:
    """A row of bytes for each."""
    rows = np.tile(np.frombuffer(before + bytes(bases) + after, np.uint8), (len(codes), 1))
    for base in range(bases):
        rows[:, len(before) + base] = _LETTERS[codes >> 3 * (bases - 1 - base) & 7]
    return rows


def read_barcode_list(path: Path, bases: int) -> Ints:
    """The distinct codes of its first column, in order."""
    parts, lines, listed = [np.empty(0, np.int64)], 0, 0
    for block in line_blocks(path):
        codes = of_lines(block)
        is_good = (lengths_of(codes) == bases) & ~has_n(codes)
        is_bad = ~is_good & (codes != -1)
        titles = 0 if lines else min(int(np.argmax(codes > 0)), _MAX_TITLE_LINES)
        for line in (titles + np.flatnonzero(is_bad[titles:])[:1]).tolist():
            found = block.split(b"\n")[line][:40].decode(errors="replace").strip()
            raise MpirnaError(
                f"{path}, line {lines + line + 1:,}: {found!r} is not a barcode of {bases} bases A, C, G or T. "
                "Check that --whitelist and the chemistry belong together."
            )
        parts.append(codes[is_good])
        lines, listed = lines + len(codes), listed + len(parts[-1])
        if listed > MAX_LISTED:
            raise MpirnaError(f"{path}: it lists over {MAX_LISTED:,} barcodes. Give the kit's own list.")
    if not listed:
        raise MpirnaError(f"{path}: it lists no barcode. Give a file with one on each line.")
    codes = np.sort(np.concatenate(parts))
    return codes[np.diff(codes, prepend=0) > 0]
