"""What a lane's first reads say of barcodes: whether they fit the chemistry, or whether there are any."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing

from mpirna.errors import MpirnaError
from mpirna.formats import barcodes
from mpirna.formats.fastq import INSPECTED_READS, Lane, head_chunks
from mpirna.genomics.molecules.barcode_list import BarcodeList
from mpirna.options.chemistry import CHEMISTRIES, Layout

MIN_LISTED_SHARE = 0.3
"""A tenth of one 10x kit's barcodes are in another's list."""
_LONGEST_INDEX_READ, _SHORTEST_BARCODE_READ, _LONGEST_BARCODE_READ = 12, 20, 32
_GLANCED_READS, _MIN_TO_JUDGE = 200, 50
_SHORTEST_BARCODE, _MIN_RECURRING_SHARE = 12, 0.05
_AFTER_UMI = (b"TTTTTTTT", b"TTTCTTAT")
"""The primer's poly-T, and the switch oligo of 5' kits."""

Mate = Sequence[bytes]


def check_barcode_reads(
    lane: Lane, layout: Layout, listed: BarcodeList | None, chemistry: str | None, shortest_cdna: int
) -> None:
    """`chemistry` is None if the user gave the layout."""
    if not lane.is_paired:
        raise MpirnaError(f"{lane.files[0]}: a droplet library needs two files. Give R1 (barcodes), then R2 (cDNA).")
    mates, files = _first_reads(lane, INSPECTED_READS), (lane.files[0], lane.files[-1])
    lengths, is_enough = list(map(_usual_length, mates)), len(mates[0]) >= _MIN_TO_JUDGE
    for file, length, least in zip(files, lengths, (layout.bases, _SHORTEST_BARCODE_READ), strict=True):
        if length < least and length <= _LONGEST_INDEX_READ:
            raise MpirnaError(f"{file}: its reads have {length} bases, like an index read (I1, I2). Give R1 and R2.")
    matched, share, is_swapped = "", 1.0, layout.bases <= lengths[1] <= _LONGEST_BARCODE_READ < lengths[0]
    if listed:
        share, other_share = (_listed_share(reads, layout, listed) for reads in mates)
        is_swapped = share < MIN_LISTED_SHARE <= other_share
        matched = f" {share:.0%} of its first {len(mates[0]):,} reads have a listed barcode"
        matched += f", but {other_share:.0%} of {files[1]}'s." if is_swapped else "."
    if is_swapped:
        raise MpirnaError(f"{files[0]}: the files look swapped.{matched} Give the barcode reads first.")
    if misfit := _misfit(mates[0], lengths[0], layout, chemistry if is_enough else None):
        raise MpirnaError(f"{files[0]}: {misfit[0]}.{matched} {misfit[1]}.")
    if share < MIN_LISTED_SHARE and is_enough:
        raise MpirnaError(f"{files[0]}: only{matched} Give the --whitelist and the --chemistry of this library's kit.")
    if lengths[1] < shortest_cdna:
        raise MpirnaError(
            f"{files[1]}: its reads have {lengths[1]} bases, and Cell Ranger's settings align none under "
            f"{shortest_cdna}. Give the cDNA reads, or lower --outFilterScoreMin in --star-args."
        )


def refuse_barcode_reads(lane: Lane, fix: str) -> None:
    """For a run that takes the lane for bulk reads."""
    for mate, reads in enumerate(_first_reads(lane, _GLANCED_READS)):
        is_short = len(set(map(len, reads))) == 1 and _SHORTEST_BARCODE_READ <= len(reads[0]) <= _LONGEST_BARCODE_READ
        if is_short or any(_share_with(reads, at, *_AFTER_UMI) > 0.5 for at in (20, 26, 28)):
            share = _recurring_share(_first_reads(lane, INSPECTED_READS)[mate])
            if share >= _MIN_RECURRING_SHARE:
                raise MpirnaError(
                    f"{lane.files[min(mate, len(lane.files) - 1)]}: these look like the barcode reads of a droplet "
                    f"library: {share:.0%} of the first start as another does, but go on differently. "
                    f"{fix}, or --chemistry none if they are not."
                )


def _first_reads(lane: Lane, count: int) -> list[Mate]:
    with closing(head_chunks([lane], count)) as chunks:
        return [data.upper().split(b"\n")[1::4] for data in next(chunks).checked().mates]


def _usual_length(reads: Mate) -> int:
    return sorted(map(len, reads))[len(reads) // 2]


def _listed_share(reads: Mate, layout: Layout, listed: BarcodeList) -> float:
    codes = barcodes.of_lines(b"".join(read[layout.barcode.start : layout.barcode.stop] + b"\n" for read in reads))
    return float((listed.indices_of(codes) >= 0).mean())


def _share_with(reads: Mate, at: int, *texts: bytes) -> float:
    return sum(read.startswith(texts, at) for read in reads) / len(reads)


def _misfit(reads: Mate, length: int, layout: Layout, chemistry: str | None) -> tuple[str, str] | None:
    """What speaks against the layout, and the fix."""
    if chemistry == "dropseq" and length >= 26:
        share = sum(read.count(b"T", 21, 26) for read in reads) / (5 * len(reads))
        if share < 0.5:
            fix = "Give this library's --chemistry, or else --barcode-layout C12U8"
            return f"only {share:.0%} of the bases after the UMI are T, where Drop-seq has poly-T", fix
    is_10x = (chemistry or "").startswith("10x") and length >= 28
    bases = (_bases_of_10x(reads, length) if is_10x else None) or min(length, layout.bases)
    if bases == layout.bases:
        return None
    fitting = " or ".join(name for name, own in CHEMISTRIES.items() if Layout.of(own.layout).bases == bases)
    fix = f"Try --chemistry {fitting}, or another --barcode-layout" if fitting else "Try another --barcode-layout"
    return f"its reads have {bases} bases of barcode and UMI, not {layout.bases}", fix


def _bases_of_10x(reads: Mate, length: int) -> int | None:
    """Barcode and UMI take 26 or 28, and TT follows them. None if the reads do not tell."""
    if _share_with(reads, 26, b"TT") > 0.5:
        return 26
    is_varied = max(Counter(read[26:28] for read in reads).values()) < len(reads) / 2
    return 28 if is_varied and (length == 28 or _share_with(reads, 28, *_AFTER_UMI) > 0.5) else None


def _recurring_share(reads: Mate) -> float:
    """Of reads that start as an earlier one does, but then differ by more than errors would explain."""
    by_start = defaultdict[bytes, list[bytes]](list)
    for read in reads:
        by_start[read[:_SHORTEST_BARCODE]].append(read[_SHORTEST_BARCODE:28])
    differences = (sum(map(int.__ne__, own[0], other)) for own in by_start.values() for other in own[1:])
    return sum(count > 3 for count in differences) / len(reads)
