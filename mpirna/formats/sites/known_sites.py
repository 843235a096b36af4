"""Known variants, which recalibration must not count as errors, as a file of two bits per site."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Bytes, Ints, Mask
from mpirna.formats.contigs import check_contigs, contigs_in
from mpirna.formats.files import atomic, line_blocks
from mpirna.formats.genome import Genome
from mpirna.formats.sites._known_sites import SiteMarker, list_intervals

_VCF_START = re.compile(rb"\s*(##fileformat=VCF|#CHROM\t)")
_CONTIG_LINE = re.compile(rb"^##contig=<(?=(?:.*,)?ID=([^,>\n]+))(?=(?:.*,)?length=(\d{1,18}))", re.MULTILINE)
_OTHER_BUILD = "Use a file that was made for the same build of the genome."
_TOLERATED_DISAGREEMENT = 0.05
_BLOCKS_AT_START = 8
_CONVINCING_SITES = 100
"""A file starts well if, in its first blocks, the sites that fit the genome outnumber the rest by more than this."""


@dataclass(frozen=True)
class KnownSites:
    """The sites that known variants cover. The layout of `bits` is in site_bits.pxd."""

    bits: Bytes

    @classmethod
    def open(cls, store: Path) -> Self:
        return cls(np.asarray(np.memmap(store, np.uint8, "r")))

    def cover(self, sites: Ints) -> Mask:
        """Tell for each site whether a known variant covers it."""
        # A byte holds four sites, and the lower of a site's two bits says whether it is covered.
        covered: Mask = ((self.bits[sites >> 2] >> (2 * (sites & 3))) & 1) != 0
        return covered

    def intervals(self, start_site: int, end_site: int) -> Ints:
        """Return the whole half-open intervals of known variants that reach into the range, in order.

        Overlapping variants are merged. Touching ones are not: GATK counts bases inserted between them.
        """
        return list_intervals(self.bits, start_site, end_site)


def store_bytes(genome: Genome) -> int:
    """Return the store's size. It has room for the site after the last, where a read's closing insertion lies."""
    return genome.size // 4 + 1


def read_known_sites(vcfs: Sequence[Path], genome: Genome, store: Path, flag: str = "--known-sites") -> list[str]:
    """Write the sites of all `vcfs` to `store`, and return warnings."""
    with atomic(store) as partial:
        with partial.open("wb") as out:
            # A full disk must fail here, and not as a bus error in the mapping.
            os.posix_fallocate(out.fileno(), 0, store_bytes(genome))
        bits = np.memmap(partial, np.uint8, "r+")
        warnings = []
        for vcf in vcfs:
            marker = SiteMarker(bits, genome)
            contigs = Counter[str]()
            warnings += _mark(vcf, _counted(line_blocks(vcf), contigs), marker, genome, flag)
            warnings += check_contigs(vcf, contigs, genome, "sites", is_catalogue=flag == "--known-sites")
            warnings += _check_records(vcf, marker, flag)
        bits.flush()
    return warnings


def _counted(blocks: Iterable[bytes], contigs: Counter[str]) -> Iterator[bytes]:
    """Yield the blocks, and add the records of each to the counts in `contigs`."""
    for block in blocks:
        yield block
        contigs.update(contigs_in(block))


def start_fits_genome(vcf: Path, genome: Genome) -> bool:
    """Tell whether the file's first sites show that it was made for this genome. If not, only all of it can tell."""
    marker = SiteMarker(np.zeros(store_bytes(genome), np.uint8), genome)
    _mark(vcf, islice(line_blocks(vcf), _BLOCKS_AT_START), marker, genome, "--known-sites")
    return marker.agreeing > _CONVINCING_SITES + marker.disagreeing + marker.outside + marker.foreign


def _mark(vcf: Path, blocks: Iterable[bytes], marker: SiteMarker, genome: Genome, flag: str) -> list[str]:
    """Mark the sites of these blocks of a VCF file, and return warnings about the contig lengths in its header."""
    lengths: dict[str, int] = {}
    warnings: list[str] = []
    for block in blocks:
        if not marker.lines and block.strip() and not _VCF_START.match(block):
            raise MpirnaError(
                f"{vcf}, line 1: no '##fileformat=VCF' header. {flag} takes VCF files; "
                "convert BCF with 'bcftools view'."
            )
        in_header = not marker.records
        if in_header:
            lengths |= declared_lengths(block)
        fault = marker.mark_lines(block)
        if fault:
            raise MpirnaError(f"{vcf}, line {marker.lines:,}: {fault}. Repair the line or fetch the file again.")
        if in_header and marker.records:
            warnings += check_declared_lengths(vcf, lengths, genome)
    return warnings


def is_vcf(path: Path) -> bool:
    return bool(_VCF_START.match(next(line_blocks(path), b"")))


def declared_lengths(header: bytes) -> dict[str, int]:
    """Return the length that the header's ##contig lines give for each contig."""
    return {name.decode(errors="replace"): int(length) for name, length in _CONTIG_LINE.findall(header)}


def check_declared_lengths(vcf: Path, declared: dict[str, int], genome: Genome) -> list[str]:
    """Refuse a file if most contigs have another length there than in the genome. Return a warning if a few do.

    Builds differ in most contigs. Releases of one build differ in a few, such as the mitochondrion.
    """
    contigs = zip(genome.names, genome.lengths.tolist(), strict=True)
    shared = [(name, length) for name, length in contigs if name in declared]
    differing = [(name, length) for name, length in shared if declared[name] != length]
    if not differing:
        return []
    name, length = differing[0]
    problem = f"{vcf}: contig {name} has {declared[name]:,} bases there, but {length:,} in the genome."
    if 2 * len(differing) > len(shared):
        raise MpirnaError(f"{problem} {_OTHER_BUILD}")
    return [f"{problem} Its sites may be misplaced."]


def _check_records(vcf: Path, marker: SiteMarker, flag: str) -> list[str]:
    """Refuse a file that has no records or whose REF alleles mostly do not fit the genome, and return warnings."""
    if not marker.records:
        raise MpirnaError(f"{vcf}: the file holds no variants. Give one with real sites, or leave out {flag}.")
    misfits = marker.disagreeing + marker.outside
    compared = misfits + marker.agreeing
    problem = f"{vcf}: {misfits:,} of {compared:,} REF alleles are not the genome's bases."
    if misfits > marker.agreeing:
        raise MpirnaError(f"{problem} {_OTHER_BUILD}")
    warnings = []
    if marker.disagreeing > _TOLERATED_DISAGREEMENT * compared:
        warnings.append(f"{problem} Check that it was made for this build of the genome.")
    if marker.outside:
        warnings.append(f"{vcf}: dropped {marker.outside:,} sites beyond the end of their contig.")
    return warnings
