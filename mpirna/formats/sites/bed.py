"""BED files, as intervals of sites."""

import re
from array import array
from collections import Counter
from dataclasses import dataclass
from itertools import product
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
_SPACES = rb"[\s;]+"
_COMMAS = rb"\s*,[\s,]*"


def _row_pattern(separator: bytes, start: bytes, end: bytes | None = None) -> re.Pattern[bytes]:
    """Return the pattern of a row with this `separator`. Its numbers fit `start` and `end`, or are in quotes."""
    quoted = b'"(?:%b|%b|%b)"' % (_WITH_COMMAS, _WITH_SPACES, _DIGITS)
    numbers = [b"(%b|%b)" % (number, quoted) for number in (start, end or start)]
    return re.compile(separator.join([_CONTIG, *numbers]) + rb"(?=%b|\s*$)" % separator)


def _rows_of_thousands(separator: bytes, mark: bytes) -> list[re.Pattern[bytes]]:
    """Return a pattern for each way in which this `mark` could set apart the thousands of a start and an end."""
    with_marks = [rb"[1-9]\d{0,2}(?:%b\d{3}){%d}" % (mark, groups) for groups in (1, 2, 3)]
    numbers = [_DIGITS, *with_marks]
    return [_row_pattern(separator, start, end) for start, end in product(numbers, numbers)]


# Thousands may be set apart by whatever does not part the columns.
_ROW_IN_CELLS = _row_pattern(rb" *[\t;][\s;]*", b"|".join([_WITH_COMMAS, _WITH_SPACES, _DIGITS]))
_ROW_IN_WORDS = _row_pattern(_SPACES, b"|".join([_WITH_COMMAS, _DIGITS]))
_ROW_WITH_COMMAS = _row_pattern(_COMMAS, _DIGITS)
_ROWS_OF_THOUSANDS = {
    _ROW_IN_WORDS: _rows_of_thousands(_SPACES, b" "),
    _ROW_WITH_COMMAS: _rows_of_thousands(_COMMAS, b","),
}
"""How a row could also be read if its thousands were set apart by the columns' own separator."""
THOUSANDS_SETTING = {"the reading of numbers like 1,200,000": "as one number"}
"""With it, a result for which mpirna 0.1 took such a number for several columns is made again."""
_NOT_A_ROW = re.compile(rb"[\s,;]*($|#|track\b|browser\b)")
_LONGEST_LINE = 1 << 20
_MAX_TITLE_LINES = 2


@dataclass(frozen=True)
class Bed:
    """The intervals of a BED file that lie on the genome, and what was noticed in reading it."""

    rows: Ints
    """The start and the end of each interval as sites, in the order of the file."""
    warnings: list[str]
    has_thousands_separators: bool
    """Whether any number has its thousands set apart."""


def read_bed(path: Path, genome: Genome) -> Bed:
    """Read a BED file, whose columns may be parted by tabs, semicolons, spaces or commas."""
    lengths = dict(zip(genome.start_of, genome.lengths.tolist(), strict=True))
    edges = array("q")
    rows_by_contig = Counter[str]()
    titles = 0
    has_thousands_separators = False
    with open_input(path) as stream:
        for number, line in enumerate(iter(lambda: stream.readline(_LONGEST_LINE), b""), 1):
            if _NOT_A_ROW.match(line):
                continue
            row = _ROW_IN_CELLS.match(line) or _ROW_IN_WORDS.match(line) or _ROW_WITH_COMMAS.match(line)
            if not row:
                titles += 1
                # A line after the first row, or one that starts with a contig, is a bad row and no title.
                is_data = rows_by_contig or re.split(rb"[\s,;:]", line.strip())[0] in lengths
                if is_data or titles > _MAX_TITLE_LINES or line.startswith(b"@"):
                    raise MpirnaError(
                        f"{path}, line {number:,}: not a contig, a start and an end. Give BED, which counts from "
                        "zero: chr1:101-200 is the line 'chr1 100 200'."
                    )
                continue
            contig = row[1]
            start, end = _interval_in(row)
            has_thousands_separators = has_thousands_separators or not (row[2] + row[3]).replace(b'"', b"").isdigit()
            rows_by_contig[contig.decode(errors="replace")] += 1
            if contig not in lengths:
                continue
            other = _other_reading(row, lengths[contig])
            if other:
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
    if not rows_by_contig:
        raise MpirnaError(f"{path}: it has no intervals. Give BED.")
    warnings = check_contigs(path, rows_by_contig, genome, "intervals")
    return Bed(np.frombuffer(edges, np.int64).reshape(-1, 2), warnings, has_thousands_separators)


def _interval_in(row: re.Match[bytes]) -> tuple[int, int]:
    """Return a row's start and end, read without quotes and without the marks that set thousands apart."""
    start = int(row[2].translate(None, b'", '))
    end = int(row[3].translate(None, b'", '))
    return start, end


def _other_reading(row: re.Match[bytes], contig_length: int) -> tuple[int, int] | None:
    """Return another interval on the contig that the line could mean, or None."""
    # Only a number of up to three digits can be a piece of a longer one.
    if min(len(row[2]), len(row[3])) > 3:
        return None
    for pattern in _ROWS_OF_THOUSANDS.get(row.re, []):
        other = pattern.match(row.string)
        if other and other.groups() != row.groups():
            start, end = _interval_in(other)
            if start < end <= contig_length:
                return start, end
    return None
