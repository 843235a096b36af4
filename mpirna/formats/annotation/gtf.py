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
"""One line. Positions count from one, as in the file, and are -1 where it has none.

A short line, which has fewer than nine columns, has the kind -1.
"""
_ROWS_FOR_DIALECT = 20
"""The number of lines at a file's start that tell GFF3 from GTF."""
_MAX_EXCESS_SHORT_LINES = 1000
"""Reading stops early once short lines outnumber whole ones by more than this."""
_NO_COLUMNS = "not nine tab-separated columns with positions in the fourth and fifth"
_NO_BASES = "the start is 0 or after the end, or no contig is so long"


class Feature(NamedTuple):
    """One line of an annotation. `kind` is its feature type, and `line` its number in the file."""

    contig: str
    kind: str
    start: int
    """The first base, counted from zero. `end` is one past the last base."""
    end: int
    strand: str
    attributes: str
    line: int = 0

    def get(self, *keys: str) -> str:
        """Return the value of the first of these attributes that the feature has, or ""."""
        for key in keys:
            value = attribute(self.attributes, key)
            if value is not None:
                return value
        return ""

    def attribute_names(self) -> list[str]:
        """Return the distinct names of its attributes, in the order of the line."""
        without_quoted_values = re.sub(r'"[^"]*"', "", self.attributes)
        names = re.findall(r"(?:^|;) *(\w+)", without_quoted_values)
        return list(dict.fromkeys(names))

    def text(self) -> str:
        """Return the feature as a line of a GTF file."""
        return f"{self.contig}\t.\t{self.kind}\t{self.start + 1}\t{self.end}\t.\t{self.strand}\t.\t{self.attributes}\n"


def attribute(text: str, key: str) -> str | None:
    """Return the value of `key` in a line's GTF attributes, or None. A word inside another's value is no key."""
    pattern = _key_and_value(key)
    at = 0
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
    """Return the pattern of this key and its value. Group 1 is a value in quotes, and group 2 one without."""
    name = re.escape(key)
    # Starting with the literal lets the search skip ahead; the look-behind then makes it a whole word.
    return re.compile(rf'{name}(?<![^\s;,]{name}) +(?:"([^"]*)"|([^;\s]+))')


@dataclass
class Skipped:
    """The lines that describe no bases. Whether that matters depends on their feature type."""

    count: int = 0
    first_of_kind: dict[str, str] = field(default_factory=dict)
    """For each feature type, the number and the fault of its first such line, in words for a message."""

    def add(self, kind: str, number: int, fault: str) -> None:
        self.count += 1
        self.first_of_kind.setdefault(kind, f"line {number:,}: {fault}")

    @property
    def first(self) -> str:
        """The number and the fault of the first line that was skipped."""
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
        """Tell for each line whether it has one of these feature types."""
        return np.isin(self.rows["kind"], [self.words.code(kind.encode()) for kind in kinds])

    def are_cds_of(self, genes: Collection[str]) -> Mask:
        """Tell for each line whether it is a CDS of one of these genes."""
        if not genes:
            return np.zeros(len(self.rows), np.bool_)
        codes, code_indices = np.unique(self.values("gene_id"), return_inverse=True)
        is_chosen_gene = np.array([self.words.texts[code] in genes for code in codes.tolist()], np.bool_)
        chosen: Mask = self.are_of(["CDS"]) & is_chosen_gene[code_indices]
        return chosen

    def values(self, key: str) -> Ints:
        """Return the code of this GTF attribute's value on each line. A line without it has that of the empty word."""
        return _lines.values(self.block, self.rows["text_start"], self.rows["text_end"], key, self.words, attribute)

    def features(self) -> Iterator[Feature]:
        texts = self.words.texts
        for number, contig, kind, strand, start, end, _, text_start, text_end in self.rows.tolist():
            attributes = self.block[text_start:text_end].decode()
            yield Feature(texts[contig], texts[kind], start - 1, end, texts[strand], attributes, number)


def read_features(gtf: Path, kinds: Collection[str] | None) -> Iterator[Feature]:
    """Yield the features of these types, or of any if `kinds` is None, with attributes as GTF writes them."""
    return (feature for lines in read_as_gtf(gtf, kinds, Skipped()) for feature in lines.features())


