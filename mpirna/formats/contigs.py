"""One rule for whether the contigs that a file names are the genome's."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.genome import Genome, bare_name, contig_mismatch

RULE_VERSION = 2
"""The rule's version. It rises when the rule gets stricter, so that a file which passed once is judged again."""
_SHARE_OF_SCAFFOLDS = 0.05
"""Contigs that make up less than this share of the genome are taken for mere scaffolds and spike-ins."""


def check_contigs(
    path: Path, records: Mapping[str, int], genome: Genome, unit: str, is_catalogue: bool = False
) -> list[str]:
    """Refuse a file whose contigs do not fit the genome, and otherwise return warnings about records that are dropped.

    `records` has the file's number of records on each contig, and `unit` is what messages call them.

    Most records may lie on contigs that the genome lacks, as with a genome of one chromosome, unless the file and the
    genome share no more than scaffolds and spike-ins. No record may lie on a contig that the genome has under another
    name, since the two need not have the same bases. A catalogue of known variants is incomplete anyway, so it may
    lose less than half of its records in that way.
    """
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    foreign = Counter({name: count for name, count in records.items() if name not in lengths})
    if not foreign:
        return []
    foreign_names = [name for name, _ in foreign.most_common()]
    bare_names = set(map(bare_name, foreign_names))
    misnamed = [name for name in lengths if bare_name(name) in bare_names]

    shared_bases = sum(lengths.get(name, 0) for name in records)
    missed_bases = sum(lengths[name] for name in misnamed if name not in records)
    needed_bases = max(missed_bases, _SHARE_OF_SCAFFOLDS * sum(lengths.values()))
    is_mostly_foreign = 2 * foreign.total() >= sum(records.values())
    if is_mostly_foreign and shared_bases < needed_bases:
        raise MpirnaError(f"{path}: {contig_mismatch(foreign_names, genome)}")

    if misnamed and not is_catalogue:
        in_genome = misnamed[0]
        in_file = next(name for name in foreign_names if bare_name(name) == bare_name(in_genome))
        others = f" So it is with {len(misnamed) - 1:,} more contig(s)." if len(misnamed) > 1 else ""
        raise MpirnaError(
            f"{path}: {foreign[in_file]:,} {unit} are on {in_file}, which the genome calls {in_genome}.{others} "
            f"Give both files one name for it, or remove those {unit}."
        )

    examples = ", ".join(foreign_names[:3])
    hint = f" The genome has {misnamed[0]}: check the 'chr' prefix and the spelling." if misnamed else ""
    return [f"{path}: dropped {foreign.total():,} {unit} on contigs that the genome lacks, like {examples}.{hint}"]


def contigs_in(block: bytes) -> Counter[str]:
    """Count the records on each contig in a block of whole lines of a VCF file."""
    contig_and_tab = block[: block.find(b"\t") + 1]
    first_contig = contig_and_tab[:-1]
    line_count = block.count(b"\n")
    # Nearly every block of a sorted file has one contig.
    starts_with_record = first_contig.isascii() and contig_and_tab[:1].isalnum()
    if starts_with_record and block.count(b"\n" + contig_and_tab) == line_count - 1:
        return Counter({first_contig.decode(): line_count})
    records = (line for line in block.split(b"\n") if line.strip() and line[:1] != b"#")
    names = Counter(record.partition(b"\t")[0] for record in records)
    return Counter({name.decode(errors="replace"): count for name, count in names.items()})
