"""The reference genome, as one clean FASTA file that kernels map into memory and GATK can read."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.files import line_blocks

LONGEST_BAI_CONTIG = 2**29 - 1
LONGEST_CONTIG = 2**31 - 2
MAX_CONTIGS = 2_000_000
GENOME_SUFFIXES = (".fa", ".fa.fai", ".dict")

_HEADER = re.compile(rb">([^\n]*)\n")
_VALID_NAME = re.compile(r"[0-9A-Za-z!#$%&+./:;?@^_|~-][0-9A-Za-z!#$%&*+./:;=?@^_|~-]*")
_TO_UPPER = bytes(range(256)).upper()
_TO_ACGTN = bytes(byte if byte in b"ACGT" else ord("N") for byte in _TO_UPPER)
_MITO_NAMES = {"m", "mt", "mito", "mtdna", "mitochondria", "mitochondrion_genome", "dmel_mitochondrion_genome"}
_MITO_ACCESSIONS = {"NC_012920.1", "NC_005089.1"}
"""RefSeq's names for the mitochondrial genomes of human and mouse."""
_PLASTID_NAMES = {"c", "pt", "pltd", "cp", "chloroplast", "plastid"}
_ACCESSION = re.compile(r"(?<![A-Z])([A-Z]{2}\d{6})(?:[.V]\d+)?(?![A-Z\d])")
"""A GenBank accession, as in GL000009.2 and chr14_GL000009v2_random."""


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
        """Open a genome that `write_genome` made."""
        rows = [line.split("\t") for line in Path(f"{fasta}.fai").read_text().splitlines()]
        lengths = np.array([int(row[1]) for row in rows], np.int64)
        starts = np.array([int(row[2]) for row in rows], np.int64)
        names = tuple(row[0] for row in rows)
        return cls(fasta, names, lengths, starts)

    @cached_property
    def bases(self) -> Bytes:
        """The whole FASTA file, mapped into memory and indexed by site."""
        return np.asarray(np.memmap(self.fasta, np.uint8, "r"))

    @property
    def size(self) -> int:
        """One past the last site."""
        return int(self.starts[-1] + self.lengths[-1])

    @cached_property
    def start_of(self) -> dict[bytes, int]:
        """Each contig's first site, by its name as files spell it."""
        return dict(zip((name.encode() for name in self.names), self.starts.tolist(), strict=True))

    @property
    def needs_csi(self) -> bool:
        """Whether a contig is too long for a .bai or .tbi index."""
        return bool(self.lengths.max() > LONGEST_BAI_CONTIG)

    def sites(self, contigs: Ints, positions: Ints) -> Ints:
        """Return the site of each position on its contig. A position beyond a contig's edge counts as that edge."""
        sites: Ints = self.starts[contigs] + np.clip(positions, 0, self.lengths[contigs] - 1)
        return sites

    def locus_of(self, site: int) -> str:
        """Return a site as users write it, such as chr1:100. A site between contigs belongs to the one before."""
        contig = max(0, int(self.contigs_at(np.array([site]))[0]))
        position = np.clip(site - self.starts[contig] + 1, 1, self.lengths[contig])
        return f"{self.names[contig]}:{position}"

    def span_of(self, sites: range) -> str:
        """Return a range of sites as text for a message."""
        return f"{self.locus_of(sites.start)} to {self.locus_of(sites.stop - 1)}"

    def contigs_at(self, sites: Ints) -> Ints:
        """Return the number of the contig on which each site lies."""
        return np.searchsorted(self.starts, sites, side="right") - 1


def bare_name(contig: str) -> str:
    """Return what the names that UCSC, Ensembl and GENCODE give one chromosome or scaffold have in common."""
    if is_mito_name(contig):
        return "M"
    if contig.lower().removeprefix("chr") in _PLASTID_NAMES:
        return "PT"
    accession = _ACCESSION.search(contig.upper())
    return accession[1] if accession else contig.upper().removeprefix("CHR")


def is_mito_name(contig: str) -> bool:
    return contig.lower().removeprefix("chr") in _MITO_NAMES or contig in _MITO_ACCESSIONS


def contig_mismatch(names: Sequence[str], genome: Genome) -> str:
    """Return what to tell the user about a file whose contig `names` are not the genome's."""
    by_bare_name = {bare_name(name): name for name in genome.names}
    for name in names:
        in_genome = by_bare_name.get(bare_name(name), name)
        if in_genome != name:
            return (
                f"it names contigs like {name}, but the genome like {in_genome}. "
                "They differ by the 'chr' prefix: add it to one file or remove it from the other."
            )
    return (
        f"it names contigs like {names[0]}, but the genome like {genome.names[0]}. "
        "Use files that were made for the same genome."
    )


