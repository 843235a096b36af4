"""The lines of a GTF or GFF3 file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mpirna.errors import MpirnaError
from mpirna.formats.annotation.gff3 import Hierarchy, is_gff3
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import LONGEST_CONTIG

_ROWS_FOR_DIALECT = 20
_PATIENCE_LINES = 1000
_NO_COLUMNS = "not nine tab-separated columns with positions in the fourth and fifth"
_NO_BASES = "the start is 0 or after the end, or no contig is so long"


class Feature(NamedTuple):
    contig: str
    kind: str
    start: int
    """From zero; `end` is one past the last base."""
    end: int
    strand: str
    attributes: str
    line: int = 0

    def get(self, *keys: str) -> str:
        """The value of the first of these attributes that it has."""
        for key in keys:
            if (value := attribute(self.attributes, key)) is not None:
                return value
        return ""

    def attribute_names(self) -> list[str]:
        return list(dict.fromkeys(re.findall(r"(?:^|;) *(\w+)", re.sub(r'"[^"]*"', "", self.attributes))))

    def text(self) -> str:
        return f"{self.contig}\t.\t{self.kind}\t{self.start + 1}\t{self.end}\t.\t{self.strand}\t.\t{self.attributes}\n"


def attribute(text: str, key: str) -> str | None:
    """A word inside another attribute's value is no key."""
    pattern, at = _key_and_value(key), 0
    while found := pattern.search(text, at):
        before = text[: found.start()].rstrip()
        if before.count('"') % 2:
            # After a stray quote, only the end of a value can tell.
            is_key = before.endswith('";') and text.count('"') % 2 == 1
        else:
            is_key = not before or before[-1] in ';"' or ";" not in text
        if is_key:
            return found[1] or found[2] or ""
        at = found.start() + 1
    return None


@cache
def _key_and_value(key: str) -> re.Pattern[str]:
    name = re.escape(key)
    # Starting with the literal lets the search skip ahead; the look-behind then makes it a whole word.
    return re.compile(rf'{name}(?<![^\s;,]{name}) +(?:"([^"]*)"|([^;\s]+))')


@dataclass
class Skipped:
    """The lines that describe no bases. Whether that matters depends on their feature type."""

    count: int = 0
    first_of_kind: dict[str, str] = field(default_factory=dict)
    """The line and its fault."""

    def add(self, kind: str, number: int, fault: str) -> None:
        self.count += 1
        self.first_of_kind.setdefault(kind, f"line {number:,}: {fault}")

    @property
    def first(self) -> str:
        return next(iter(self.first_of_kind.values()))


def read_features(gtf: Path, kinds: Collection[str] | None, skipped: Skipped | None = None) -> Iterator[Feature]:
    """With attributes as GTF writes them. A GFF3 feature comes once for each of its parents."""
    hierarchy = None
    if holds_gff3(gtf):
        hierarchy = Hierarchy((fields[2], fields[8]) for _, fields in _columns(gtf, Skipped()))
    for number, fields, start, end in read_rows(gtf, kinds, skipped or Skipped()):
        for attributes in hierarchy.gtf_attributes(fields[8]) if hierarchy else [fields[8]]:
            yield Feature(fields[0], fields[2], start, end, fields[6], attributes, number)


def holds_gff3(gtf: Path) -> bool:
    return any(is_gff3(fields[8]) for _, fields in islice(_columns(gtf, Skipped()), _ROWS_FOR_DIALECT))


def read_rows(gtf: Path, kinds: Collection[str] | None, skipped: Skipped) -> Iterator[tuple[int, list[str], int, int]]:
    """The number, columns, start and end of each line of these feature types, or of any."""
    for number, fields in _columns(gtf, skipped):
        if kinds is None or fields[2] in kinds:
            if not (_is_position(fields[3]) and _is_position(fields[4])):
                skipped.add(fields[2], number, _NO_COLUMNS)
            elif 0 <= (start := int(fields[3]) - 1) < (end := int(fields[4])) <= LONGEST_CONTIG:
                yield number, fields, start, end
            else:
                skipped.add(fields[2], number, _NO_BASES)


def _columns(gtf: Path, skipped: Skipped) -> Iterator[tuple[int, list[str]]]:
    lines = (line for block in line_blocks(gtf) for line in block.decode(errors="replace").split("\n")[:-1])
    whole = short = 0
    for number, line in enumerate(map(str.strip, lines), 1):
        if line == "##FASTA" or short > whole + _PATIENCE_LINES:
            break
        if not line or line.startswith(("#", "track ", "browser ")):
            continue
        if len(fields := line.split("\t")) >= 9:
            whole += 1
            yield number, fields
        else:
            short += 1
            words = fields if len(fields) > 2 else line.split()
            skipped.add(words[2] if len(words) > 2 else "", number, _NO_COLUMNS)
    if short > whole:
        raise MpirnaError(f"{gtf}, {skipped.first}. Is this a GTF or GFF3 file?")


def _is_position(text: str) -> bool:
    return text.isdecimal() and len(text) < 20
