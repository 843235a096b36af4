"""STAR's Log.final.out: reading one process's counts, and writing the whole sample's."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

_INPUT = "Number of input reads"
_UNIQUE = "Uniquely mapped reads number"
Row = tuple[str, object] | str
"""A name and its value, or a heading."""


class UniqueBases(NamedTuple):
    """Sums over uniquely mapped reads. STAR prints only rounded ratios of them, which cannot be merged."""

    aligned: int
    mismatched: int
    deletions: int
    deleted: int
    insertions: int
    inserted: int


@dataclass(frozen=True)
class StarCounts:
    counts: Counter[str] = field(default_factory=Counter)

    @classmethod
    def parse(cls, log: str) -> Self:
        rows = (line.strip().partition(" |\t") for line in log.splitlines())
        return cls(Counter({name: int(value) for name, _, value in rows if "umber" in name}))

    def __add__(self, other: Self) -> "StarCounts":
        return StarCounts(self.counts + other.counts)

    @property
    def input_reads(self) -> int:
        return self.counts[_INPUT]

    @property
    def mapped_reads(self) -> int:
        return self.counts[_UNIQUE] + self.counts["Number of reads mapped to multiple loci"]

    def log_text(self, input_bases: int, unique: UniqueBases, started: float, mapping: float) -> str:
        """The sample's log. `started` and `mapping` are when the job and the second pass began."""
        now, reads = time.time(), self.input_reads

        def ratio(part: float, whole: float) -> str:
            return f"{part / whole if whole else 0:.2f}"

        def clock(seconds: float) -> str:
            return time.strftime("%b %d %H:%M:%S", time.localtime(seconds))

        def count_and_share(what: str) -> list[Row]:
            return _count_and_share(what, self.counts[f"Number of {what}"], reads)

        splices = ("Total", "Annotated (sjdb)", "GT/AG", "GC/AG", "AT/AC", "Non-canonical")
        rows: list[Row] = [
            ("Started job on", clock(started)),
            ("Started mapping on", clock(mapping)),
            ("Finished on", clock(now)),
            ("Mapping speed, Million of reads per hour", ratio(reads / 1e6 * 3600, now - mapping)),
            "",
            (_INPUT, reads),
            ("Average input read length", input_bases // max(reads, 1)),
            "UNIQUE READS:",
            (_UNIQUE, self.counts[_UNIQUE]),
            ("Uniquely mapped reads %", _percent(self.counts[_UNIQUE], reads)),
            ("Average mapped length", ratio(unique.aligned, self.counts[_UNIQUE])),
            *((name, self.counts[name]) for name in (f"Number of splices: {kind}" for kind in splices)),
            ("Mismatch rate per base, %", _percent(unique.mismatched, unique.aligned)),
            ("Deletion rate per base", _percent(unique.deleted, unique.aligned)),
            ("Deletion average length", ratio(unique.deleted, unique.deletions)),
            ("Insertion rate per base", _percent(unique.inserted, unique.aligned)),
            ("Insertion average length", ratio(unique.inserted, unique.insertions)),
            "MULTI-MAPPING READS:",
            *count_and_share("reads mapped to multiple loci"),
            *count_and_share("reads mapped to too many loci"),
            "UNMAPPED READS:",
            *count_and_share("reads unmapped: too many mismatches"),
            *count_and_share("reads unmapped: too short"),
            *count_and_share("reads unmapped: other"),
            "CHIMERIC READS:",
            *count_and_share("chimeric reads"),
        ]
        return _text_of(rows)


def mapping_log_text(reads: int, unique: int, others: Mapping[str, int]) -> str:
    """Only the rows that count reads. `others` are named as in those rows."""
    rows: list[Row] = [(_INPUT, reads), (_UNIQUE, unique), ("Uniquely mapped reads %", _percent(unique, reads))]
    return _text_of(rows + [row for what, count in others.items() for row in _count_and_share(what, count, reads)])


def _count_and_share(what: str, count: int, reads: int) -> list[Row]:
    return [(f"Number of {what}", count), (f"% of {what}", _percent(count, reads))]


def _percent(part: int, whole: int) -> str:
    return f"{part / whole * 100 if whole else 0:.2f}%"


def _text_of(rows: list[Row]) -> str:
    lines = (row and f"{row:>49}" if isinstance(row, str) else f"{row[0]:>47} |\t{row[1]}" for row in rows)
    return "".join(f"{line}\n" for line in lines)
