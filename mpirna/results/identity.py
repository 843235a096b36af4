"""identity.csv, and what it says of each sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

from mpirna.formats.tables import write_table
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, Evidence, misfits, verdict_of
from mpirna.report.progress import some_names

_COLUMNS = ("sample_1", "sample_2", "sites", "differing_sites", "lod", "verdict", "expected")


@dataclass(frozen=True)
class Identities:
    """What `--identity` has found. Each sequence has an entry for every sample that has reads."""

    numbers: Sequence[int]
    names: Sequence[str]
    individuals: Sequence[str]
    evidence: Evidence
    contamination: Sequence[float | None]
    against_genotypes: Sequence[str]

    @cached_property
    def verdicts(self) -> list[list[str]]:
        """A square table with the verdict on every two samples."""
        rows = zip(self.evidence.sites.tolist(), self.evidence.lod.tolist(), strict=True)
        return [list(map(verdict_of, site_counts, lods)) for site_counts, lods in rows]

    def write(self, path: Path) -> None:
        write_table(path, _COLUMNS, self._rows())

    def facts(self) -> dict[int, dict[str, object]]:
        """Return each sample's contamination, and any doubt that it is the individual that the sheet names."""
        suspects = misfits(self.individuals, self.verdicts)
        facts: dict[int, dict[str, object]] = {}
        for index, number in enumerate(self.numbers):
            wrongly_different, wrongly_same = suspects.get(index, ([], []))
            doubts = []
            if wrongly_different:
                doubts.append(f"is not the same individual as {self._names_at(wrongly_different)}")
            if wrongly_same:
                doubts.append(f"is the same individual as {self._names_at(wrongly_same)}")
            facts[number] = {"contamination": self.contamination[index], "identity_doubt": " and ".join(doubts)}
            if any(self.against_genotypes):
                facts[number]["genotypes_verdict"] = self.against_genotypes[index]
        return facts

    def _names_at(self, indices: Sequence[int]) -> str:
        return some_names([self.names[index] for index in indices])

    def _rows(self) -> Iterator[tuple[object, ...]]:
        """Yield a row of identity.csv for every two samples."""
        for one, other in combinations(range(len(self.names)), 2):
            sites, differing, lod = (float(table[one, other]) for table in self.evidence)
            individuals = {self.individuals[one], self.individuals[other]}
            if "" in individuals:
                expected = ""
            elif len(individuals) == 1:
                expected = SAME
            else:
                expected = DIFFERENT
            evidence = round(sites), round(differing), round(lod, 1)
            yield self.names[one], self.names[other], *evidence, self.verdicts[one][other], expected
