"""The rows of variants.tsv."""

from urllib.parse import unquote

from mpirna.genomics.calling.record import Call

COLUMNS = (
    *("sample", "contig", "position", "id", "ref", "alt", "filter", "quality", "gene", "effect", "protein_change"),
    *("transcript", "genotype", "zygosity", "depth", "ref_depth", "alt_depth", "other_effects"),
)
_GRAVEST_FIRST = (
    "splice_acceptor splice_donor stop_gained frameshift stop_lost start_lost inframe_insertion inframe_deletion "
    "inframe_altering missense splice_region start_retained stop_retained synonymous coding_sequence 5_prime_utr "
    "3_prime_utr non_coding intron"
)
_RANKS = {effect: rank for rank, effect in enumerate(_GRAVEST_FIRST.split())}


def table_row(sample: str, record: bytes) -> list[str | int]:
    """With the gravest consequence. The genotype is in bases, since a spreadsheet would make a date of 1/1."""
    call = Call(record)
    (genotype,), alleles = call.genotypes(), [call.ref, *call.alts]
    entries = ([*map(unquote, entry.split("|")), *[""] * 5] for entry in call.info.get("BCSQ", "").split(","))
    worst, *others = sorted(entries, key=lambda own: min(_RANKS.get(name, len(_RANKS)) for name in own[0].split("&")))
    effect, gene, transcript, _, _, change = worst[:6]
    also = dict.fromkeys(f"{own[1]}: {own[0]}" for own in others if own[:2] != worst[:2])
    bases = "/".join(alleles[n] for n in genotype.alleles)
    zygosity = "heterozygous" if genotype.is_heterozygous else "homozygous" if genotype.alleles else ""
    depths = genotype.depth, sum(genotype.depths[:1]), sum(genotype.depths[1:])
    contig, position, name, ref, alt, quality, filters = call.fields[:7]
    place = sample, contig, position, name, ref, alt, filters, quality
    return [*place, gene, effect or "intergenic", change, transcript, bases, zygosity, *depths, "; ".join(also)]
