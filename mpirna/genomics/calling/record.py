"""One call, for the steps that look at its genotypes or add a filter."""

import re
from typing import NamedTuple


class Genotype(NamedTuple):
    alleles: list[int]
    """Empty unless all are called."""
    depth: int
    quality: int
    depths: list[int]
    """Of each allele."""

    @property
    def has_alt(self) -> bool:
        return any(self.alleles)

    @property
    def is_heterozygous(self) -> bool:
        return len(set(self.alleles)) > 1


class Call:
    def __init__(self, record: bytes) -> None:
        self.fields = record.decode().rstrip("\n").split("\t")
        self.ref, self.alts = self.fields[3], self.fields[4].split(",")

    @property
    def passes(self) -> bool:
        return self.fields[6] == "PASS"

    @property
    def is_snp(self) -> bool:
        """Of two alleles."""
        return len(self.ref) == 1 and self.fields[4] in ("A", "C", "G", "T")

    @property
    def info(self) -> dict[str, str]:
        return dict(entry.partition("=")[::2] for entry in self.fields[7].split(";"))

    def genotypes(self) -> list[Genotype]:
        keys, genotypes = self.fields[8].split(":"), []
        for text in self.fields[9:]:
            own = {key: value for key, value in zip(keys, text.split(":"), strict=False) if "." not in value}
            alleles, depths = ([int(n) for n in re.split("[/|,]", own.get(key, "")) if n] for key in ("GT", "AD"))
            genotypes.append(Genotype(alleles, int(own.get("DP", sum(depths))), int(own.get("GQ", 0)), depths))
        return genotypes

    def add_filters(self, *names: str) -> None:
        if names:
            self.fields[6] = ";".join(sorted({*names, *self.fields[6].split(";")} - {"PASS", "."}))

    def record(self) -> bytes:
        return ("\t".join(self.fields) + "\n").encode()
