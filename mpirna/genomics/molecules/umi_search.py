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
    """One read."""

    value: str
    """What may be its UMI, or nothing."""
    fragment: object
    """Its bases or its position, which copies of one molecule share."""


def sharing(glimpses: Sequence[UmiOfRead]) -> float:
    """Return the chance that two reads of different molecules have the same value."""
    counts = Counter(glimpse.value for glimpse in set(glimpses) if glimpse.value)
    pairs = counts.total() * (counts.total() - 1)
    return sum(count * (count - 1) for count in counts.values()) / pairs if pairs else 0.0


def commonest(glimpses: Sequence[UmiOfRead]) -> str:
    return Counter(glimpse.value for glimpse in glimpses).most_common(1)[0][0]


def has_mate_number_inside(name: str) -> bool:
    """Tell whether it is like NAME/1:UMI, as when fastp adds a UMI to an older name."""
    return bool(_MATE_NUMBER.search(name))


def aligned_name(name: str) -> str:
    """Return a FASTQ name as it comes out of the aligner, which cuts it at a /, once such a mate number is dropped."""
    return _MATE_NUMBER.sub("", name).partition("/")[0]


def have_two_halves(names: Sequence[str], fragments: Sequence[object]) -> bool:
    """Tell whether the names end in a half from each mate, as fastp writes them, and not in an index and a UMI."""
    matches = [(_TWO_HALVES.search(name), fragment) for name, fragment in zip(names, fragments, strict=True)]
    first_halves = [
        UmiOfRead(found[2], fragment)
        for found, fragment in matches
        if found and (found[1] == ":" or len(found[2]) == len(found[3]))
    ]
    return 2 * len(first_halves) > len(names) and sharing(first_halves) <= MIN_SHARING_OF_INDEXES


def umi_in_name(name: str, has_two_halves: bool) -> str:
    """Return its bases alone, or nothing."""
    if has_two_halves and (halves := _TWO_HALVES.search(name)):
        return halves[2] + halves[3]
    found = _LAST_FIELD.search(name)
    return bases_of(found[1]) if found else ""


def umi_elsewhere(title: str) -> str:
    """Return a UMI that a FASTQ record's first line has at another place than the name's end."""
    found = _ELSEWHERE.search(title)
    return bases_of(found[1]) if found else ""


def bases_of(umi: str) -> str:
    return re.sub("[r+-]", "", umi)
