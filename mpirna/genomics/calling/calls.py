"""The numbers that describe a set of calls."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from itertools import permutations
from typing import Any, Self

QUALITY_EDGES = (0, 30, 50, 100, 200, 500, 1000, 2000, 5000)
DEPTH_EDGES = (0, 3, 5, 10, 20, 50, 100, 200, 500)
"""Where the histograms' bins start."""
SUBSTITUTIONS = tuple(f"{old}>{new}" for old, new in permutations("ACGT", 2))
_TRANSITIONS = ("A>G", "G>A", "C>T", "T>C")
_DEPTH = re.compile(r"(?:^|;)DP=(\d+)")


@dataclass
class Calls:
    """Statistics of a set of calls, which can be added up.

    All but `count` and `calls_by_filter` describe only the calls that pass. SNPs and indels are counted by
    alternative allele.
    """

    count: int = 0
    passing: int = 0
    pair_hmm: list[str] = field(default_factory=list)
    indels: int = 0
    substitutions: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SUBSTITUTIONS, 0))
    qualities: list[int] = field(default_factory=lambda: [0] * len(QUALITY_EDGES))
    depths: list[int] = field(default_factory=lambda: [0] * len(DEPTH_EDGES))
    calls_by_filter: dict[str, int] = field(default_factory=dict)
    """A call with several filters counts for each."""

    @classmethod
    def of(cls, records: Iterable[bytes]) -> Self:
        """Return the statistics of these VCF records."""
        calls = cls()
        for record in records:
            calls.add(record)
        return calls

    def add(self, record: bytes) -> None:
        """Count one VCF record."""
        _, _, _, ref, alts, quality, filters, info, *_ = record.decode().split("\t", 8)
        self.count += 1
        if filters != "PASS":
            for name in filters.split(";"):
                self.calls_by_filter[name] = self.calls_by_filter.get(name, 0) + 1
            return
        self.passing += 1
        for alt in filter(str.isalpha, alts.split(",")):
            if len(alt) != len(ref):
                self.indels += 1
            # Beside a deletion in one record, a SNP's alleles have the deletion's length.
            elif alt[1:] == ref[1:]:
                substitution = f"{ref[0]}>{alt[0]}"
                if substitution in self.substitutions:
                    self.substitutions[substitution] += 1
        if quality != ".":
            self.qualities[bisect_right(QUALITY_EDGES, float(quality)) - 1] += 1
        depth = _DEPTH.search(info)
        if depth:
            self.depths[bisect_right(DEPTH_EDGES, int(depth[1])) - 1] += 1

    def __add__(self, other: Self) -> "Calls":
        return Calls(
            self.count + other.count,
            self.passing + other.passing,
            sorted({*self.pair_hmm, *other.pair_hmm}),
            self.indels + other.indels,
            {kind: self.substitutions[kind] + other.substitutions[kind] for kind in SUBSTITUTIONS},
            [ours + theirs for ours, theirs in zip(self.qualities, other.qualities, strict=True)],
            [ours + theirs for ours, theirs in zip(self.depths, other.depths, strict=True)],
            dict(Counter(self.calls_by_filter) + Counter(other.calls_by_filter)),
        )

    @property
    def snps(self) -> int:
        return sum(self.substitutions.values())

    @property
    def ti_tv(self) -> float | None:
        """The ratio of transitions to transversions, or None if there is no transversion."""
        transitions = sum(self.substitutions[kind] for kind in _TRANSITIONS)
        transversions = self.snps - transitions
        return transitions / transversions if transversions > 0 else None

    def facts(self) -> dict[str, object]:
        """Return the statistics under the names that they have in qc.csv and in a checkpoint."""
        totals = {"calls": self.count, "passing_calls": self.passing, "snps": self.snps, "ti_tv": self.ti_tv}
        return totals | {name: value for name, value in vars(self).items() if name not in ("count", "passing")}

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        """Make the statistics again from what `facts` returned."""
        others = {member.name: facts[member.name] for member in fields(cls) if member.name in facts}
        return cls(facts.get("calls", 0), facts.get("passing_calls", 0), **others)
