"""Compare mpirna's VCF with the serial pipeline's. For the benchmarks, `f1` also scores it by the planted variants."""

import argparse
import gzip
import math
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import pysam

Call = tuple[str, int, tuple[str, ...], tuple[str, ...]]
"""A call's contig, position, alleles and genotype."""

PL_OF_UNSEEN_ALLELE = "PL with <NON_REF>"
"""The name for a gVCF record's likelihoods of the genotypes with <NON_REF>, which are compared apart from the others.

GATK scores <NON_REF> for each read as the median of that read's likelihoods for the alleles that are not its best.
Rounding decides which alleles tie for the best, and so can move these values far.
"""
# A likelihood's last digits can move a PL by one. QUAL is computed from the PLs, and is then rounded to 0.01.
ROUNDING_STEPS = {"QUAL": 1.01, "PL": 1, "GQ": 1, PL_OF_UNSEEN_ALLELE: 1}
EXACT_FIELDS = ("FILTER", "END", "GT", "AD", "DP", "MIN_DP")


class Evidence(NamedTuple):
    """A call's QUAL, DP and AD."""

    quality: float
    depth: int
    allele_depths: dict[str, int]


def read_calls(path: Path) -> dict[Call, Evidence]:
    """Return each call's position, alleles and genotype, with its QUAL, DP and AD."""
    calls = {}
    with pysam.VariantFile(str(path)) as vcf:
        for record in vcf:
            sample = record.samples[0]
            alleles = (record.ref, *sorted(record.alts))
            genotype = tuple(sorted(allele or "." for allele in sample.alleles))
            allele_depths = dict(zip(record.alleles, sample.get("AD", ()), strict=False))
            calls[record.chrom, record.pos, alleles, genotype] = Evidence(record.qual, sample.get("DP"), allele_depths)
    return calls


@dataclass(frozen=True)
class Comparison:
    """The calls that the serial pipeline and mpirna share, and those that only one has, each with its QUAL."""

    shared: dict[Call, float]
    only_serial: dict[Call, float]
    only_ours: dict[Call, float]
    other_depths: dict[Call, tuple[Evidence, Evidence]]
    """The shared calls whose DP or AD differs, with the serial pipeline's evidence and then ours."""

    @classmethod
    def of(cls, serial_vcf: Path, our_vcf: Path) -> "Comparison":
        serial = read_calls(serial_vcf)
        ours = read_calls(our_vcf)
        both = {call: (evidence, ours[call]) for call, evidence in serial.items() if call in ours}
        return cls(
            {call: serial[call].quality for call in both},
            {call: evidence.quality for call, evidence in serial.items() if call not in ours},
            {call: evidence.quality for call, evidence in ours.items() if call not in serial},
            {call: pair for call, pair in both.items() if not _have_same_depths(*pair)},
        )

    @property
    def union(self) -> int:
        """The number of calls that either has."""
        return len(self.shared) + len(self.only_serial) + len(self.only_ours)

    @property
    def concordance(self) -> float:
        """The share of all calls that both have."""
        return len(self.shared) / self.union

    @property
    def concordance_with_depths(self) -> float:
        """The share of all calls that both have with the same DP and AD."""
        return (len(self.shared) - len(self.other_depths)) / self.union

    @property
    def recovered(self) -> float:
        """The share of the serial pipeline's calls that mpirna has too."""
        return len(self.shared) / (len(self.shared) + len(self.only_serial))

    def __str__(self) -> str:
        unshared = [*self.only_serial.values(), *self.only_ours.values()]
        unshared_quality = f"{fmean(unshared):.0f}" if unshared else "-"
        shared_quality = f"{fmean(self.shared.values()):.0f}" if self.shared else "-"
        return (
            f"concordance {self.concordance:.2%} ({len(self.shared)} shared, {len(self.only_serial)} only serial, "
            f"{len(self.only_ours)} only mpirna), with DP and AD {self.concordance_with_depths:.2%} "
            f"({len(self.other_depths)} differ), {self.recovered:.2%} of serial calls recovered, mean QUAL "
            f"{shared_quality} shared and {unshared_quality} unshared"
        )


