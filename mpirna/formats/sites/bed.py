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

_ROW = re.compile(rb'\s*"?([^\s,;"]+)"?[\s,;]+"?(\d{1,18})"?[\s,;]+"?(\d{1,18})"?(?:[\s,;]|$)')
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
            if not (row := _ROW.match(line)):
                titles += 1
                is_data = rows or re.split(rb"[\s,;:]", line.strip())[0] in lengths
                if is_data or titles > _MOST_TITLE_LINES or line.startswith(b"@"):
                    raise MpirnaError(
                        f"{path}, line {number:,}: not a contig, a start and an end. Give BED, which counts from "
                        "zero: chr1:101-200 is the line 'chr1 100 200'."
                    )
                continue
            contig, start, end = row[1], int(row[2]), int(row[3])
            rows[contig.decode(errors="replace")] += 1
            if contig not in lengths:
                continue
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
