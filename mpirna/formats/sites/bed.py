"""BED files, as intervals of sites."""

import re
from array import array
from collections import Counter
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.contigs import check_contigs
from mpirna.formats.files import open_input
from mpirna.formats.genome import Genome

_CONTIG = rb'\s*"?([^\s,;"]+)"?'
_DIGITS = rb"\d{1,18}"
_WITH_COMMAS = rb"[1-9]\d{0,2}(?:,\d{3}){1,5}"
_WITH_SPACES = rb"[1-9]\d{0,2}(?: \d{3}){1,5}"


def _row_pattern(separator: bytes, bare: bytes) -> re.Pattern[bytes]:
    """Return the pattern of a row with this `separator`, whose numbers may be `bare` or in quotes."""
    number = b'(%b|"(?:%b|%b|%b)")' % (bare, _WITH_COMMAS, _WITH_SPACES, _DIGITS)
    return re.compile(_CONTIG + separator + number + separator + number + rb"(?=%b|\s*$)" % separator)


# Thousands may be set apart by whatever does not part the columns.
_ROW_IN_CELLS = _row_pattern(rb" *[\t;][\s;]*", b"|".join([_WITH_COMMAS, _WITH_SPACES, _DIGITS]))
_ROW_IN_WORDS = _row_pattern(rb"[\s;]+", b"|".join([_WITH_COMMAS, _DIGITS]))
_ROW_WITH_COMMAS = _row_pattern(rb"\s*,[\s,]*", _DIGITS)
_ROWS_OF_THOUSANDS = {
    _ROW_IN_WORDS: _row_pattern(rb"[\s;]+", b"|".join([_WITH_SPACES, _DIGITS])),
    _ROW_WITH_COMMAS: _row_pattern(rb"\s*,[\s,]*", b"|".join([_WITH_COMMAS, _DIGITS])),
}
"""How a row could also be read if its thousands were set apart by the columns' own separator."""
_NOT_A_ROW = re.compile(rb"[\s,;]*($|#|track\b|browser\b)")
_LONGEST_LINE = 1 << 20
_MOST_TITLE_LINES = 2


def read_bed(path: Path, genome: Genome) -> tuple[Ints, list[str]]:
    """Its rows of (start, end) as they come, and warnings."""
    lengths = dict(zip(genome.start_of, genome.lengths.tolist(), strict=True))
    edges, rows, titles = array("q"), Counter[str](), 0
    with open_input(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
            if _NOT_A_ROW.match(line):
                continue
            row = _ROW_IN_CELLS.match(line) or _ROW_IN_WORDS.match(line) or _ROW_WITH_COMMAS.match(line)
            if not row:
                titles += 1
                is_data = rows or re.split(rb"[\s,;:]", line.strip())[0] in lengths
                if is_data or titles > _MOST_TITLE_LINES or line.startswith(b"@"):
                    raise MpirnaError(
                        f"{path}, line {number:,}: not a contig, a start and an end. Give BED, which counts from "
                        "zero: chr1:101-200 is the line 'chr1 100 200'."
                    )
                continue
            contig = row[1]
            start, end = _interval_in(row)
            rows[contig.decode(errors="replace")] += 1
            if contig not in lengths:
                continue
            if other := _other_reading(row, lengths[contig]):
                raise MpirnaError(
                    f"{path}, line {number:,}: it could mean {start} to {end}, or {other[0]} to {other[1]}. "
                    "Part the columns by tabs."
                )
            if start >= end:
                raise MpirnaError(
                    f"{path}, line {number:,}: the start is not below the end. BED counts from zero, so base 101 "
                    "alone is '100 101'."
                )
            if end > lengths[contig]:
                raise MpirnaError(
                    f"{path}, line {number:,}: it ends at {end:,}, but contig {contig.decode()} has "
                    f"{lengths[contig]:,} bases. Use a file for this build of the genome."
                )
            edges.extend((genome.start_of[contig] + start, genome.start_of[contig] + end))
    if not rows:
        raise MpirnaError(f"{path}: it has no intervals. Give BED.")
    warnings = check_contigs(path, rows, genome, "intervals")
    return np.frombuffer(edges, np.int64).reshape(-1, 2), warnings


def _interval_in(row: re.Match[bytes]) -> tuple[int, int]:
    return int(row[2].translate(None, b'", ')), int(row[3].translate(None, b'", '))


def _other_reading(row: re.Match[bytes], contig_length: int) -> tuple[int, int] | None:
    """Return another interval on the contig that the line could mean."""
    other = _ROWS_OF_THOUSANDS[row.re].match(row.string) if row.re in _ROWS_OF_THOUSANDS else None
    if not other or other.groups() == row.groups():
        return None
    start, end = _interval_in(other)
    return (start, end) if start < end <= contig_length else None
