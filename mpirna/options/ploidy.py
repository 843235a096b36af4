"""The value of --ploidy."""

from argparse import ArgumentTypeError
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Ploidy:
    usual: int = 2
    others: tuple[tuple[str, int], ...] = ()
    """The contigs that have another, in the order of their names."""

    @classmethod
    def parse(cls, text: str) -> Self:
        parts = sorted(part.replace(" ", "").rpartition("=")[::2] for part in text.split(","))
        if len(dict(parts)) < len(parts) or not all(number.isdecimal() and int(number) for _, number in parts):
            raise ArgumentTypeError(f"{text!r} is not like 2 or 2,chrM=1, with each contig once and numbers from 1")
        usual = int(dict(parts).get("", cls.usual))
        return cls(usual, tuple((contig, int(number)) for contig, number in parts if contig))

    def recorded(self) -> int | str:
        """Return it as checkpoints and run.json store it."""
        if not self.others:
            return self.usual
        return ",".join([str(self.usual), *(f"{contig}={number}" for contig, number in self.others)])
