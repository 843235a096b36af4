"""The lines of a GTF or GFF3 file."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import _lines
from mpirna.formats.annotation._lines import Words
from mpirna.formats.annotation.gff3 import NEVER_PARENTS, Hierarchy, is_gff3
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import LONGEST_CONTIG

_COLUMNS = ("number", "contig", "kind", "strand", "start", "end", "phase", "text_start", "text_end")
_LINE = np.dtype([(name, np.int64) for name in _COLUMNS])
"""Positions count from one, as in the file, and are -1 where it has none."""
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


@dataclass(frozen=True)
class Lines:
    """Some of a file's lines. Contigs, kinds, strands and values are codes, which index `words.texts`."""

    block: bytes
    rows: Rows
    words: Words

    def take(self, which: Mask) -> "Lines":
        return Lines(self.block, self.rows.compress(which), self.words)

    def are_of(self, kinds: Collection[str]) -> Mask:
        return np.isin(self.rows["kind"], [self.words.code(kind.encode()) for kind in kinds])

    def are_cds_of(self, genes: Collection[str]) -> Mask:
        if not genes:
            return np.zeros(len(self.rows), np.bool_)
        codes, places = np.unique(self.values("gene_id"), return_inverse=True)
        is_chosen = np.array([self.words.texts[code] in genes for code in codes.tolist()], np.bool_)
        chosen: Mask = self.are_of(["CDS"]) & is_chosen[places]
        return chosen

    def values(self, key: str) -> Ints:
        """Of GTF's attributes. A line without this one has the code of the empty word."""
        return _lines.values(self.block, self.rows["text_start"], self.rows["text_end"], key, self.words, attribute)

    def features(self) -> Iterator[Feature]:
        texts, block = self.words.texts, self.block
        for number, contig, kind, strand, start, end, _, first, last in self.rows.tolist():
            yield Feature(texts[contig], texts[kind], start - 1, end, texts[strand], block[first:last].decode(), number)


def read_features(gtf: Path, kinds: Collection[str] | None) -> Iterator[Feature]:
    return (feature for lines in read_as_gtf(gtf, kinds, Skipped()) for feature in lines.features())


def read_as_gtf(gtf: Path, kinds: Collection[str] | None, skipped: Skipped) -> Iterator[Lines]:
    """With attributes as GTF writes them. A GFF3 feature comes once for each of its parents."""
    if not holds_gff3(gtf):
        yield from read_lines(gtf, kinds, skipped)
        return
    parents = (lines.take(~lines.are_of(NEVER_PARENTS)) for lines in _with_all_columns(gtf))
    hierarchy = Hierarchy((feature.kind, feature.attributes) for lines in parents for feature in lines.features())
    for lines in read_lines(gtf, kinds, skipped):
        by_line = [hierarchy.gtf_attributes(feature.kind, feature.attributes) for feature in lines.features()]
        texts = [text.encode() for own in by_line for text in own]
        rows, edges = np.repeat(lines.rows, list(map(len, by_line))), np.cumsum([0, *map(len, texts)])
        rows["text_start"], rows["text_end"] = edges[:-1], edges[1:]
        yield Lines(b"".join(texts), rows, lines.words)


def holds_gff3(gtf: Path) -> bool:
    features = (feature for lines in _with_all_columns(gtf) for feature in lines.features())
    return any(is_gff3(feature.attributes) for feature in islice(features, _ROWS_FOR_DIALECT))


def read_lines(gtf: Path, kinds: Collection[str] | None, skipped: Skipped) -> Iterator[Lines]:
    """Those of these feature types, or of any, that describe bases. No batch is empty."""
    for lines in _scanned(gtf):
        start, end = lines.rows["start"], lines.rows["end"]
        is_wanted = (
            lines.are_of(kinds) | (lines.rows["kind"] < 0) if kinds is not None else np.ones(len(start), np.bool_)
        )
        has_bases = (start > 0) & (start <= end) & (end <= LONGEST_CONTIG)
        for row in lines.rows[is_wanted & ~has_bases]:
            fault = _NO_BASES if min(row["start"], row["end"]) >= 0 else _NO_COLUMNS
            skipped.add(_kind_of(row, lines), int(row["number"]), fault)
        if (kept := is_wanted & has_bases).any():
            yield lines.take(kept)


def _kind_of(row: np.void, lines: Lines) -> str:
    if row["kind"] >= 0:
        return lines.words.texts[int(row["kind"])]
    line = lines.block[row["text_start"] : row["text_end"]].decode()
    words = fields if len(fields := line.split("\t")) > 2 else line.split()
    return words[2] if len(words) > 2 else ""


def _with_all_columns(gtf: Path) -> Iterator[Lines]:
    return (lines.take(lines.rows["kind"] >= 0) for lines in _scanned(gtf))


def _scanned(gtf: Path) -> Iterator[Lines]:
    words, number, whole, short, first_short = Words(), 0, 0, 0, 0
    for block in line_blocks(gtf):
        if not block.isascii():
            block = "\n".join(map(str.strip, block.decode(errors="replace").split("\n"))).encode()
        table, number, has_ended = _lines.scan(block, number, words)
        rows = table.view(_LINE)[:, 0]
        short_lines = rows["number"][rows["kind"] < 0].tolist()
        whole, short = whole + len(rows) - len(short_lines), short + len(short_lines)
        first_short = first_short or min(short_lines, default=0)
        if short > whole + _PATIENCE_LINES:
            break
        yield Lines(block, rows, words)
        if has_ended:
            break
    if short > whole:
        raise MpirnaError(f"{gtf}, line {first_short:,}: {_NO_COLUMNS}. Is this a GTF or GFF3 file?")