def _have_same_depths(one: Evidence, other: Evidence) -> bool:
    return one.depth == other.depth and one.allele_depths == other.allele_depths


def differences_beyond_rounding(one_vcf: Path, other_vcf: Path) -> list[str]:
    """Describe each record of a sample's VCF or gVCF that is missing from the other file, or differs there."""
    one = _fields_by_record(one_vcf)
    other = _fields_by_record(other_vcf)
    differences = [f"{record} is only in {one_vcf}" for record in one if record not in other]
    differences += [f"{record} is only in {other_vcf}" for record in other if record not in one]
    for record in one:
        if record not in other:
            continue
        for name in (*EXACT_FIELDS, *ROUNDING_STEPS):
            one_value = one[record].get(name, ".")
            other_value = other[record].get(name, ".")
            if not _agree(one_value, other_value, ROUNDING_STEPS.get(name, 0)):
                differences.append(f"{record} has {name} {one_value} and {other_value}")
    return differences


def _fields_by_record(path: Path) -> dict[str, dict[str, str]]:
    """Return each record's QUAL, FILTER, END and sample fields as text, by its locus and alleles."""
    records = {}
    with gzip.open(path, "rt") as vcf:
        for line in vcf:
            if line.startswith("#"):
                continue
            contig, position, _, ref, alts, quality, filters, info, names, values = line.split()
            fields = dict(zip(names.split(":"), values.split(":"), strict=False))
            fields |= {"QUAL": quality, "FILTER": filters, "END": info if info.startswith("END=") else "."}
            if alts.endswith(",<NON_REF>"):
                fields |= _likelihoods_apart(fields, seen_alleles=1 + alts.count(","))
            records[f"{contig}:{position} {ref}>{alts}"] = fields
    return records


def _likelihoods_apart(fields: dict[str, str], seen_alleles: int) -> dict[str, str]:
    """Split PL into the genotypes of the alleles that were seen and those with <NON_REF>, which come last."""
    ploidy = len(re.split("[/|]", fields["GT"]))
    seen_genotypes = math.comb(seen_alleles + ploidy - 1, ploidy)
    likelihoods = fields.get("PL", ".").split(",")
    return {"PL": ",".join(likelihoods[:seen_genotypes]), PL_OF_UNSEEN_ALLELE: ",".join(likelihoods[seen_genotypes:])}


def _agree(one: str, other: str, tolerance: float) -> bool:
    """Tell whether two values of a field are the same text, or lists of numbers that agree within the tolerance."""
    if one == other or not tolerance or "." in (one, other):
        return one == other
    if not one or not other or one.count(",") != other.count(","):
        return False
    pairs = zip(one.split(","), other.split(","), strict=True)
    return all(abs(float(first) - float(second)) <= tolerance for first, second in pairs)


def f1(vcf: Path, truth: Path) -> float:
    """Return the F1 score of the calls that pass.

    Precision counts any planted variant, and recall only those planted in exons.
    """
    is_exonic = {}
    with pysam.VariantFile(str(truth)) as records:
        for record in records:
            is_exonic[record.chrom, record.pos, record.ref, record.alts[0]] = "EXONIC" in record.info
    called = set()
    with pysam.VariantFile(str(vcf)) as records:
        for record in records:
            if "PASS" in record.filter:
                called.update((record.chrom, record.pos, record.ref, alt) for alt in record.alts)
    if not any(is_exonic.get(call) for call in called):
        return 0
    precision = len(called & is_exonic.keys()) / len(called)
    recall = sum(is_exonic.get(call, False) for call in called) / sum(is_exonic.values())
    return 2 * precision * recall / (precision + recall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("serial", type=Path)
    parser.add_argument("ours", type=Path)
    options = parser.parse_args()
    print(Comparison.of(options.serial, options.ours))
    for difference in differences_beyond_rounding(options.serial, options.ours):
        print(difference)


if __name__ == "__main__":
    main()
