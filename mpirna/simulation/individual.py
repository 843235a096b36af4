"""A diploid individual: planted variants and the two haplotypes that carry them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pysam

from mpirna.formats.arrays import Bytes, Ints
from mpirna.formats.genome import Genome

BASES_PER_SNP = 1000
BASES_PER_INDEL = 8000
LONGEST_INDEL = 6
SLOT = 25
"""At most one variant is planted in each stretch of this many bases, so that none overlap."""
_GENOTYPES = [(True, True), (True, False), (False, True)]
"""The equally likely values of `Variant.on_haplotype`."""


@dataclass(frozen=True)
class Variant:
    """A planted variant, and which of the two haplotypes carry it."""

    site: int
    ref: bytes
    alt: bytes
    on_haplotype: tuple[bool, bool]


@dataclass(frozen=True)
class Haplotype:
    """The genome's bases with one haplotype's variants applied."""

    bases: Bytes
    variant_sites: Ints
    shifts: Ints
    """Entry i is the number of bases that the first i variants add, which is negative if they delete more."""

    def lift_over(self, sites: Ints) -> Ints:
        """Return where these sites of the reference lie in `bases`. A deleted site lands just before its deletion."""
        return sites + self.shifts[np.searchsorted(self.variant_sites, sites)]


def plant_variants(genome: Genome, rng: np.random.Generator) -> list[Variant]:
    """Return random SNPs and left-aligned indels, a third of them homozygous."""
    rate = 1 / BASES_PER_SNP + 1 / BASES_PER_INDEL
    slots = np.flatnonzero(rng.random(genome.size // SLOT) < rate * SLOT)
    sites = slots * SLOT + rng.integers(0, SLOT - LONGEST_INDEL - 1, len(slots))
    snp_share = 1 / BASES_PER_SNP / rate
    variants = []
    for site in sites.tolist():
        context = genome.bases[site : site + LONGEST_INDEL + 1].tobytes()
        has_other_characters = bool(context.translate(None, b"ACGT"))
        is_in_padding = site < genome.starts[0]
        if is_in_padding or has_other_characters:
            continue
        ref = alt = context[:1]
        other_bases = b"ACGT".replace(ref, b"")
        other_base = bytes([other_bases[rng.integers(3)]])
        # An indel is left-aligned if its last base differs from the base before it, so all indels here end that way.
        deletable = [length for length in range(2, len(context) + 1) if context[length - 1] != context[0]]
        if rng.random() < snp_share:
            alt = other_base
        elif deletable and rng.random() < 0.5:
            ref = context[: rng.choice(deletable)]
        else:
            alt += random_bases(int(rng.integers(LONGEST_INDEL)), rng).tobytes() + other_base
        on_haplotype = _GENOTYPES[rng.integers(len(_GENOTYPES))]
        variants.append(Variant(site, ref, alt, on_haplotype))
    return variants


def random_bases(count: int, rng: np.random.Generator) -> Bytes:
    return np.frombuffer(b"ACGT", np.uint8)[rng.integers(0, 4, count)]


def build_haplotype(genome: Genome, variants: Sequence[Variant], which: int) -> Haplotype:
    """Apply the variants that lie on haplotype `which`, which is 0 or 1, to the genome."""
    carried = [variant for variant in variants if variant.on_haplotype[which]]
    pieces: list[bytes] = []
    next_site = 0
    for variant in carried:
        pieces.append(genome.bases[next_site : variant.site].tobytes())
        pieces.append(variant.alt)
        next_site = variant.site + len(variant.ref)
    pieces.append(genome.bases[next_site:].tobytes())
    bases = np.frombuffer(b"".join(pieces), np.uint8)
    variant_sites = np.array([variant.site for variant in carried], np.int64)
    length_changes = [len(variant.alt) - len(variant.ref) for variant in carried]
    return Haplotype(bases, variant_sites, np.cumsum([0, *length_changes]))


def write_variants(path: Path, genome: Genome, variants: Sequence[Variant], infos: Sequence[str]) -> None:
    """Write the variants as an indexed `.vcf.gz` file. `infos` has each one's INFO column."""
    lines = ["##fileformat=VCFv4.2"]
    lines += [f"##contig=<ID={name},length={n}>" for name, n in zip(genome.names, genome.lengths, strict=True)]
    lines += [
        '##INFO=<ID=EXONIC,Number=0,Type=Flag,Description="In an exon of a simulated transcript">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tplanted",
    ]
    contigs = genome.contigs_at(np.array([variant.site for variant in variants], np.int64))
    for variant, contig, info in zip(variants, contigs, infos, strict=True):
        locus = f"{genome.names[contig]}\t{variant.site - genome.starts[contig] + 1}"
        genotype = "1/1" if all(variant.on_haplotype) else "0/1"
        lines.append(f"{locus}\t.\t{variant.ref.decode()}\t{variant.alt.decode()}\t.\t.\t{info}\tGT\t{genotype}")
    plain = path.with_suffix("")
    plain.write_text("\n".join(lines) + "\n")
    pysam.tabix_index(str(plain), preset="vcf", force=True)
