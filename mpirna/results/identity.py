"""identity.csv, and what it says of each sample."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Floats
from mpirna.formats.tables import as_text
from mpirna.genomics.alleles.contamination import Estimate
from mpirna.genomics.alleles.identity import DIFFERENT, SAME, UNDECIDED, Evidence
from mpirna.genomics.alleles.labels import Suspects, judge_label, misfits
from mpirna.report.progress import some_names

_COLUMNS = ("sample_1", "sample_2", "sites", "differing_sites", "lod", "verdict", "expected")
_MAX_PAIRS_SHOWN = 6


@dataclass(frozen=True)
class Identities:
    """What `--identity` has found. Each sequence has an entry for every sample that has reads."""

    numbers: Sequence[int]
    names: Sequence[str]
    individuals: Sequence[str]
    evidence: Evidence
    contamination: Sequence[Estimate]
    against_genotypes: Sequence[Evidence | None]

    @cached_property
    def verdicts(self) -> NDArray[np.str_]:
        """A square table with the verdict on every two samples."""
        return self.evidence.verdicts

    def write(self, path: Path) -> None:
        """Write a row for every two samples. They can be millions, so each sample's rows are made at once."""
        names = list(map(as_text, self.names))
        individuals = np.array(self.individuals)
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(_COLUMNS)
            for index, name in enumerate(names):
                later = slice(index + 1, None)
                sites, differing, lods = (table[index, later] for table in self.evidence)
                expected = np.where(individuals[later] == individuals[index], SAME, DIFFERENT)
                expected[(individuals[later] == "") | (individuals[index] == "")] = ""
                columns = sites.round().astype(int), differing.round().astype(int), _rounded(lods)
                texts = self.verdicts[index, later], expected
                writer.writerows(zip(repeat(name), names[later], *(column.tolist() for column in (*columns, *texts))))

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
            facts[number] = {
                "contamination": self.contamination[index].share,
                "contamination_unknown_because": self.contamination[index].why_unknown,
                "identity_doubt": " and ".join(doubts),
            }
            if doubts:
                facts[number]["identity_evidence"] = self._evidence_against(index, suspects)
            fit = self.against_genotypes[index]
            if fit:
                facts[number] |= {
                    "genotypes_verdict": str(fit.verdicts),
                    "genotypes_lod": float(_rounded(fit.lod)),
                    "genotypes_sites": int(fit.sites),
                    "genotypes_differing_sites": int(fit.differing),
                }
        return facts

    def _evidence_against(self, index: int, suspects: Suspects) -> dict[str, object]:
        """Return the pairs that contradict a sample's label, the clearest first, and what to make of them."""
        wrongly_different, wrongly_same = suspects[index]
        others = sorted([*wrongly_different, *wrongly_same], key=lambda other: -abs(self.evidence.lod[index, other]))
        pairs = [
            {
                "sample": self.names[other],
                "individual": self.individuals[other],
                "verdict": str(self.verdicts[index, other]),
                "lod": float(_rounded(self.evidence.lod[index, other])),
                "sites": round(self.evidence.sites[index, other]),
                "differing_sites": round(self.evidence.differing[index, other]),
            }
            for other in others[:_MAX_PAIRS_SHOWN]
        ]
        matched = {self.individuals[other] for other in wrongly_same}
        return {
            "individual": self.individuals[index],
            "label": judge_label(index, suspects, self._verdicts_of_dna),
            "matched_individual": matched.pop() if len(matched) == 1 else "",
            "pairs": pairs,
        }

    @cached_property
    def _verdicts_of_dna(self) -> list[str]:
        return [str(fit.verdicts) if fit else UNDECIDED for fit in self.against_genotypes]

    def _names_at(self, indices: Sequence[int]) -> str:
        return some_names([self.names[index] for index in indices])


def _rounded(lods: Floats) -> Floats:
    """Return the LODs cut to one decimal, so that none seems to reach a verdict's threshold that it does not reach."""
    # Adding zero turns -0.0 into 0.0.
    return np.trunc(10 * lods) / 10 + 0.0
