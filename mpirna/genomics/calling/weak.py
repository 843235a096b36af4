"""`--min-depth` and `--min-gq`."""

import re
from collections import Counter
from dataclasses import dataclass

from mpirna.genomics.calling.record import Call, Genotype


@dataclass(frozen=True)
class Minimums:
    depth: int
    quality: int

    def header_lines(self) -> list[str]:
        filters = {"LowDepth": ("DP", self.depth), "LowGQ": ("GQ", self.quality)}
        return [
            f'##FILTER=<ID={name},Description="No sure genotype has ALT, and one has {field} < {least}">'
            for name, (field, least) in filters.items()
            if least
        ]

    def applied(self, record: bytes, blanks: bool) -> bytes:
        """A call is filtered if all genotypes with ALT are weak. If it `blanks`, weak genotypes become uncalled."""
        call = Call(record)
        genotypes = call.genotypes()
        faults = list(map(self._faults, genotypes))
        if all(of_carriers := [own for own, genotype in zip(faults, genotypes, strict=True) if genotype.has_alt]):
            call.add_filters(*(name for own in of_carriers for name in own))
        if blanks and any(faults):
            for place in (place for place, own in enumerate(faults, 9) if own):
                alleles, colon, rest = call.fields[place].partition(":")
                call.fields[place] = re.sub(r"\d+", ".", alleles).replace("|", "/") + colon + rest
            kept = Counter(
                n for own, genotype in zip(faults, genotypes, strict=True) if not own for n in genotype.alleles
            )
            _count_anew(call, kept)
        return call.record()

    def _faults(self, genotype: Genotype) -> list[str]:
        checks = {"LowDepth": genotype.depth < self.depth, "LowGQ": genotype.quality < self.quality}
        return [name for name, fails in checks.items() if fails and genotype.alleles]


def _count_anew(call: Call, alleles: Counter[int]) -> None:
    counts, total = [alleles[n] for n in range(1, len(call.alts) + 1)], alleles.total()
    shares = (f"{count / total:.3g}" if total else "." for count in counts)
    new = {"AC": ",".join(map(str, counts)), "AF": ",".join(shares), "AN": str(total)}
    call.fields[7] = re.sub(r"(?<![^;])(A[CFN])=[^;]*", lambda found: f"{found[1]}={new[found[1]]}", call.fields[7])
