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
_COLUMNS_BEFORE_SAMPLES = 9


@dataclass(frozen=True)
class Vcf:
    """The lines of a VCF file that fits in memory, each with its newline."""

    header: list[bytes]
    records: list[bytes]

    @classmethod
    def read(cls, path: Path) -> Self:
        with (igzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            lines = file.read().splitlines(keepends=True)
        header = [line for line in lines if line[:1] == b"#"]
        records = [line for line in lines if line[:1] != b"#"]
        return cls(header, records)

    def within(self, sites: range, genome: Genome) -> "Vcf":
        """Return the same header with only the records that start in `sites`."""
        return Vcf(self.header, [record for record in self.records if site_of(record, genome) in sites])


def site_of(record: bytes, genome: Genome) -> int:
    """Return the site at which a record starts."""
    contig, position, _ = record.split(b"\t", 2)
    return genome.start_of[contig] + int(position) - 1


def with_samples_and_notes(header: Sequence[bytes], samples: Sequence[str], notes: Sequence[str] = ()) -> list[bytes]:
    """Return the header with `notes` as more lines, and with the samples' names in UTF-8, which GATK does not write."""
    fixed_columns = header[-1].split(b"\t")[:_COLUMNS_BEFORE_SAMPLES]
    column_line = b"\t".join([*fixed_columns, *map(str.encode, samples)]) + b"\n"
    note_lines = [f"{note}\n".encode() for note in notes]
    return [*header[:-1], *note_lines, column_line]


def header_of(path: Path) -> list[bytes]:
    """Return the header lines of a compressed file."""
    with open_input(path) as lines:
        return list(takewhile(lambda line: line.startswith(b"#"), lines))


def sites_in(path: Path, genome: Genome) -> Ints:
    """Return the site of each record of a compressed file."""
    with igzip.open(path, "rb") as lines:
        return np.array([site_of(line, genome) for line in lines if not line.startswith(b"#")], np.int64)


def records_overlapping(path: Path, sites: Ints, genome: Genome) -> Iterator[bytes]:
    """Yield the records of an indexed file that overlap the intervals in `sites`, which are rows of (start, end).

    No two of the intervals may be on one contig.
    """
    with open_indexed(path) as file:
        present = set(file.contigs)
        for interval, contig in zip(sites, genome.contigs_at(sites[:, 0]).tolist(), strict=True):
            if genome.names[contig] in present:
                start, end = (interval - genome.starts[contig]).tolist()
                yield from (f"{line}\n".encode() for line in file.fetch(genome.names[contig], start, end))


def open_indexed(path: Path) -> pysam.TabixFile:
    """Open a compressed file with its .tbi index, or with its .csi index if it has no .tbi."""
    # htslib would warn each time of an index that was copied before its file.
    pysam.set_verbosity(0)
    # A user's .csi beside our .tbi may be that of an earlier file.
    index = Path(f"{path}.tbi")
    if not index.exists():
        index = Path(f"{path}.csi")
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
    """Return the lines as BGZF blocks. Such parts make a file when they are joined and END_OF_FILE follows."""
    out = BytesIO()
    write_blocks(out, b"".join(lines), _COMPRESSION_LEVEL)
    return out.getvalue()


def write_compressed(path: Path, parts: Iterable[bytes]) -> None:
    """Write the parts as one BGZF file, without holding all of them in memory."""
    with path.open("wb") as out:
        waiting = bytearray()
        for part in parts:
            waiting += part
            full_block_bytes = len(waiting) // BLOCK_BYTES * BLOCK_BYTES
            if full_block_bytes:
                write_blocks(out, bytes(waiting[:full_block_bytes]), _COMPRESSION_LEVEL)
                del waiting[:full_block_bytes]
        write_blocks(out, bytes(waiting), _COMPRESSION_LEVEL)
        out.write(END_OF_FILE)


def alleles_in(path: Path, info_flag: str | None = None) -> Iterator[tuple[str, int, str, str]]:
    """Yield the contig, position, REF and ALT of each alternative allele.

    With `info_flag`, only records that have this flag count.
    """
    with pysam.VariantFile(str(path)) as vcf:
        for record in vcf:
            if info_flag is None or info_flag in record.info:
                for alt in record.alts or ():
                    yield record.chrom, record.pos, str(record.ref), alt
