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
"""Genotypes. The second and third are 0|1 and 1|0."""
_CARRIED = np.dtype([("row", "<i4"), ("phase_set", "<i4"), ("genotype", "u1")])
_GENOTYPES_AT_ONCE = 1 << 24
_TOLERATED_MISFITS = 0.05


@dataclass(frozen=True)
class Snps:
    """At distinct sites, in order."""

    sites: Ints
    alts: Bytes
    ids: NDArray[np.bytes_]

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(*(np.asarray(np.load(folder / f"{field.name}.npy", mmap_mode="r")) for field in fields(Snps)))

    def take(self, which: Ints | Mask) -> Self:
        return type(self)(*(column[which] for column in vars(self).values()))

    def __len__(self) -> int:
        return len(self.sites)

    def described(self, genome: Genome) -> list[tuple[str, int, str, str, str]]:
        """As VCF's first five columns."""
        contigs = genome.contigs_at(self.sites)
        columns = contigs, self.sites - genome.starts[contigs] + 1, self.ids, genome.bases[self.sites], self.alts
        return [
            (genome.names[contig], position, name.decode(errors="replace") or ".", chr(ref), chr(alt))
            for contig, position, name, ref, alt in zip(*(column.tolist() for column in columns), strict=True)
        ]


@dataclass(frozen=True)
class Genotypes(Snps):
    """One individual's."""

    genotypes: Bytes
    phase_sets: NDArray[np.int32]

    @classmethod
    def of(cls, folder: Path, number: int) -> Self:
        """At all sites of the file that `read_snps` was given, for the sample at that place in its `samples`."""
        snps, carried = Snps.open(folder), np.fromfile(folder / f"{number}.genotypes", _CARRIED)
        places = np.load(folder / "places.npy", mmap_mode="r")[carried["row"]]
        genotypes, phase_sets = np.zeros(len(snps) + 1, np.uint8), np.zeros(len(snps) + 1, np.int32)
        genotypes[places], phase_sets[places] = carried["genotype"], carried["phase_set"]
        return cls(snps.sites, snps.alts, snps.ids, genotypes[:-1], phase_sets[:-1])

    @property
    def heterozygous(self) -> Self:
        return self.take(np.isin(self.genotypes, (ALT_SECOND, ALT_FIRST, UNPHASED)))


def samples_in(vcf: Path, flag: str) -> list[str]:
    for block in line_blocks(vcf) if is_vcf(vcf) else ():
        if (at := (b"\n" + block).find(b"\n#CHROM\t")) >= 0:
            return block[at:].partition(b"\n")[0].decode(errors="replace").rstrip().split("\t")[9:]
    raise MpirnaError(f"{vcf}: it has no VCF header. {flag} takes a VCF file; convert BCF with 'bcftools view'.")


def read_snps(vcf: Path, samples: Sequence[int], genome: Genome, folder: Path) -> list[str]:
    """Fill `folder`, and return warnings. With `samples`, which are places in order, filtered records are left out."""
    spans = dict(zip(genome.start_of, zip(genome.starts.tolist(), genome.lengths.tolist(), strict=True), strict=True))
    parts, waiting = list[Snps](), list[Rows]()
    contigs, lines, seen, misfits, kept = Counter[str](), 0, 0, 0, 0
    for block in line_blocks(vcf):
        try:
            rows, ids, genotypes, phase_sets = _snps.scan(block, spans, np.array(samples, np.int64))
        except ValueError as error:
            index, fault = error.args
            raise MpirnaError(
                f"{vcf}, line {lines + index + 1:,}: {fault}. Repair it or fetch the file again."
            ) from None
        sites, refs, alts, passes = rows.T
        fits = (sites >= 0) & (genome.bases[sites] == refs)
        good = fits & (alts != refs) & ((passes > 0) | (not samples))
        width = int(np.strings.str_len(ids).max(initial=1))
        parts.append(Snps(sites[good], alts[good].astype(np.uint8), ids[good].astype(f"S{width}")))
        waiting.append(table := np.empty((good.sum(), len(samples)), _CARRIED))
        table["row"] = np.arange(kept, kept + len(table))[:, None]
        table["genotype"], table["phase_set"] = genotypes[good], phase_sets[good]
        if (kept + len(table) - waiting[0]["row"].min(initial=kept)) * len(samples) > _GENOTYPES_AT_ONCE:
            _append_genotypes(waiting, folder)
        contigs.update(contigs_in(block))
        lines, seen, misfits, kept = (
            lines + block.count(b"\n"),
            seen + len(rows),
            misfits + (~fits).sum(),
            kept + len(table),
        )
    _append_genotypes(waiting, folder)
    warnings = check_contigs(vcf, contigs, genome, "records")
    problem = f"{vcf}: {misfits:,} of {seen:,} SNPs' REF alleles are not the genome's bases"
    if 2 * misfits > seen:
        raise MpirnaError(f"{problem}. Use a file that was made for the same build of the genome.")
    if not kept:
        raise MpirnaError(f"{vcf}: it has no {'passing ' if samples else ''}SNP of two alleles. Give another file.")
    _save_distinct(parts, folder)
    return [*warnings, f"{problem}, and are left out."] if misfits > _TOLERATED_MISFITS * seen else warnings


def _append_genotypes(waiting: list[Rows], folder: Path) -> None:
    for number, column in enumerate(np.concatenate(waiting).T if waiting else ()):
        with (folder / f"{number}.genotypes").open("ab") as file:
            file.write(column[column["genotype"] != HOM_REF].tobytes())
    waiting.clear()


def _save_distinct(parts: Sequence[Snps], folder: Path) -> None:
    """A site whose records have several ALT alleles is left out. Each row's place is saved, or -1 if it has none."""
    snps = Snps(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Snps)))
    changes, firsts = np.unique(snps.sites << 8 | snps.alts, return_index=True)
    is_crowded = np.diff(changes >> 8, prepend=-1, append=-1) == 0
    chosen, places = firsts[~(is_crowded[:-1] | is_crowded[1:])], np.full(len(snps), -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    for name, column in {**vars(snps.take(chosen)), "places": places}.items():
        np.save(folder / f"{name}.npy", column)
