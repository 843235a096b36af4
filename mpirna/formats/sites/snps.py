"""SNPs of two alleles from a user's VCF file, and its samples' genotypes, in a folder of arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Bytes, Ints, Mask, Rows
from mpirna.formats.contigs import check_contigs, contigs_in
from mpirna.formats.files import line_blocks
from mpirna.formats.genome import Genome
from mpirna.formats.sites import _snps
from mpirna.formats.sites.known_sites import is_vcf

HOM_REF, ALT_SECOND, ALT_FIRST, UNPHASED, HOM_ALT, MISSING = range(6)
"""The codes of genotypes. ALT_SECOND is 0|1, ALT_FIRST is 1|0, and UNPHASED is 0/1."""
_CARRIED = np.dtype([("row", "<i4"), ("phase_set", "<i4"), ("genotype", "u1")])
"""An entry of a sample's file, which has all genotypes but HOM_REF. `row` counts the SNPs in the order of reading."""
_GENOTYPES_AT_ONCE = 1 << 24
"""Genotypes are written to their files when more than this many wait in memory."""
_TOLERATED_MISFITS = 0.05
"""The share of SNPs whose REF may differ from the genome without a warning."""
_FIRST_SAMPLE_COLUMN = 9


@dataclass(frozen=True)
class Snps:
    """SNPs at distinct sites, in order."""

    sites: Ints
    alts: Bytes
    ids: NDArray[np.bytes_]

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Map the arrays that `read_snps` wrote into `folder`."""
        return cls(*(np.asarray(np.load(folder / f"{field.name}.npy", mmap_mode="r")) for field in fields(Snps)))

    def take(self, which: Ints | Mask) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.sites)

    def described(self, genome: Genome) -> list[tuple[str, int, str, str, str]]:
        """Return VCF's first five columns for each SNP."""
        contigs = genome.contigs_at(self.sites)
        positions = self.sites - genome.starts[contigs] + 1
        refs = genome.bases[self.sites]
        columns = (contigs, positions, self.ids, refs, self.alts)
        return [
            (genome.names[contig], position, name.decode(errors="replace") or ".", chr(ref), chr(alt))
            for contig, position, name, ref, alt in zip(*(column.tolist() for column in columns), strict=True)
        ]


@dataclass(frozen=True)
class Genotypes(Snps):
    """SNPs with one individual's genotypes."""

    genotypes: Bytes
    phase_sets: NDArray[np.int32]

    @classmethod
    def of(cls, folder: Path, number: int) -> Self:
        """Return a sample's genotypes at all SNPs in `folder`. `number` indexes the `samples` given to `read_snps`."""
        snps = Snps.open(folder)
        carried = np.fromfile(folder / f"{number}.genotypes", _CARRIED)
        indices = np.load(folder / "places.npy", mmap_mode="r")[carried["row"]]
        # A row that was left out has the index -1, and so goes to a spare entry at the end.
        genotypes = np.zeros(len(snps) + 1, np.uint8)
        phase_sets = np.zeros(len(snps) + 1, np.int32)
        genotypes[indices] = carried["genotype"]
        phase_sets[indices] = carried["phase_set"]
        return cls(snps.sites, snps.alts, snps.ids, genotypes[:-1], phase_sets[:-1])

    @property
    def heterozygous(self) -> Self:
        return self.take(np.isin(self.genotypes, (ALT_SECOND, ALT_FIRST, UNPHASED)))


def samples_in(vcf: Path, flag: str) -> list[str]:
    """Return the names of the file's samples. `flag` is the option that named the file, for the message."""
    if is_vcf(vcf):
        for block in line_blocks(vcf):
            line_start = (b"\n" + block).find(b"\n#CHROM\t")
            if line_start >= 0:
                line = block[line_start:].partition(b"\n")[0]
                columns = line.decode(errors="replace").rstrip().split("\t")
                return columns[_FIRST_SAMPLE_COLUMN:]
    raise MpirnaError(f"{vcf}: it has no VCF header. {flag} takes a VCF file; convert BCF with 'bcftools view'.")


