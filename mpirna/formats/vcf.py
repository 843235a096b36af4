"""VCF files: the calls that a shard owns, and the sample's indexed file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pysam

from mpirna.formats.genome import Genome


@dataclass(frozen=True)
class Vcf:
    header: list[bytes]
    records: list[bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        lines = path.read_bytes().splitlines(keepends=True)
        return cls([line for line in lines if line[:1] == b"#"], [line for line in lines if line[:1] != b"#"])

    def write(self, path: Path) -> None:
        path.write_bytes(b"".join([*self.header, *self.records]))

    def within(self, sites: range, genome: Genome) -> "Vcf":
        starts = dict(zip((name.encode() for name in genome.names), genome.starts.tolist(), strict=True))
        places = (record.split(b"\t", 2) for record in self.records)
        inside = (starts[contig] + int(position) - 1 in sites for contig, position, _ in places)
        return Vcf(self.header, [record for record, keep in zip(self.records, inside, strict=True) if keep])

    def labelled(self, sample: str, notes: Sequence[str]) -> "Vcf":
        """With more header lines, and with the sample's name in UTF-8, which GATK does not write."""
        columns = b"\t".join([*self.header[-1].split(b"\t")[:9], sample.encode()]) + b"\n"
        return Vcf([*self.header[:-1], *(f"{note}\n".encode() for note in notes), columns], self.records)

    def passing(self) -> int:
        return sum(record.split(b"\t", 7)[6] == b"PASS" for record in self.records)

    def write_indexed(self, path: Path, csi: bool) -> None:
        """Write `path`, which ends in .gz, and its index."""
        self.write(path.with_suffix(""))
        pysam.tabix_index(str(path.with_suffix("")), preset="vcf", csi=csi, force=True)


def alleles_in(path: Path, info_flag: str | None = None) -> Iterator[tuple[str, int, str, str]]:
    """Contig, position, REF and ALT of each alternative allele, optionally only of records with a flag."""
    with pysam.VariantFile(str(path)) as vcf:
        for record in vcf:
            if info_flag is None or info_flag in record.info:
                yield from ((record.chrom, record.pos, str(record.ref), alt) for alt in record.alts or ())
