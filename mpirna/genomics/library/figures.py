"""From a sample's sums to its columns of qc.csv and its curves, in the form that a checkpoint keeps."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.genomics.library.sums import ADAPTORS, INSERT_EDGES
from mpirna.genomics.strandedness import FORWARD_READS, StrandEvidence
from mpirna.genomics.sums import total_in

INSERT_STEP, GC_STEP = 10, 5
MIN_COVERING = 2000
"""Reads times the points that they cover, for a 3' bias."""
_CURVE = "curve "


def library_figures(sums: Mapping[str, Ints]) -> dict[str, object]:
    figures: dict[str, object] = {name: int(own[0]) for name, own in sorted(sums.items()) if name.startswith("trim_")}
    curves: dict[str, Floats] = {}
    if "trimmed" in sums:
        figures["trim_adaptors"] = " ".join(ADAPTORS[n] for n in np.flatnonzero(sums["trimmed"]).tolist())
    if mates := [mate for mate in (1, 2) if f"cycles {mate}" in sums]:
        _describe_reads(sums, mates, figures, curves)
    _describe_alignments(sums, figures, curves)
    return figures | {
        _CURVE + name: base64.b64encode(own.astype("<f4").tobytes()).decode() for name, own in curves.items()
    }


def curves_in(facts: Mapping[str, Any]) -> dict[str, Floats]:
    stored = {name.removeprefix(_CURVE): own for name, own in facts.items() if name.startswith(_CURVE)}
    return {name: np.frombuffer(base64.b64decode(text), "<f4") for name, text in stored.items()}


def _describe_reads(
    sums: Mapping[str, Ints], mates: list[int], figures: dict[str, object], curves: dict[str, Floats]
) -> None:
    def total(name: str) -> Ints:
        return np.asarray(sum(sums[f"{name} {mate}"] for mate in mates))

    letters = np.sum([sums[f"cycles {mate}"][:, :5].sum(axis=0) for mate in mates], axis=0)
    reads, starts = total("gc").sum(), np.zeros(max(len(sums[f"cycles {mate}"]) for mate in mates))
    for mate in mates:
        *counts, qualities = sums[f"cycles {mate}"].T
        curves[f"quality_{mate}"] = qualities / (bases := np.sum(counts, axis=0))
        curves |= {f"{letter}_{mate}": own / bases for letter, own in zip("ACGTN", counts, strict=True)}
        starts[: len(bases)] += sums[f"adaptor_starts {mate}"]
    figures["q30_share"], figures["gc_share"] = (
        own.sum() / letters.sum() for own in (total("good_bases"), letters[1:3])
    )
    figures["adaptor_share"] = starts.sum() / reads
    curves["gc"] = np.bincount((np.arange(101) + GC_STEP // 2) // GC_STEP, total("gc")) / reads
    curves["adaptors"] = np.cumsum(starts) / reads


def _describe_alignments(sums: Mapping[str, Ints], figures: dict[str, object], curves: dict[str, Floats]) -> None:
    inserts, bases, coverage = (sums.get(name, np.zeros(0, np.int64)) for name in ("inserts", "bases", "coverage"))
    if inserts.any():
        middle = np.searchsorted(np.cumsum(inserts), [inserts.sum() / 2, inserts.sum() // 2 + 1])
        figures["insert_size"] = round(float(INSERT_EDGES[middle].mean()), 1)
        curves["inserts"] = np.pad(inserts, (0, 1000))[:1000].reshape(-1, INSERT_STEP).sum(axis=1) / inserts.sum()
    if bases.any():
        names = ("exonic_share", "intronic_share", "intergenic_share", "rrna_share")
        figures |= dict(zip(names, (bases / bases[:3].sum()).tolist(), strict=False))
    if coverage.sum() >= MIN_COVERING:
        curves["coverage"] = coverage / coverage.mean()
        figures["three_prime_bias"] = (coverage[60:90].sum() + 1) / (coverage[10:40].sum() + 1)
    evidence = StrandEvidence.among(sums)
    if FORWARD_READS in sums:
        figures |= evidence.facts()
    if any(evidence):
        figures["sense_share"] = evidence.forward / sum(evidence)
        figures["inferred_strandedness"] = evidence.strandedness or "unclear"
    unique = total_in(sums, "unique")
    for name in ("mito", "plastid", "spike_in"):
        if f"on {name}" in sums and unique:
            figures[f"{name}_share"] = total_in(sums, f"on {name}") / unique
