"""What a lane's first reads say of barcodes: whether they fit the chemistry, or whether there are any."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing

from mpirna.errors import MpirnaError
from mpirna.formats import barcodes
from mpirna.formats.fastq import INSPECTED_READS, Lane, head_chunks
from mpirna.genomics.molecules.barcode_list import BarcodeList
from mpirna.options.chemistry import CHEMISTRIES, Layout

LEAST_LISTED_SHARE = 0.3
"""A tenth of one 10x kit's barcodes are in another's list."""
_LONGEST_INDEX_READ, _SHORTEST_CDNA, _LONGEST_BARCODE_READ = 12, 20, 32
_GLANCED_READS, _FEWEST_TO_JUDGE = 200, 50
_SHORTEST_BARCODE, _LEAST_RECURRING_SHARE = 12, 0.05
_AFTER_UMI = (b"TTTTTTTT", b"TTTCTTAT")
"""The primer's poly-T, and the switch oligo of 5' kits."""

Mate = Sequence[bytes]


def check_barcode_reads(lane: Lane, layout: Layout, listed: BarcodeList | None, chemistry: str | None) -> None:
    """`chemistry` is None if the user gave the layout."""
    if not lane.is_paired:
        raise MpirnaError(f"{lane.files[0]}: a droplet library needs two files. Give R1 (barcodes), then R2 (cDNA).")
    first, second = mates = _first_reads(lane, INSPECTED_READS)
    lengths, files = list(map(_usual_length, mates)), (lane.files[0], lane.files[-1])
    for file, length, least in zip(files, lengths, (layout.bases, _SHORTEST_CDNA), strict=True):
        if length < least and length <= _LONGEST_INDEX_READ:
            raise MpirnaError(f"{file}: its reads have {length} bases, like an index read (I1, I2). Give R1 and R2.")
    matched, is_swapped = "", layout.bases <= lengths[1] <= _LONGEST_BARCODE_READ < lengths[0]
    if listed:
        share, other_share = (_listed_share(reads, layout, listed) for reads in mates)
        matched = f" {share:.0%} of its first {len(first):,} reads have a listed barcode."
        is_swapped = share < LEAST_LISTED_SHARE <= other_share
        matched = f"{matched[:-1]}, but {other_share:.0%} of {files[1]}'s." if is_swapped else matched
    if is_swapped:
        raise MpirnaError(f"{files[0]}: the files look swapped.{matched} Give the barcode reads first.")
    if (bases := _other_layout(first, lengths[0], layout, chemistry)) != layout.bases:
        fitting = [name for name, own in CHEMISTRIES.items() if Layout.of(own.layout).bases == bases]
        raise MpirnaError(
            f"{files[0]}: its reads have {bases} bases of barcode and UMI, not {layout.bases}.{matched} "
            f"Try {f'--chemistry {_or(fitting)}, or ' if fitting else ''}another --barcode-layout."
        )
    if listed and share < LEAST_LISTED_SHARE and len(second) >= _FEWEST_TO_JUDGE:
        raise MpirnaError(f"{files[0]}: only{matched} Give the --whitelist and the --chemistry of this library's kit.")


def refuse_barcode_reads(lane: Lane) -> None:
    """For a run that takes the lane for bulk reads."""
    for mate, reads in enumerate(_first_reads(lane, _GLANCED_READS)):
        is_short = len(set(map(len, reads))) == 1 and _SHORTEST_CDNA <= len(reads[0]) <= _LONGEST_BARCODE_READ
        if is_short or any(_share_with(reads, at, *_AFTER_UMI) > 0.5 for at in (20, 26, 28)):
            share = _recurring_share(_first_reads(lane, INSPECTED_READS)[mate])
            if share >= _LEAST_RECURRING_SHARE:
                raise MpirnaError(
                    f"{lane.files[min(mate, len(lane.files) - 1)]}: these look like the barcode reads of a droplet "
                    f"library: {share:.0%} of the first start as another does, but go on differently. "
                    "Add --chemistry and --whitelist, or --chemistry none if they are not."
                )


def _first_reads(lane: Lane, count: int) -> list[Mate]:
    with closing(head_chunks([lane], count)) as chunks:
        return [data.upper().split(b"\n")[1::4] for data in next(chunks).checked().mates]


def _usual_length(reads: Mate) -> int:
    return sorted(map(len, reads))[len(reads) // 2]


def _listed_share(reads: Mate, layout: Layout, listed: BarcodeList) -> float:
    codes = barcodes.of_lines(b"".join(read[layout.barcode.start : layout.barcode.stop] + b"\n" for read in reads))
    return float((listed.places_of(codes) >= 0).mean())


def _share_with(reads: Mate, at: int, *texts: bytes) -> float:
    return sum(read.startswith(texts, at) for read in reads) / len(reads)


def _other_layout(reads: Mate, length: int, layout: Layout, chemistry: str | None) -> int:
    """The bases that barcode and UMI seem to take. 10x's take 26 or 28, and are followed by TT."""
    if length < layout.bases:
        return length
    if not (chemistry and chemistry.startswith("10x") and length >= 28 and len(reads) >= _FEWEST_TO_JUDGE):
        return layout.bases
    if _share_with(reads, 26, b"TT") > 0.5:
        return 26
    is_varied = max(Counter(read[26:28] for read in reads).values()) < len(reads) / 2
    return 28 if is_varied and (length == 28 or _share_with(reads, 28, *_AFTER_UMI) > 0.5) else layout.bases


def _recurring_share(reads: Mate) -> float:
    """Of reads that start as an earlier one does, but then differ by more than errors would explain."""
    by_start = defaultdict[bytes, list[bytes]](list)
    for read in reads:
        by_start[read[:_SHORTEST_BARCODE]].append(read[_SHORTEST_BARCODE:28])
    differences = (sum(map(int.__ne__, own[0], other)) for own in by_start.values() for other in own[1:])
    return sum(count > 3 for count in differences) / len(reads)


def _or(names: Sequence[str]) -> str:
    return " or ".join(names)
