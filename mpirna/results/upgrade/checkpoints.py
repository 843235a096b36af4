"""The checkpoints of versions 1 and 2."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mpirna.formats.arrays import Ints, packed
from mpirna.formats.state.marker_stores import MarkerJournal
from mpirna.formats.state.markers import Marker, Settings
from mpirna.formats.vcf import Vcf
from mpirna.genomics.calling.calls import Calls
from mpirna.genomics.junctions import novel_junctions
from mpirna.genomics.strandedness import STRANDS
from mpirna.results.checkpoints import Checkpoint, Destination

_CELL_FOLDERS = ("raw", "filtered")
_FACTS_OF_CALLING = ("cells", "reads_in_cells_share", "median_molecules", "median_genes")


def reasons_for_redoing(checkpoints: Sequence[Checkpoint]) -> dict[str, str]:
    """Return how an earlier release made these results otherwise, by the names of the settings that tell of it."""
    reasons = {}
    for marker in filter(None, map(Checkpoint.marker, checkpoints)):
        if marker.settings.get("--calling") == "fast":
            reasons["--calling"] = "thinned the reads at deep sites"
        if "the strandedness" in marker.settings:
            reasons |= dict.fromkeys(("the strandedness", "who gives the strandedness"), "kept one strandedness only")
            reasons["what is counted"] = reasons["the strandedness"]
    return reasons


def add_missing_facts(facts: dict[str, Any], destination: Destination) -> None:
    """Add the numbers of new junctions and of calls by filter, which the markers of earlier releases lack."""
    if "junctions" in facts and "novel_junctions" not in facts:
        facts["novel_junctions"] = novel_junctions(destination.result("pass1.SJ.out.tab").read_text())
    if "calls" in facts and "calls_by_filter" not in facts:
        facts["calls_by_filter"] = Calls.of(Vcf.read(destination.result("vcf.gz")).records).calls_by_filter


def rename_cohort_journal(checkpoints: Mapping[str, Checkpoint]) -> None:
    """In version 1, the regions of an unfinished cohort lie in a folder that is named after the filters' settings."""
    if "cohort" in checkpoints:
        old_journal = checkpoints["cohort"].journal
        journal = checkpoints["genotypes"].journal
        if old_journal.exists() and not journal.exists():
            old_journal.rename(journal)


def split_count_marker(journal: MarkerJournal, key: str, checkpoints: Mapping[str, Checkpoint]) -> None:
    """Give each stage of a sample its marker, where `count` kept one for all stages together.

    If that one has other settings than this run, so do all the new ones. They are then not stored, and only let the
    plan say what has changed.
    """
    old = journal.read(key)
    missing = {name for name, checkpoint in checkpoints.items() if not checkpoint.marker()}
    if not (old and missing):
        return
    stages = {name: checkpoint for name, checkpoint in checkpoints.items() if name not in ("alleles", "called cells")}
    if not old.settings.get("--rna-metrics"):
        stages.pop("metrics", None)
    settings = {name: value for checkpoint in stages.values() for name, value in checkpoint.settings.items()}
    differences = _differences(old, settings)
    if differences and "alignment" not in missing:
        return

    new = dict(_split(old, journal, key, stages))
    old_alleles = journal.read(f"{key} sites")
    if (
        "alleles" in checkpoints
        and old_alleles
        and not _differences(old_alleles, settings | checkpoints["alleles"].settings)
    ):
        entries = np.frombuffer(old_alleles.payload, "<i4").reshape(4, -1)
        new["alleles"] = replace(old_alleles, payload=packed({"entries": entries}))

    for name in sorted(new.keys() & missing):
        # The cells were called without any of the settings that calling has of its own now.
        its_settings = checkpoints["cells" if name == "called cells" else name].stored_settings
        marker = replace(new[name], settings=its_settings | differences)
        journal.of_sample(key).write(name, marker, is_stored=not differences)


def _differences(old: Marker, settings: Settings) -> Settings:
    """Return the old values of the settings that differ. Picard's metrics are a stage with settings of its own now."""
    ignored = {"--rna-metrics", *({"GATK's version", "Java's version"} - settings.keys())}
    return {name: old.settings.get(name) for name in old.changes(settings) if name not in ignored}


