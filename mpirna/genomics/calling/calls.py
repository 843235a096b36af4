"""The numbers that describe a set of calls."""

import re
from bisect import bisect_right
from collections.abc import Mapping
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
    """All but `count` are of the calls that pass. SNPs and indels count by alternative allele."""

    count: int = 0
    passing: int = 0
    pair_hmm: list[str] = field(default_factory=list)
    indels: int = 0
    substitutions: dict[str, int] = field(default_factory=lambda: dict.fromkeys(SUBSTITUTIONS, 0))
    qualities: list[int] = field(default_factory=lambda: [0] * len(QUALITY_EDGES))
    depths: list[int] = field(default_factory=lambda: [0] * len(DEPTH_EDGES))

    def add(self, record: bytes) -> None:
        _, _, _, old, alternatives, quality, filters, info, *_ = record.decode().split("\t", 8)
        self.count += 1
        if filters != "PASS":
            return
        self.passing += 1
        for new in filter(str.isalpha, alternatives.split(",")):
            # Beside a deletion in one record, a SNP's alleles have the deletion's length.
            if len(new) == len(old) and new[1:] == old[1:] and (kind := f"{old[0]}>{new[0]}") in self.substitutions:
                self.substitutions[kind] += 1
            self.indels += len(new) != len(old)
        if quality != ".":
            self.qualities[bisect_right(QUALITY_EDGES, float(quality)) - 1] += 1
        if depth := _DEPTH.search(info):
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
        )

    @property
    def snps(self) -> int:
        return sum(self.substitutions.values())

    @property
    def ti_tv(self) -> float | None:
        transitions = sum(self.substitutions[kind] for kind in _TRANSITIONS)
        return transitions / (self.snps - transitions) if self.snps > transitions else None

    def facts(self) -> dict[str, object]:
        """By the names that qc.csv and a checkpoint know them by."""
        own = {"calls": self.count, "passing_calls": self.passing, "snps": self.snps, "ti_tv": self.ti_tv}
        return own | {name: value for name, value in vars(self).items() if name not in ("count", "passing")}

    @classmethod
    def from_facts(cls, facts: Mapping[str, Any]) -> Self:
        others = {own.name: facts[own.name] for own in fields(cls) if own.name in facts}
        return cls(facts.get("calls", 0), facts.get("passing_calls", 0), **others)