def read_as_gtf(gtf: Path, kinds: Collection[str] | None, skipped: Skipped) -> Iterator[Lines]:
    """Yield batches of lines with attributes as GTF writes them. A GFF3 feature comes once for each of its parents."""
    if not holds_gff3(gtf):
        yield from read_lines(gtf, kinds, skipped)
        return
    parents = (lines.take(~lines.are_of(NEVER_PARENTS)) for lines in _with_all_columns(gtf))
    hierarchy = Hierarchy((feature.kind, feature.attributes) for lines in parents for feature in lines.features())
    for lines in read_lines(gtf, kinds, skipped):
        texts_by_line = [hierarchy.gtf_attributes(feature.kind, feature.attributes) for feature in lines.features()]
        texts = [text.encode() for line_texts in texts_by_line for text in line_texts]
        rows = np.repeat(lines.rows, list(map(len, texts_by_line)))
        text_edges = np.cumsum([0, *map(len, texts)])
        rows["text_start"] = text_edges[:-1]
        rows["text_end"] = text_edges[1:]
        yield Lines(b"".join(texts), rows, lines.words)


def holds_gff3(gtf: Path) -> bool:
    """Tell whether any of the file's first lines has attributes as GFF3 writes them."""
    features = (feature for lines in _with_all_columns(gtf) for feature in lines.features())
    return any(is_gff3(feature.attributes) for feature in islice(features, _ROWS_FOR_DIALECT))


def read_lines(gtf: Path, kinds: Collection[str] | None, skipped: Skipped) -> Iterator[Lines]:
    """Yield batches of the lines of these feature types, or of any if `kinds` is None. No batch is empty.

    Lines that describe no bases are left out, and are counted in `skipped`.
    """
    for lines in _scanned(gtf):
        start = lines.rows["start"]
        end = lines.rows["end"]
        # A short line is always wanted, since it could be of any type.
        is_short = lines.rows["kind"] < 0
        is_wanted = np.ones(len(start), np.bool_) if kinds is None else (lines.are_of(kinds) | is_short)
        has_bases = (start > 0) & (start <= end) & (end <= LONGEST_CONTIG)
        for row in lines.rows[is_wanted & ~has_bases]:
            fault = _NO_BASES if min(row["start"], row["end"]) >= 0 else _NO_COLUMNS
            skipped.add(_kind_of(row, lines), int(row["number"]), fault)
        is_kept = is_wanted & has_bases
        if is_kept.any():
            yield lines.take(is_kept)


def _kind_of(row: np.void, lines: Lines) -> str:
    """Return a line's feature type. For a short line that is its third column, or else its third word, or ""."""
    if row["kind"] >= 0:
        return lines.words.texts[int(row["kind"])]
    line = lines.block[row["text_start"] : row["text_end"]].decode()
    columns = line.split("\t")
    if len(columns) <= 2:
        columns = line.split()
    return columns[2] if len(columns) > 2 else ""


def _with_all_columns(gtf: Path) -> Iterator[Lines]:
    """Yield batches of the lines that have all nine columns."""
    return (lines.take(lines.rows["kind"] >= 0) for lines in _scanned(gtf))


def _scanned(gtf: Path) -> Iterator[Lines]:
    """Yield batches of all lines but comments. Refuse a file in which most lines have fewer than nine columns."""
    words = Words()
    line_number = 0
    whole_count = 0
    short_count = 0
    first_short_line = 0
    for block in line_blocks(gtf):
        if not block.isascii():
            text_lines = block.decode(errors="replace").split("\n")
            block = "\n".join(map(str.strip, text_lines)).encode()
        table, line_number, sequences_follow = _lines.scan(block, line_number, words)
        rows = table.view(_LINE)[:, 0]
        short_lines = rows["number"][rows["kind"] < 0].tolist()
        whole_count += len(rows) - len(short_lines)
        short_count += len(short_lines)
        first_short_line = first_short_line or min(short_lines, default=0)
        if short_count > whole_count + _MAX_EXCESS_SHORT_LINES:
            break
        yield Lines(block, rows, words)
        if sequences_follow:
            break
    if short_count > whole_count:
        raise MpirnaError(f"{gtf}, line {first_short_line:,}: {_NO_COLUMNS}. Is this a GTF or GFF3 file?")