def _split(
    old: Marker, journal: MarkerJournal, key: str, stages: Mapping[str, Checkpoint]
) -> Iterator[tuple[str, Marker]]:
    """Yield the markers, still without settings, by their names."""
    totals = old.facts["totals"]
    mapped = totals["mapping"]["uniquely_mapped"] + totals["mapping"]["multi_mapped"]
    input_reads = totals["inputs"]["dropped_reads"] + sum(totals["mapping"].values())
    of_aligner = _prefixed(f"{old.settings['--aligner']}_", totals["aligner"]) if "--aligner" in old.settings else {}
    yield (
        "alignment",
        Marker({}, {}, {"input_reads": input_reads, **totals["inputs"], **totals["mapping"], **of_aligner}),
    )

    # A share of zero cannot be told from a genome without such contigs. The stage knows which it has.
    unique = totals["mapping"]["uniquely_mapped"]
    shares = {f"{name}_share": reads / unique for name, reads in totals["placed"].items() if unique}
    yield "library", Marker({}, {}, old.facts.get("library", {}) | shares)

    if "duplicates" in totals:
        duplicates = totals["duplicates"]["duplicate_reads"]
        facts = {"duplicate_reads": duplicates, "duplicate_share": duplicates / mapped if mapped else None}
        yield "duplicates", Marker({}, {}, facts)

    bam_files = [name for name in old.files if name.endswith((".bam", ".bam.bai", ".bam.csi"))]
    if bam_files:
        yield "bam", _with_files(old, bam_files, {})

    if "cells" in totals:
        facts_of_cells = _facts_of_cells(old)
        of_calling = {name: facts_of_cells.pop(name) for name in _FACTS_OF_CALLING}
        files_of = {
            folder: [name for name in old.files if Path(name).parent.name == folder and name not in bam_files]
            for folder in _CELL_FOLDERS
        }
        yield "cells", _with_files(old, files_of["raw"], facts_of_cells)
        yield "called cells", _with_files(old, files_of["filtered"], of_calling)
    else:
        yield "counts", _marker_of_counts(old, {strand: journal.read(f"{key} {strand}") for strand in STRANDS})

    if "metrics" in stages:
        by_strandedness = {old.facts["strandedness"]: _prefixed("picard_", totals["picard"])}
        yield "metrics", Marker({}, {}, {**old.facts["evidence"], "by strandedness": by_strandedness})


def _marker_of_counts(old: Marker, others: Mapping[str, Marker | None]) -> Marker:
    """Return the marker of counting genes. `others` have the counts of each strandedness that was not chosen."""
    stored = {
        strand: (other.facts, other) for strand, other in others.items() if other and other.settings == old.settings
    }
    stored[old.facts["strandedness"]] = (old.facts["totals"]["counter"], old)
    arrays = {f"gene {strand}": _counts_in(marker) for strand, (_, marker) in stored.items()}
    by_strandedness = {
        strand: _facts_of_counts(marker) | _prefixed(f"{old.settings['--counter']}_", totals)
        for strand, (totals, marker) in stored.items()
    }
    return Marker({}, {}, {**old.facts["evidence"], "by strandedness": by_strandedness}, payload=packed(arrays))


def _facts_of_cells(old: Marker) -> dict[str, Any]:
    totals = old.facts["totals"]["cells"]
    aligned = sum(old.facts["totals"]["mapping"].values())
    reads = totals["reads"]
    ranks = {name.removeprefix("rank "): count for name, count in totals.items() if name.startswith("rank ")}
    return {
        **old.facts["evidence"],
        **_facts_of_counts(old),
        **{name: totals[name] for name in ("cells", "molecules", "median_molecules", "median_genes")},
        "valid_barcode_share": totals["valid_barcode_reads"] / aligned if aligned else None,
        "saturation": 1 - totals["molecules"] / reads if reads else None,
        "reads_in_cells_share": totals["reads_in_cells"] / reads if reads else None,
        "barcode_ranks": sorted([int(rank), count] for rank, count in ranks.items() if count),
    }


def _counts_in(old: Marker) -> Ints:
    return np.frombuffer(old.payload, "<i8").reshape(2, -1)


def _facts_of_counts(old: Marker) -> dict[str, int]:
    _, counts = _counts_in(old)
    return {"counted_reads": int(counts.sum()), "genes_detected": int(np.count_nonzero(counts))}


def _prefixed(prefix: str, totals: Mapping[str, int]) -> dict[str, int]:
    return {prefix + name: total for name, total in totals.items()}


def _with_files(old: Marker, names: Sequence[str], facts: dict[str, Any]) -> Marker:
    checksums = {name: old.checksums[name] for name in names if name in old.checksums}
    return Marker({}, {name: old.files[name] for name in names}, facts, checksums)
