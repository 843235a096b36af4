"""One rule for whether the contigs that a file names are the genome's."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.genome import Genome, bare_name, contig_mismatch

RULE_VERSION = 2
"""It rises when the rule gets stricter, so that a file which passed once is judged again."""
_SHARE_OF_SCAFFOLDS = 0.05


def check_contigs(
    path: Path, records: Mapping[str, int], genome: Genome, unit: str, is_catalogue: bool = False
) -> list[str]:
    """`records` has the file's number on each contig. Returns warnings.

    Most may lie on contigs that the genome lacks, as with a genome of one chromosome. But not if the two share no
    more than scaffolds and spike-ins. None may lie on a contig that the genome has under another name, since the two
    need not have the same bases. A catalogue of known variants is incomplete anyway, and may lose less than half so.
    """
    lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
    foreign = Counter({name: count for name, count in records.items() if name not in lengths})
    if not foreign:
        return []
    names = [name for name, _ in foreign.most_common()]
    bare = set(map(bare_name, names))
    misnamed = [name for name in lengths if bare_name(name) in bare]
    shared_bases = sum(lengths.get(name, 0) for name in records)
    missed_bases = sum(lengths[name] for name in misnamed if name not in records)
    needed_bases = max(missed_bases, _SHARE_OF_SCAFFOLDS * sum(lengths.values()))
    if 2 * foreign.total() >= sum(records.values()) and shared_bases < needed_bases:
        raise MpirnaError(f"{path}: {contig_mismatch(names, genome)}")
    if misnamed and not is_catalogue:
        ours = misnamed[0]
        theirs = next(name for name in names if bare_name(name) == bare_name(ours))
        others = f" So it is with {len(misnamed) - 1:,} more contig(s)." if len(misnamed) > 1 else ""
        raise MpirnaError(
            f"{path}: {foreign[theirs]:,} {unit} are on {theirs}, which the genome calls {ours}.{others} "
            f"Give both files one name for it, or remove those {unit}."
        )
    examples = ", ".join(names[:3])
    hint = f" The genome has {misnamed[0]}: check the 'chr' prefix and the spelling." if misnamed else ""
    return [f"{path}: dropped {foreign.total():,} {unit} on contigs that the genome lacks, like {examples}.{hint}"]


def contigs_in(block: bytes) -> Counter[str]:
    """The records on each contig, in whole lines of a VCF file."""
    first = block[: block.find(b"\t") + 1]
    lines = block.count(b"\n")
    # Nearly every block of a sorted file has one contig.
    if first[:-1].isascii() and first[:1].isalnum() and block.count(b"\n" + first) == lines - 1:
        return Counter({first[:-1].decode(): lines})
    names = Counter(line.partition(b"\t")[0] for line in block.split(b"\n") if line.strip() and line[:1] != b"#")
    return Counter({name.decode(errors="replace"): count for name, count in names.items()})
