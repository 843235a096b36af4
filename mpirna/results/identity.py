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
    """Of the samples that have reads."""

    numbers: Sequence[int]
    names: Sequence[str]
    individuals: Sequence[str]
    evidence: Evidence
    contamination: Sequence[float | None]
    against_genotypes: Sequence[str]

    @cached_property
    def verdicts(self) -> list[list[str]]:
        rows = zip(self.evidence.sites.tolist(), self.evidence.lod.tolist(), strict=True)
        return [list(map(verdict_of, *row)) for row in rows]

    def write(self, path: Path) -> None:
        write_table(path, _COLUMNS, self._rows())

    def facts(self) -> dict[int, dict[str, object]]:
        suspects, facts = misfits(self.individuals, self.verdicts), dict[int, dict[str, object]]()
        for place, number in enumerate(self.numbers):
            strangers, doubles = ([self.names[n] for n in own] for own in suspects.get(place, ([], [])))
            doubts = [f"is not the same individual as {some_names(strangers)}"] if strangers else []
            doubts += [f"is the same individual as {some_names(doubles)}"] if doubles else []
            facts[number] = {"contamination": self.contamination[place], "identity_doubt": " and ".join(doubts)}
            if any(self.against_genotypes):
                facts[number]["genotypes_verdict"] = self.against_genotypes[place]
        return facts

    def _rows(self) -> Iterator[tuple[object, ...]]:
        for one, other in combinations(range(len(self.names)), 2):
            sites, differing, lod = (float(own[one, other]) for own in self.evidence)
            labels = {self.individuals[one], self.individuals[other]}
            expected = "" if "" in labels else SAME if len(labels) == 1 else DIFFERENT
            evidence = round(sites), round(differing), round(lod, 1)
            yield self.names[one], self.names[other], *evidence, self.verdicts[one][other], expected
