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
from mpirna.formats.fastq import PREVIEW_READS, Chunk, Lane, first_names, head_chunks
from mpirna.formats.fastq._fastq import are_mates_names
from mpirna.formats.fastq.qualities import QualityRange, ranges_to_judge_by

_LOWEST_SOLEXA = ord(";")
"""A quality below this proves Phred+33."""
_USUAL_HIGHEST = ord("K")
"""The Phred+33 qualities of short reads stop near this."""
_NAMES_FOR_LAYOUT = 200
"""The number of names at a file's start that tell whether it is interleaved."""
_MIN_NAMES = 20
"""A lane with fewer reads is judged with the other lanes."""
_MIN_PAIRS_PER_NAME = 0.25
_MAX_REPEATS_PER_NAME = 0.6
"""Both of these ratios are 0.5 in a perfectly interleaved file."""


def inspect_lanes(files: Sequence[Sequence[Path]], first_group: int, quality_offset: int | None) -> list[Lane]:
    """Check each lane's first reads, and infer the layout, and the quality encoding if none is given."""
    for paths in files:
        if len(paths) == 2 and all(path.exists() for path in paths) and paths[0].samefile(paths[1]):
            raise MpirnaError(f"{paths[0]}: given as both mates. Name the R2 file second, or none for single-end.")
    names = [first_names(paths[0], _NAMES_FOR_LAYOUT) for paths in files]
    interleaving = _interleaving(files, names)
    lanes = [
        Lane(tuple(paths), first_group + number, 33, is_empty=not names[number], is_interleaved=interleaving[number])
        for number, paths in enumerate(files)
    ]
    ranges = [_quality_range(lane, is_known=bool(quality_offset)) for lane in lanes]
    layouts = {lane.is_paired: lane.files[0] for lane in lanes if not lane.is_empty}
    if len(layouts) > 1:
        raise MpirnaError(
            f"{layouts[True]} is paired, but {layouts[False]} single-end. Give their rows different names."
        )
    inspected = []
    for lane, qualities in zip(lanes, ranges_to_judge_by(ranges, _LOWEST_SOLEXA, _USUAL_HIGHEST), strict=True):
        if not lane.is_empty:
            lane = replace(lane, quality_offset=quality_offset or _offset_of(qualities, lane.files[0]))
        inspected.append(lane)
    return inspected


def _interleaving(files: Sequence[Sequence[Path]], names: Sequence[list[bytes]]) -> list[bool]:
    """Tell for each lane whether it is one file that holds both mates. `names` has each lane's first read names."""
    lanes = list(zip(files, names, strict=True))
    single_file_names = [lane_names if len(paths) == 1 else [] for paths, lane_names in lanes]
    sample_has_pairs = any(len(paths) == 2 and lane_names for paths, lane_names in lanes)
    if not sample_has_pairs:
        sample_has_pairs = _come_in_twos([name for lane_names in single_file_names for name in lane_names])

    def is_interleaved(lane_names: list[bytes]) -> bool:
        if len(lane_names) >= _MIN_NAMES:
            return _come_in_twos(lane_names)
        return sample_has_pairs and any(are_mates_names(first, second) for first, second in pairwise(lane_names))

    return list(map(is_interleaved, single_file_names))


def _come_in_twos(names: Sequence[bytes]) -> bool:
    """Tell whether these read names look like those of an interleaved file."""
    # By the rule for mates, SRR1.1 SRR1.1 SRR1.2 SRR1.2 would be four of a kind.
    return _every_second_follows(names, operator.eq) or _every_second_follows(names, are_mates_names)


def _every_second_follows(names: Sequence[bytes], are_alike: Callable[[bytes, bytes], bool]) -> bool:
    """Tell whether about every second name is like the one before it.

    There is an upper limit too, because some files give all reads one name.
    """
    repeats = [are_alike(previous, name) for previous, name in pairwise(names)]
    # A run of names that are alike counts as one pair.
    pairs = sum(is_repeat and not after_repeat for after_repeat, is_repeat in pairwise([False, *repeats]))
    if not pairs:
        return False
    # read_1 and read_2 alone could as well be two single reads.
    is_clear = pairs > 1 or b"/1" in names[0] or len(set(names)) < len(names)
    return is_clear and pairs > _MIN_PAIRS_PER_NAME * len(names) and sum(repeats) < _MAX_REPEATS_PER_NAME * len(names)


def _quality_range(lane: Lane, is_known: bool) -> QualityRange:
    """Check the lane's first reads, and return the range of their qualities.

    Reading stops after the first chunk if the encoding `is_known`, or as soon as a quality proves Phred+33.
    """
    qualities = b""
    count = 0
    with closing(head_chunks([lane], PREVIEW_READS)) as chunks:
        for reads in map(Chunk.checked, chunks):
            lines = (line for data in reads.mates for line in data.split(b"\n")[3::4])
            # '!' alone stands in for an empty read.
            qualities += b"".join(line for line in lines if line != b"!")
            count += reads.count
            if is_known or QualityRange.of(qualities, count).lowest < _LOWEST_SOLEXA:
                break
    return QualityRange.of(qualities, count)


def _offset_of(qualities: QualityRange, file: Path) -> int:
    """Return 33 or 64 for this range of qualities, and refuse a range that leaves the encoding in doubt."""
    if qualities.lowest < _LOWEST_SOLEXA or qualities.highest <= _USUAL_HIGHEST:
        return 33
    lowest = chr(qualities.lowest)
    highest = chr(qualities.highest)
    # No Phred+64 quality is below '@', and the best go far beyond Phred+33's.
    if lowest >= "@" and "T" <= highest <= "j":
        return 64
    raise MpirnaError(
        f"{file}: the first reads' qualities run from '{lowest}' to '{highest}', which could be Phred+33, "
        "Phred+64 or Solexa. Set --quality-offset to 33 or 64; convert Solexa qualities first."
    )