def index_contig_numbers(index: object, contigs: Sequence[tuple[str, int]], genome: Genome) -> Ints:
    """Check an aligner's index, and return the genome's number for each of its contigs.

    The index may lack contigs that consist only of N, as HISAT2's does.
    """
    indexed = {name for name, _ in contigs}
    spans = zip(genome.names, genome.starts.tolist(), genome.lengths.tolist(), strict=True)
    kept = []
    for number, (name, start, length) in enumerate(spans):
        if name in indexed or (genome.bases[start : start + length] != ord("N")).any():
            kept.append(number)
    kept_names = tuple(genome.names[number] for number in kept)
    kept_genome = Genome(genome.fasta, kept_names, genome.lengths[kept], genome.starts[kept])
    check_index_contigs(index, contigs, kept_genome if kept else genome)
    return np.array(kept, np.int64)


def check_index_contigs(index: object, contigs: Sequence[tuple[str, int]], genome: Genome) -> None:
    """Refuse an aligner's index unless its contigs and their lengths are the genome's, in order."""
    names = [name for name, _ in contigs]
    if names and not set(names) & set(genome.names):
        raise MpirnaError(f"{index}: {contig_mismatch(names, genome)}")
    index_contigs = _with_lengths(contigs)
    genome_contigs = _with_lengths(zip(genome.names, genome.lengths.tolist(), strict=True))
    pairs = zip_longest(index_contigs, genome_contigs, fillvalue="missing")
    for number, (in_index, in_genome) in enumerate(pairs, 1):
        if in_index != in_genome:
            raise MpirnaError(
                f"{index}: contig {number:,} is {in_index} in the index but {in_genome} in the genome. "
                "Build one with 'mpirna index', from the same --genome and --extra-fasta."
            )


def _with_lengths(contigs: Iterable[tuple[str, int]]) -> list[str]:
    """Return each contig's name and length as text for a message."""
    return [f"{name} ({length:,} bases)" for name, length in contigs]


def contig_names(source: Path) -> list[str]:
    """Return the names of the contigs in a user's FASTA file."""
    return [name for name, bases in _read_parts(source) if bases is None]


def write_genome(source: Path, fasta: Path, extras: Sequence[Path] = (), keep_codes: bool = False) -> Genome:
    """Copy a user's FASTA files to `fasta` in clean form, with the index and dictionary that GATK needs.

    CRAM files can be decoded only if `keep_codes` leaves the IUPAC codes as they are.
    """
    starts: dict[str, int] = {}
    lengths: dict[str, int] = {}
    with fasta.open("wb") as out:
        for path in (source, *extras):
            names_in_file = []
            for name, bases in _read_parts(path, _TO_UPPER if keep_codes else _TO_ACGTN):
                if bases is None:
                    if name in starts:
                        raise MpirnaError(f"{path}: two contigs are named {name}. Remove or rename one.")
                    if len(starts) == MAX_CONTIGS:
                        raise MpirnaError(f"{path}: it has over {MAX_CONTIGS:,} contigs. Leave out the shortest.")
                    header = f"\n>{name}\n" if starts else f">{name}\n"
                    out.write(header.encode())
                    starts[name] = out.tell()
                    lengths[name] = 0
                    names_in_file.append(name)
                else:
                    lengths[name] += out.write(bases)
                    if lengths[name] > LONGEST_CONTIG:
                        break
            _check_lengths(path, {name: lengths[name] for name in names_in_file})
        out.write(b"\n")
    index = (f"{name}\t{length}\t{starts[name]}\t{length}\t{length + 1}\n" for name, length in lengths.items())
    Path(f"{fasta}.fai").write_text("".join(index))
    dictionary = (f"@SQ\tSN:{name}\tLN:{length}\n" for name, length in lengths.items())
    fasta.with_suffix(".dict").write_text("@HD\tVN:1.6\n" + "".join(dictionary))
    return Genome.open(fasta)


def _check_lengths(source: Path, lengths: dict[str, int]) -> None:
    """Refuse a FASTA file that has no contig, or has one that is empty or too long for BAM."""
    if not lengths:
        raise MpirnaError(f"{source}: the file holds no sequence. Name a FASTA file.")
    for name, length in lengths.items():
        if not 0 < length <= LONGEST_CONTIG:
            raise MpirnaError(
                f"{source}: contig {name} has {'over ' if length else ''}{min(length, LONGEST_CONTIG):,} bases, "
                "which BAM cannot hold. Remove or split it."
            )


def _read_parts(source: Path, translation: bytes = _TO_ACGTN) -> Iterator[tuple[str, bytes | None]]:
    """Yield (name, None) where a contig starts, and then (name, bases) for each part of it."""
    name = ""
    for block in line_blocks(source, may_cut=lambda line: b">" not in line):
        # The parts alternate between sequence and header, and the first is sequence.
        parts = _HEADER.split(block) if b">" in block else [block]
        for number, part in enumerate(parts):
            is_header = number % 2 == 1
            if is_header:
                words = part.split()
                name = words[0].decode(errors="replace") if words else ""
                if not _VALID_NAME.fullmatch(name):
                    raise MpirnaError(f"{source}: BAM and VCF do not allow the contig name {name!r}. Rename it.")
                yield name, None
            else:
                bases = part.translate(translation, b" \t\r\n")
                if not bases:
                    continue
                if not name:
                    raise MpirnaError(f"{source}, line 1: no '>' header. Name a FASTA file.")
                yield name, bases
