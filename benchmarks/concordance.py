"""Compare a VCF with the serial pipeline's, and with the planted variants."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import pysam

Call = tuple[str, int, tuple[str, ...], tuple[str, ...]]


def read_calls(path: Path) -> dict[Call, float]:
    """Each call's position, alleles and genotype, with its QUAL."""
    calls = {}
    with pysam.VariantFile(str(path)) as vcf:
        for record in vcf:
            alleles = (record.ref, *sorted(record.alts))
            genotype = tuple(sorted(allele or "." for allele in record.samples[0].alleles))
            calls[record.chrom, record.pos, alleles, genotype] = record.qual
    return calls


@dataclass(frozen=True)
class Comparison:
    shared: dict[Call, float]
    only_serial: dict[Call, float]
    only_ours: dict[Call, float]

    @classmethod
    def of(cls, serial_vcf: Path, our_vcf: Path) -> "Comparison":
        serial, ours = read_calls(serial_vcf), read_calls(our_vcf)
        return cls(
            {call: quality for call, quality in serial.items() if call in ours},
            {call: quality for call, quality in serial.items() if call not in ours},
            {call: quality for call, quality in ours.items() if call not in serial},
        )

    @property
    def union(self) -> int:
        return len(self.shared) + len(self.only_serial) + len(self.only_ours)

    @property
    def concordance(self) -> float:
        return len(self.shared) / self.union

    @property
    def recovered(self) -> float:
        return len(self.shared) / (len(self.shared) + len(self.only_serial))

    def __str__(self) -> str:
        unshared = [*self.only_serial.values(), *self.only_ours.values()]
        return (
            f"concordance {self.concordance:.2%} ({len(self.shared)} shared, {len(self.only_serial)} only serial, "
            f"{len(self.only_ours)} only mpirna), {self.recovered:.2%} of serial calls recovered, mean QUAL "
            f"{fmean(self.shared.values()):.0f} shared and {f'{fmean(unshared):.0f}' if unshared else '-'} unshared"
        )


def f1(vcf: Path, truth: Path) -> float:
    """Of the calls that pass. Precision counts any planted variant, and recall those planted in exons."""
    with pysam.VariantFile(str(truth)) as file:
        planted = {(r.chrom, r.pos, r.ref, r.alts[0]): "EXONIC" in r.info for r in file}
    with pysam.VariantFile(str(vcf)) as file:
        called = {(r.chrom, r.pos, r.ref, alt) for r in file if "PASS" in r.filter for alt in r.alts}
    precision = len(called & planted.keys()) / len(called)
    recall = sum(planted.get(call, False) for call in called) / sum(planted.values())
    return 2 * precision * recall / (precision + recall)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("serial", type=Path)
    parser.add_argument("ours", type=Path)
    options = parser.parse_args()
    comparison = Comparison.of(options.serial, options.ours)
    print(comparison)
    for side, calls in (("serial", comparison.only_serial), ("mpirna", comparison.only_ours)):
        for (contig, position, alleles, genotype), quality in calls.items():
            print(f"only {side}\t{contig}:{position}\t{','.join(alleles)}\t{'/'.join(genotype)}\t{quality:.1f}")


if __name__ == "__main__":
    main()
