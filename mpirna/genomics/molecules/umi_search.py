"""What a sample's first reads say of UMIs: whether their names end in one, and whether such values vary as UMIs do."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

MAX_SHARING_OF_UMIS = 0.05
MIN_SHARING_OF_INDEXES = 0.2
"""The chance that two reads have the same value. A kit has at least 32 UMIs, and a sample at most four indexes."""
MIN_UNASKED_BASES = 4
"""A shorter end of a name is a UMI only if the user says so."""

_BASES = r"r?[ACGTN]+(?:[+-]r?[ACGTN]+)?"
"""BCL Convert joins two parts by +, and puts an r before one that it has reversed."""
_LAST_FIELD = re.compile(rf"[_:]({_BASES})$", re.IGNORECASE)
_TWO_HALVES = re.compile(r"([_:])([ACGTN]+)_([ACGTN]+)$", re.IGNORECASE)
_MATE_NUMBER = re.compile(r"/[123](?=[_:][^/]*$)")
_ELSEWHERE = re.compile(rf"(?:RX:Z:|(?::\d+){{4}}[:_])({_BASES})(?![A-Za-z0-9])")
"""SAM's tag, or the field after Illumina's lane, tile, x and y."""


class UmiOfRead(NamedTuple):
    """The possible UMI of one read, with what tells the read's molecule."""

    value: str
    """What may be its UMI, or nothing."""
    fragment: object
    """Its bases or its position, which copies of one molecule share."""


def sharing(reads: Sequence[UmiOfRead]) -> float:
    """Return the chance that two reads of different molecules have the same value."""
    counts = Counter(read.value for read in set(reads) if read.value)
    pairs = counts.total() * (counts.total() - 1)
    equal_pairs = sum(count * (count - 1) for count in counts.values())
    return equal_pairs / pairs if pairs else 0.0


def commonest(reads: Sequence[UmiOfRead]) -> str:
    """Return the value that the most reads have."""
    value, _ = Counter(read.value for read in reads).most_common(1)[0]
    return value


def has_mate_number_inside(name: str) -> bool:
    """Tell whether the name is like NAME/1:UMI, as when fastp adds a UMI to an older name."""
    return bool(_MATE_NUMBER.search(name))


def aligned_name(name: str) -> str:
    """Return a FASTQ name as it comes out of the aligner, which cuts it at a /, once such a mate number is dropped."""
    return _MATE_NUMBER.sub("", name).partition("/")[0]


def have_two_halves(names: Sequence[str], fragments: Sequence[object]) -> bool:
    """Tell whether the names end in a half from each mate, as fastp writes them, and not in an index and a UMI."""
    first_halves = []
    for name, fragment in zip(names, fragments, strict=True):
        found = _TWO_HALVES.search(name)
        if found:
            separator, first_half, second_half = found.groups()
            if separator == ":" or len(first_half) == len(second_half):
                first_halves.append(UmiOfRead(first_half, fragment))
    return 2 * len(first_halves) > len(names) and sharing(first_halves) <= MIN_SHARING_OF_INDEXES


def umi_in_name(name: str, has_two_halves: bool) -> str:
    """Return the bases of the UMI at the end of a read's name, or an empty string if it has none."""
    if has_two_halves:
        halves = _TWO_HALVES.search(name)
        if halves:
            return halves[2] + halves[3]
    found = _LAST_FIELD.search(name)
    return bases_of(found[1]) if found else ""


def umi_elsewhere(title: str) -> str:
    """Return a UMI that a FASTQ record's first line has elsewhere than at the name's end, or an empty string."""
    found = _ELSEWHERE.search(title)
    return bases_of(found[1]) if found else ""


def bases_of(umi: str) -> str:
    """Return a UMI without the signs that join its parts or mark one as reversed."""
    return re.sub("[r+-]", "", umi)
