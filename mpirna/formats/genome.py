"""The reference genome, as one clean FASTA file that kernels map into memory and GATK can read."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.files import line_blocks

LONGEST_BAI_CONTIG = 2**29 - 1
LONGEST_CONTIG = 2**31 - 2

_HEADER = re.compile(rb">([^\n]*)\n")
_VALID_NAME = re.compile(r"[0-9A-Za-z!#$%&+./:;?@^_|~-][0-9A-Za-z!#$%&*+./:;=?@^_|~-]*")
_TO_ACGTN = bytes(byte if byte in b"ACGT" else ord("N") for byte in bytes(range(256)).upper())


@dataclass(frozen=True)
class Genome:
    """An upper-case ACGTN FASTA with one line per contig.

    A *site* is a genome-wide coordinate: base p (from zero) of contig c is `bases[starts[c] + p]`.
    """

    fasta: Path
    names: tuple[str, ...]
    lengths: Ints
    starts: Ints

    @classmethod
    def open(cls, fasta: Path) -> Self:
        """A genome that `write_genome` made."""
        rows = [line.split("\t") for line in Path(f"{fasta}.fai").read_text().splitlines()]
        lengths, starts = (np.array([int(row[column]) for row in rows], np.int64) for column in (1, 2))
        return cls(fasta, tuple(row[0] for row in rows), lengths, starts)

    @cached_property
    def bases(self) -> Bytes:
        return np.asarray(np.memmap(self.fasta, np.uint8, "r"))

    @property
    def size(self) -> int:
        """One past the last site."""
        return int(self.starts[-1] + self.lengths[-1])

    @property
    def needs_csi(self) -> bool:
        return bool(self.lengths.max() > LONGEST_BAI_CONTIG)

    def sites(self, contigs: Ints, positions: Ints) -> Ints:
        """Positions that hang over a contig's edge count as that edge."""
        sites: Ints = self.starts[contigs] + np.clip(positions, 0, self.lengths[contigs] - 1)
        return sites

    def contigs_at(self, sites: Ints) -> Ints:
        return np.searchsorted(self.starts, sites, side="right") - 1


def contig_mismatch(names: Sequence[str], genome: Genome) -> str:
    """What to tell the user about a file whose contigs `names` are none of the genome's."""
    problem = f"it names contigs like {names[0]}, but the genome like {genome.names[0]}."
    if {name.removeprefix("chr") for name in names} & {name.removeprefix("chr") for name in genome.names}:
        return f"{problem} They differ by the 'chr' prefix: add it to one file or remove it from the other."
    return f"{problem} Use files that were made for the same genome."


def write_genome(source: Path, fasta: Path) -> Genome:
    """Copy a user's FASTA to `fasta` in clean form, with the index and dictionary that GATK needs."""
    starts: dict[str, int] = {}
    lengths: dict[str, int] = {}
    with fasta.open("wb") as out:
        for name, bases in _read_pieces(source):
            if bases is None:
                if name in starts:
                    raise MpirnaError(f"{source}: two contigs are named {name}. Remove or rename one.")
                out.write(b"\n" * bool(starts) + f">{name}\n".encode())
                starts[name], lengths[name] = out.tell(), 0
            else:
                lengths[name] += out.write(bases)
        out.write(b"\n")
    if not lengths:
        raise MpirnaError(f"{source}: the file holds no sequence. --genome takes a FASTA file.")
    for name, length in lengths.items():
        if not 0 < length <= LONGEST_CONTIG:
            raise MpirnaError(
                f"{source}: contig {name} has {length:,} bases, and BAM holds 1 to {LONGEST_CONTIG:,}. "
                "Remove or split it."
            )
    index = (f"{name}\t{n}\t{starts[name]}\t{n}\t{n + 1}\n" for name, n in lengths.items())
    Path(f"{fasta}.fai").write_text("".join(index))
    dictionary = (f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())
    fasta.with_suffix(".dict").write_text("@HD\tVN:1.6\n" + "".join(dictionary))
    return Genome.open(fasta)


def _read_pieces(source: Path) -> Iterator[tuple[str, bytes | None]]:
    """(name, None) where a contig starts, then (name, bases) for each piece of it."""
    name = ""
    for block in line_blocks(source):
        # Split pieces alternate: sequence, header, sequence, ...
        for number, piece in enumerate(_HEADER.split(block) if b">" in block else [block]):
            if number % 2:
                name = (piece.split() or [b""])[0].decode(errors="replace")
                if not _VALID_NAME.fullmatch(name):
                    raise MpirnaError(f"{source}: BAM and VCF do not allow the contig name {name!r}. Rename it.")
                yield name, None
            elif bases := piece.translate(_TO_ACGTN, b" \t\r\n"):
                if not name:
                    raise MpirnaError(f"{source}, line 1: no '>' header. --genome takes a FASTA file.")
                yield name, bases
