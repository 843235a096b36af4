"""What the report says of samples that may have been swapped: the evidence, the verdict and what to do."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mpirna.formats.state.run_record import RunRecord
from mpirna.genomics.alleles.identity import DIFFERENT, SAME
from mpirna.genomics.alleles.labels import RIGHT, UNCLEAR, WRONG
from mpirna.report.samples import Samples

_RERUN = "Then run the same command again, which redoes only what depends on the label."


class Comparison(NamedTuple):
    """One finding that contradicts the sheet."""

    other: str
    expected: str
    found: str
    lod: float
    sites: int
    differing_sites: int


class Swap(NamedTuple):
    """A sample whose label is in doubt."""

    sample: int
    """Its place in qc.csv."""
    name: str
    label: str
    """Whether the label is likely WRONG or RIGHT, or whether that is UNCLEAR."""
    verdict: str
    advice: str
    comparisons: list[Comparison]


def swaps_in(run: RunRecord, samples: Samples) -> list[Swap]:
    """Return the samples in doubt, with those first whose labels are likely wrong."""
    swaps = list(_swaps(run, samples))
    return sorted(swaps, key=lambda swap: (WRONG, UNCLEAR, RIGHT).index(swap.label))


def _swaps(run: RunRecord, samples: Samples) -> Iterator[Swap]:
    verdicts_of_dna = samples.texts("genotypes_verdict")
    lods, sites, differing = (samples.column(f"genotypes_{name}") for name in ("lod", "sites", "differing_sites"))
    for index, name in enumerate(samples.names):
        evidence = run["samples"].get(name, {}).get("identity_evidence", {})
        comparisons = list(map(_of_pair, evidence.get("pairs", [])))
        label = evidence.get("label", WRONG)
        # qc.csv of an earlier release has that verdict without its evidence.
        if verdicts_of_dna[index] == DIFFERENT and sites[index] > 0:
            figures = float(lods[index]), int(sites[index]), int(differing[index])
            comparisons.insert(0, Comparison("Its genotypes from DNA", SAME, DIFFERENT, *figures))
        if comparisons:
            has_dna = bool(run["options"].get("genotypes"))
            yield Swap(index, name, label, *_verdict_and_advice(label, evidence, has_dna), comparisons)


def _of_pair(pair: Mapping[str, Any]) -> Comparison:
    other = f"{pair['sample']}, labelled {pair['individual']}"
    expected = DIFFERENT if pair["verdict"] == SAME else SAME
    return Comparison(other, expected, pair["verdict"], pair["lod"], pair["sites"], pair["differing_sites"])


def _verdict_and_advice(label: str, evidence: Mapping[str, Any], has_dna: bool) -> tuple[str, str]:
    its_label = f"Its label {evidence['individual']}" if evidence else "Its label"
    if label == RIGHT:
        return f"{its_label} is likely right.", (
            "Look at the samples below. If their labels are likely right too, two names may stand for one individual, "
            "or for identical twins."
        )
    if label == UNCLEAR:
        deciding = "further samples of these individuals" if has_dna else "--genotypes from DNA, or further samples"
        return (
            f"{its_label} or that of a sample below is wrong, and the reads cannot tell which.",
            f"Check the records of all these samples, or add {deciding}. Until then, trust none of their labels.",
        )
    matched = evidence.get("matched_individual")
    if matched:
        return (
            f"{its_label} is likely wrong: it looks like a sample of {matched}.",
            f"Check its records. If they agree, change its individual to {matched} in the sheet, and check its other "
            f"columns too. {_RERUN}",
        )
    return (
        f"{its_label} is likely wrong.",
        f"Check its records, and correct its individual in the sheet or remove its row. {_RERUN}",
    )
