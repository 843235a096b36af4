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
_CONSEQUENCE_FIELDS = 6
"""The fields of a BCSQ entry that are read: effect, gene, transcript, biotype, strand and protein change."""


def table_row(sample: str, record: bytes) -> list[str | int]:
    """Return the row of COLUMNS for a record with one sample. It describes the gravest consequence."""
    call = Call(record)
    (genotype,) = call.genotypes()
    alleles = [call.ref, *call.alts]

    consequences = map(_fields_of, call.info.get("BCSQ", "").split(","))
    gravest, *others = sorted(consequences, key=_rank_of)
    effect, gene, transcript, _, _, protein_change = gravest[:_CONSEQUENCE_FIELDS]
    # Each other pair of gene and effect is listed once.
    other_effects = dict.fromkeys(f"{other[1]}: {other[0]}" for other in others if other[:2] != gravest[:2])

    # The genotype is given in bases, since a spreadsheet would make a date of 1/1.
    bases = "/".join(alleles[number] for number in genotype.alleles)
    if genotype.is_heterozygous:
        zygosity = "heterozygous"
    elif genotype.alleles:
        zygosity = "homozygous"
    else:
        zygosity = ""
    ref_depth = sum(genotype.depths[:1])
    alt_depth = sum(genotype.depths[1:])

    contig, position, name, ref, alt, quality, filters = call.fields[:7]
    call_columns = (sample, contig, position, name, ref, alt, filters, quality)
    effect_columns = (gene, effect or "intergenic", protein_change, transcript)
    genotype_columns: tuple[str | int, ...] = (bases, zygosity, genotype.depth, ref_depth, alt_depth)
    return [*call_columns, *effect_columns, *genotype_columns, "; ".join(other_effects)]


def _fields_of(consequence: str) -> list[str]:
    """Return the fields of one BCSQ entry, padded with empty ones because an entry may stop after the first."""
    fields = [unquote(field) for field in consequence.split("|")]
    return fields + [""] * (_CONSEQUENCE_FIELDS - 1)


def _rank_of(consequence: list[str]) -> int:
    """Return the rank of the gravest effect in a BCSQ entry. An unknown effect ranks last."""
    return min(_RANKS.get(effect, len(_RANKS)) for effect in consequence[0].split("&"))
