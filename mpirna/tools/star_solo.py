"""The arguments with which stock STAR clips droplet reads, and tags them with their barcodes and genes."""

from collections.abc import Sequence

_MIN_SCORE = 30
_AS_CELL_RANGER = {"--clipAdapterType": "CellRanger4", "--outFilterScoreMin": str(_MIN_SCORE)}


def shortest_cdna(given: Sequence[str]) -> int:
    """No shorter read can reach the score that an alignment needs, unless the `given` arguments set another."""
    return 0 if _is_set("--outFilterScoreMin", given) else _MIN_SCORE


def _is_set(option: str, given: Sequence[str]) -> bool:
    return any(word.partition("=")[0] == option for word in given)


def tagging_arguments(barcode: range, umi: range, strandedness: str, introns: bool, given: Sequence[str]) -> list[str]:
    """With them STAR counts nothing, and so holds no list and no reads. The `given` arguments override ours."""
    options = {name: value for name, value in _AS_CELL_RANGER.items() if not _is_set(name, given)}
    options |= {"--soloType": "CB_samTagOut", "--soloCBwhitelist": "None", "--soloCBmatchWLtype": "Exact"}
    options |= {"--soloCBstart": str(barcode.start + 1), "--soloCBlen": str(len(barcode))}
    options |= {"--soloUMIstart": str(umi.start + 1), "--soloUMIlen": str(len(umi)), "--soloBarcodeReadLength": "0"}
    options |= {"--soloStrand": strandedness.title(), "--soloFeatures": "GeneFull" if introns else "Gene"}
    tags = ["--outSAMattributes", "NH", "HI", "AS", "nM", "CR", "CY", "UR", "GX"]
    return [*(word for pair in options.items() for word in pair), *tags]
