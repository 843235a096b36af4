"""VCF files as lines: a shard's, which fit in memory, and whole samples' and cohorts', which are streamed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Self

import numpy as np
import pysam
from isal import igzip

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import BLOCK_BYTES, END_OF_FILE, write_blocks
from mpirna.formats.files import open_input
from mpirna.formats.genome import Genome

_COMPRESSION_LEVEL = 2


@dataclass(frozen=True)
class Vcf:
    header: list[bytes]
    records: list[bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        with (igzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            lines = file.read().splitlines(keepends=True)
        return cls([line for line in lines if line[:1] == b"#"], [line for line in lines if line[:1] != b"#"])

    def within(self, sites: range, genome: Genome) -> "Vcf":
        return Vcf(self.header, [record for record in self.records if site_of(record, genome) in sites])


def site_of(record: bytes, genome: Genome) -> int:
    contig, position, _ = record.split(b"\t", 2)
    return genome.start_of[contig] + int(position) - 1


def labelled(header: Sequence[bytes], samples: Sequence[str], notes: Sequence[str] = ()) -> list[bytes]:
    """With more lines, and with the samples' names in UTF-8, which GATK does not write."""
    columns = b"\t".join([*header[-1].split(b"\t")[:9], *map(str.encode, samples)]) + b"\n"
    return [*header[:-1], *(f"{note}\n".encode() for note in notes), columns]


def header_of(path: Path) -> list[bytes]:
    """Of a compressed file."""
    with open_input(path) as lines:
        return list(takewhile(lambda line: line.startswith(b"#"), lines))


def sites_in(path: Path, genome: Genome) -> Ints:
    """Of the records of a compressed file."""
    with igzip.open(path, "rb") as lines:
        return np.array([site_of(line, genome) for line in lines if not line.startswith(b"#")], np.int64)


def records_overlapping(path: Path, sites: Ints, genome: Genome) -> Iterator[bytes]:
    """Of an indexed file. No two of the intervals may be on one contig."""
    with open_indexed(path) as file:
        present = set(file.contigs)
        for interval, contig in zip(sites, genome.contigs_at(sites[:, 0]).tolist(), strict=True):
            if genome.names[contig] in present:
                start, end = (interval - genome.starts[contig]).tolist()
                yield from (f"{line}\n".encode() for line in file.fetch(genome.names[contig], start, end))


def open_indexed(path: Path) -> pysam.TabixFile:
    pysam.set_verbosity(0)  # It would warn each time of an index that was copied before its file.
    # A user's .csi beside our .tbi may be that of an earlier file.
    index = tbi if (tbi := Path(f"{path}.tbi")).exists() else Path(f"{path}.csi")
    return pysam.TabixFile(str(path), index=str(index), encoding="utf-8")


def index_suffix(genome: Genome) -> str:
    return ".csi" if genome.needs_csi else ".tbi"


def write_indexed(path: Path, lines: Iterable[bytes], genome: Genome) -> None:
    """Write `path`, which ends in .gz, and its index."""
    write_compressed(path, lines)
    write_index(path, genome)


def write_index(path: Path, genome: Genome) -> None:
    pysam.tabix_index(str(path), preset="vcf", csi=genome.needs_csi, force=True)


def compressed(lines: Iterable[bytes]) -> bytes:
    """Such parts make a file when they are joined and END_OF_FILE follows."""
    write_blocks(out := BytesIO(), b"".join(lines), _COMPRESSION_LEVEL)
    return out.getvalue()


def write_compressed(path: Path, parts: Iterable[bytes]) -> None:
    with path.open("wb") as out:
        waiting = bytearray()
        for part in parts:
            waiting += part
            if whole := len(waiting) // BLOCK_BYTES * BLOCK_BYTES:
                write_blocks(out, bytes(waiting[:whole]), _COMPRESSION_LEVEL)
                del waiting[:whole]
        write_blocks(out, bytes(waiting), _COMPRESSION_LEVEL)
        out.write(END_OF_FILE)


def alleles_in(path: Path, info_flag: str | None = None) -> Iterator[tuple[str, int, str, str]]:
    """Contig, position, REF and ALT of each alternative allele, optionally only of records with a flag."""
    with pysam.VariantFile(str(path)) as vcf:
        for record in vcf:
            if info_flag is None or info_flag in record.info:
                yield from ((record.chrom, record.pos, str(record.ref), alt) for alt in record.alts or ())
