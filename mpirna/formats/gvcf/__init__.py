"""One sample's gVCF file: variant records, and between them blocks of the reference."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bam import END_OF_FILE
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import Genome, contig_mismatch
from mpirna.formats.gvcf import _gvcf
from mpirna.formats.remote.locations import check_is_on_disk
from mpirna.formats.sites.known_sites import check_declared_lengths, declared_lengths
from mpirna.formats.vcf import header_of, open_indexed, records_overlapping


@dataclass(frozen=True)
class GvcfRecords:
    """Some lines of a gVCF file as `text`, and arrays with an entry for each record."""

    text: bytes
    sites: Ints
    block_ends: Ints
    """The site after each block. It is zero for a record that is no plain block, and so counts as a variant."""
    line_starts: Ints
    line_ends: Ints
    bases: Ints
    """The first base of each record's REF."""

    @classmethod
    def parse(cls, text: bytes, path: Path, genome: Genome) -> Self:
        """Return the records in these whole lines. `path` serves only for the message about a bad line."""
        try:
            return cls(text, *_gvcf.locate_records(text, genome.start_of).T)
        except ValueError as error:
            line = error.args[0][:40].decode(errors="replace")
            raise MpirnaError(
                f"{path}: the line that starts {line!r} is no record of one sample on a contig of the genome. "
                "Use a gVCF that was made for this genome."
            ) from error

    def check_bases(self, path: Path, genome: Genome) -> None:
        """Refuse a variant whose REF starts with another base than the genome has. Ambiguous bases are passed over."""
        sites = self.variant_sites
        ref_bases = self.bases[self.block_ends == 0]
        genome_bases = genome.bases[np.minimum(sites, genome.size)]
        are_comparable = np.isin(ref_bases, list(b"ACGT")) & (genome_bases != ord("N"))
        wrong = sites[(ref_bases != genome_bases) & are_comparable]
        if len(wrong):
            raise MpirnaError(
                f"{path}: its REF at {genome.locus_of(int(wrong[0]))} is not the genome's base. "
                "Use a gVCF that was made for this genome."
            )

    @property
    def variant_sites(self) -> Ints:
        return self.sites.compress(self.block_ends == 0)

    def only_at(self, sites: Ints, genome: Genome) -> Iterator[bytes]:
        """Yield the variants' lines, and for each block a one-base block at each of these sorted sites that it covers.

        Genotypes at the sites stay the same. The reason is that CombineGVCFs writes a row for all samples wherever
        any block ends.
        """
        # A block covers sites[first:stop].
        firsts, stops = np.searchsorted(sites, [self.sites, self.block_ends])
        is_kept = (firsts < stops) | (self.block_ends == 0)
        bases = genome.bases[sites].tolist()
        site_list = sites.tolist()
        columns = (self.sites, firsts, stops, self.line_starts, self.line_ends)
        for site, first, stop, start, end in zip(*(column[is_kept].tolist() for column in columns), strict=True):
            is_variant = first >= stop
            if is_variant:
                yield self.text[start:end]
                continue
            contig, block_position, name, _, alt, quality, filters, _, rest = self.text[start:end].split(b"\t", 8)
            for index in range(first, stop):
                position = int(block_position) + site_list[index] - site
                fields = (contig, position, name, bases[index], alt, quality, filters, position, rest)
                yield b"%b\t%d\t%b\t%c\t%b\t%b\t%b\tEND=%d\t%b" % fields


def read_gvcf(path: Path, genome: Genome) -> Iterator[GvcfRecords]:
    """Yield all of the file's records in batches, each checked against the genome."""
    for block in line_blocks(path):
        records = GvcfRecords.parse(block, path, genome)
        records.check_bases(path, genome)
        yield records


def read_by_index(path: Path, sites: Ints, genome: Genome) -> GvcfRecords:
    """Return the records that overlap the intervals in `sites`.

    The file's lines must be known to be good, since any error is blamed on its index.
    """
    try:
        return GvcfRecords.parse(b"".join(records_overlapping(path, sites, genome)), path, genome)
    except (ValueError, OSError, MpirnaError) as error:
        raise unfit_index(path) from error


def unfit_index(path: Path) -> MpirnaError:
    """Return the error for a file whose index is missing or does not fit it."""
    return MpirnaError(f"{path}: its index is missing or does not fit it. Make one with 'tabix -f -p vcf'.")


def check_gvcf(path: Path, genome: Genome) -> list[str]:
    """Check a user's gVCF file and its index, which are read where they lie, and return warnings."""
    check_is_on_disk(path, "a gVCF file must be on disk. Copy it there with its index.")
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(END_OF_FILE)))
        if file.read() != END_OF_FILE:
            raise MpirnaError(f"{path}: it is truncated, or not compressed with bgzip. Copy it again, or use bgzip.")
    header = header_of(path)
    declares_non_ref = any(line.startswith(b"##ALT=<ID=NON_REF") for line in header)
    # The #CHROM line of a file with one sample has ten columns.
    if not declares_non_ref or header[-1].count(b"\t") != 9:
        raise MpirnaError(
            f"{path}: not a gVCF file of one sample. Name one from 'mpirna call --gvcf' or HaplotypeCaller."
        )
    try:
        with open_indexed(path) as file:
            foreign = [name for name in file.contigs if name.encode() not in genome.start_of]
    except OSError as error:
        raise unfit_index(path) from error
    if foreign:
        raise MpirnaError(f"{path}: {contig_mismatch(foreign, genome)}")
    warnings = check_declared_lengths(path, declared_lengths(b"".join(header)), genome)
    # Only the file's start is checked, or every rerun would read all of a cohort.
    first_batch = next((batch for batch in read_gvcf(path, genome) if len(batch.sites)), None)
    if first_batch is not None:
        first = first_batch.sites[0]
        if first not in read_by_index(path, np.array([[first, first + 1]]), genome).sites:
            raise unfit_index(path)
    return warnings
