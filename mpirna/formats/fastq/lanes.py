"""What the first reads of a sample's FASTQ files say of their layout and their qualities.

Lanes may differ, so each is judged by itself, unless it has too few reads for that.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.fastq import GLANCED_READS, Chunk, Lane, first_names, head_chunks
from mpirna.formats.fastq._fastq import are_mates_names
from mpirna.formats.fastq.qualities import QualityRange, telling_ranges

_LOWEST_SOLEXA, _USUAL_HIGHEST = b";K"
"""A quality below the first proves Phred+33, whose short reads stop near the second."""
_NAMES_FOR_LAYOUT, _MIN_NAMES = 200, 20


def inspect_lanes(files: Sequence[Sequence[Path]], first_group: int, quality_offset: int | None) -> list[Lane]:
    """Check each lane's first reads, and infer the layout, and the quality encoding if none is given."""
    for own in files:
        if len(own) == 2 and all(file.exists() for file in own) and own[0].samefile(own[1]):
            raise MpirnaError(f"{own[0]}: given as both mates. Name the R2 file second, or none for single-end.")
    names = [first_names(own[0], _NAMES_FOR_LAYOUT) for own in files]
    lanes = [
        Lane(tuple(own), first_group + n, 33, not names[n], is_interleaved)
        for n, (own, is_interleaved) in enumerate(zip(files, _interleaving(files, names), strict=True))
    ]
    ranges = [_quality_range(lane, is_known=bool(quality_offset)) for lane in lanes]
    layouts = {lane.is_paired: lane.files[0] for lane in lanes if not lane.is_empty}
    if len(layouts) > 1:
        raise MpirnaError(
            f"{layouts[True]} is paired, but {layouts[False]} single-end. Give their rows different names."
        )
    return [
        lane if lane.is_empty else replace(lane, quality_offset=quality_offset or _offset_of(telling, lane.files[0]))
        for lane, telling in zip(lanes, telling_ranges(ranges, _LOWEST_SOLEXA, _USUAL_HIGHEST), strict=True)
    ]


def _interleaving(files: Sequence[Sequence[Path]], names: Sequence[list[bytes]]) -> list[bool]:
    lone = [own if len(lane) == 1 else [] for lane, own in zip(files, names, strict=True)]
    has_pairs = any(len(lane) == 2 and own for lane, own in zip(files, names, strict=True))
    has_pairs = has_pairs or _come_in_twos([name for own in lone for name in own])

    def is_interleaved(own: list[bytes]) -> bool:
        if len(own) >= _MIN_NAMES:
            return _come_in_twos(own)
        return has_pairs and any(are_mates_names(*two) for two in pairwise(own))

    return list(map(is_interleaved, lone))


def _come_in_twos(names: Sequence[bytes]) -> bool:
    # By the rule for mates, SRR1.1 SRR1.1 SRR1.2 SRR1.2 would be four of a kind.
    return _every_second_follows(names, operator.eq) or _every_second_follows(names, are_mates_names)


def _every_second_follows(names: Sequence[bytes], are_alike: Callable[[bytes, bytes], bool]) -> bool:
    """Whether about every second name is like the one before it. Some files give all reads one name."""
    follows = [are_alike(*two) for two in pairwise(names)]
    pairs = sum(now and not before for before, now in pairwise([False, *follows]))
    if not pairs:
        return False
    # read_1 and read_2 alone could as well be two single reads.
    is_clear = pairs > 1 or b"/1" in names[0] or len(set(names)) < len(names)
    return is_clear and pairs > 0.25 * len(names) and sum(follows) < 0.6 * len(names)


def _quality_range(lane: Lane, is_known: bool) -> QualityRange:
    qualities, count = b"", 0
    with closing(head_chunks([lane], GLANCED_READS)) as chunks:
        for reads in map(Chunk.checked, chunks):
            lines = (line for data in reads.mates for line in data.split(b"\n")[3::4])
            # '!' alone stands in for an empty read.
            qualities += b"".join(line for line in lines if line != b"!")
            count += reads.count
            if is_known or QualityRange.of(qualities, count).lowest < _LOWEST_SOLEXA:
                break
    return QualityRange.of(qualities, count)


def _offset_of(qualities: QualityRange, file: Path) -> int:
    if qualities.lowest < _LOWEST_SOLEXA or qualities.highest <= _USUAL_HIGHEST:
        return 33
    lowest, highest = chr(qualities.lowest), chr(qualities.highest)
    # No Phred+64 quality is below '@', and the best go far beyond Phred+33's.
    if lowest >= "@" and "T" <= highest <= "j":
        return 64
    raise MpirnaError(
        f"{file}: the first reads' qualities run from '{lowest}' to '{highest}', which could be Phred+33, "
        "Phred+64 or Solexa. Set --quality-offset to 33 or 64; convert Solexa qualities first."
    )
