"""The value of --ploidy."""

from argparse import ArgumentTypeError
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Ploidy:
    """The ploidy of most contigs, and the exceptions to it."""

    usual: int = 2
    others: tuple[tuple[str, int], ...] = ()
    """Each contig that is given a ploidy by name, with that ploidy, in the order of the names."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse a value such as 2 or 2,chrM=1."""
        # The usual ploidy has no contig, so it is listed under "".
        pairs: list[tuple[str, str]] = []
        for part in text.split(","):
            contig, _, number = part.replace(" ", "").rpartition("=")
            pairs.append((contig, number))
        pairs.sort()

        by_contig = dict(pairs)
        has_repeats = len(by_contig) < len(pairs)
        if has_repeats or not all(number.isdecimal() and int(number) > 0 for _, number in pairs):
            raise ArgumentTypeError(f"{text!r} is not like 2 or 2,chrM=1, with each contig once and numbers from 1")
        usual = int(by_contig.get("", cls.usual))
        others = tuple((contig, int(number)) for contig, number in pairs if contig)
        return cls(usual, others)

    def recorded(self) -> int | str:
        """Return the ploidy as checkpoints and run.json store it."""
        if not self.others:
            return self.usual
        return ",".join([str(self.usual), *(f"{contig}={number}" for contig, number in self.others)])