def read_snps(vcf: Path, samples: Sequence[int], genome: Genome, folder: Path) -> list[str]:
    """Fill `folder` with the file's SNPs and with the genotypes of its `samples`, and return warnings.

    `samples` are indices among the file's samples, in rising order. If there are any, filtered records are left out.
    """
    starts_and_lengths = zip(genome.starts.tolist(), genome.lengths.tolist(), strict=True)
    spans = dict(zip(genome.start_of, starts_and_lengths, strict=True))
    parts: list[Snps] = []
    waiting: list[Rows] = []
    contigs = Counter[str]()
    lines_before = 0
    seen = 0
    misfits = 0
    kept = 0
    for block in line_blocks(vcf):
        try:
            rows, ids, genotypes, phase_sets = _snps.scan(block, spans, np.array(samples, np.int64))
        except ValueError as error:
            index, fault = error.args
            raise MpirnaError(
                f"{vcf}, line {lines_before + index + 1:,}: {fault}. Repair it or fetch the file again."
            ) from None
        sites, refs, alts, passes = rows.T
        fits = (sites >= 0) & (genome.bases[sites] == refs)
        is_kept = fits & (alts != refs) & ((passes > 0) | (not samples))
        id_width = int(np.strings.str_len(ids).max(initial=1))
        parts.append(Snps(sites[is_kept], alts[is_kept].astype(np.uint8), ids[is_kept].astype(f"S{id_width}")))

        table = np.empty((is_kept.sum(), len(samples)), _CARRIED)
        waiting.append(table)
        table["row"] = np.arange(kept, kept + len(table))[:, None]
        table["genotype"] = genotypes[is_kept]
        table["phase_set"] = phase_sets[is_kept]
        waiting_rows = kept + len(table) - waiting[0]["row"].min(initial=kept)
        if waiting_rows * len(samples) > _GENOTYPES_AT_ONCE:
            _append_genotypes(waiting, folder)

        contigs.update(contigs_in(block))
        lines_before += block.count(b"\n")
        seen += len(rows)
        misfits += (~fits).sum()
        kept += len(table)
    _append_genotypes(waiting, folder)
    warnings = check_contigs(vcf, contigs, genome, "records")
    problem = f"{vcf}: {misfits:,} of {seen:,} SNPs' REF alleles are not the genome's bases"
    if 2 * misfits > seen:
        raise MpirnaError(f"{problem}. Use a file that was made for the same build of the genome.")
    if not kept:
        raise MpirnaError(f"{vcf}: it has no {'passing ' if samples else ''}SNP of two alleles. Give another file.")
    _save_distinct(parts, folder)
    if misfits > _TOLERATED_MISFITS * seen:
        return [*warnings, f"{problem}, and are left out."]
    return warnings


def _append_genotypes(waiting: list[Rows], folder: Path) -> None:
    """Append all genotypes but HOM_REF to each sample's file, and empty `waiting`."""
    if not waiting:
        return
    for number, column in enumerate(np.concatenate(waiting).T):
        with (folder / f"{number}.genotypes").open("ab") as file:
            file.write(column[column["genotype"] != HOM_REF].tobytes())
    waiting.clear()


def _save_distinct(parts: Sequence[Snps], folder: Path) -> None:
    """Save one SNP for each site, in order. A site whose records have several ALT alleles is left out.

    The array "places" has each row's index among the saved SNPs, or -1 if the row was left out.
    """
    snps = Snps(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Snps)))
    # A key has the ALT base in its low 8 bits, and the site above them.
    keys, first_rows = np.unique((snps.sites << 8) | snps.alts, return_index=True)
    repeats_site = np.diff(keys >> 8, prepend=-1, append=-1) == 0
    chosen = first_rows[~(repeats_site[:-1] | repeats_site[1:])]
    saved_indices = np.full(len(snps), -1, np.int32)
    saved_indices[chosen] = np.arange(len(chosen))
    for name, column in {**vars(snps.take(chosen)), "places": saved_indices}.items():
        np.save(folder / f"{name}.npy", column)
