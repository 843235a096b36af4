"""The folders of mpirna 0.1, which have no ledger, and which hold addresses with their secrets."""

import csv
import html
import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePath

from mpirna.formats import cellsnp, salmon
from mpirna.formats.cells.layers import VELOCITY, WITH_MULTIMAPPERS, files_in
from mpirna.formats.files import BLOCK_BYTES, atomic
from mpirna.formats.remote.secrets import lines_without_secrets, safe_address, values_without_secrets, without_secrets
from mpirna.formats.state.journal import Journal, JournalWriter
from mpirna.formats.state.markers import Marker, digest_of
from mpirna.formats.state.run_record import RunRecord
from mpirna.report.methods import listed, methods_of
from mpirna.results import names
from mpirna.tools.plugins import installed

_NOTED_TABLES = ("tpm.csv", "genes.csv", "samples.csv", "variants.tsv", "identity.csv")
"""Users could have files of their own by these names, so those that were ours have a note."""
_COUNT_TABLES = ("counts.csv", "counts.h5ad", "counts.summary")
_PLACES_OF_RESULTS = ("*", "logs/*", "logs/star/*", "cellsnp/*", "multiqc/*", "samples/*/**/*")
_TOOLS = ("gatk", "fastp", "preprocess", "region-step", "bcftools")
_BAM = ("bam", "bam.bai", "bam.csi")
_VCF = ("vcf.gz", "vcf.gz.tbi", "vcf.gz.csi")
_MATRIX = ("matrix.mtx.gz", "features.tsv.gz", "barcodes.tsv.gz")
_SUFFIXES = {
    "call": (
        *("pass1.SJ.out.tab", "SJ.out.tab", "Log.final.out", "duplicates.txt", "recal.table"),
        *("variants.tsv", "ase.tsv", "ase_genes.tsv"),
        *(prefix + suffix for prefix in ("", "recalibrated.") for suffix in _BAM),
        *(prefix + suffix for prefix in ("", "g.") for suffix in _VCF),
    ),
    "count": (*_BAM, *(f"{folder}/{name}" for folder in ("raw", "filtered") for name in _MATRIX), *cellsnp.FILES),
}
"""The results that each command could give a sample."""
_SUFFIXES_BY_OPTION = {
    "transcripts": ("./quant.sf",),
    "bootstraps": (salmon.COMMAND_INFO, salmon.META_INFO, salmon.REPLICATES, salmon.REPLICATE_NAMES),
    "junction_counts": ("junc",),
    "bigwig": ("bw",),
    "bigwig_strands": ("plus.bw", "minus.bw"),
    "chimeras": ("Chimeric.out.junction", "fusion_candidates.tsv"),
    "velocity": files_in("raw", VELOCITY) + files_in("filtered", VELOCITY),
    "multimappers": files_in("raw", [WITH_MULTIMAPPERS]) + files_in("filtered", [WITH_MULTIMAPPERS]),
}
"""Users could have made files by these names with other tools, so they are ours only if the run had the option."""


def recorded_run(out: Path) -> RunRecord:
    """Return the folder's run.json, or nothing if it has none that can be read."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((out / "run.json").read_bytes()))
    return {}


def methods_of_run(run: RunRecord, report: Path) -> str:
    """Return the paragraph of methods. Where run.json lacks it, the run's own report has it, if that is still there."""
    if "methods" in run:
        return str(run["methods"])
    page = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
    paragraph = re.search(r'<p class="methods">(.*?)</p>', page, re.DOTALL)
    if paragraph:
        return html.unescape(paragraph[1])
    tools = [f"{tool} {version}" for tool, version in run["tools"].items()]
    sentences = [f"It ran {listed(tools)}, with the options that run.json lists."] if tools else []
    if run["options"].get("calling") == "fast" and not run["options"]["stop_after"]:
        sentences.append("Variants were called around candidate sites and at a depth thinned to about 200.")
    return methods_of(run["options"], sentences, run["mpirna"])


def results_on_disk(out: Path, command: str) -> list[str]:
    """Return the names of the files that mpirna wrote in a folder without a ledger."""
    files = (path for pattern in _PLACES_OF_RESULTS for path in out.glob(pattern) if path.is_file())
    present = (str(path.relative_to(out)) for path in files)
    others = [name for name in _NOTED_TABLES if _differs_from_its_note(out, name)]
    ours = results_without_ledger(present, command, recorded_run(out), out / ".mpirna")
    return [name for name in ours if name not in others]


def results_without_ledger(present: Iterable[str], command: str, run: RunRecord, state: Path) -> list[str]:
    """Return those of the `present` names that mpirna wrote, as far as its record of the run and its state tell."""
    markers = {path.stem for path in _marker_files(state)}
    if not (run or markers or (state / "counts").exists()):
        return []
    options = run.get("options", {})
    ours = {*names.ALWAYS_WRITTEN, names.OWN_LOG, *run.get("tables", [])}
    if "params" not in options:
        # The release that wrote this folder had no such file.
        ours.discard(names.PARAMS)
    ours.update(map(names.tool_log_name, [*_TOOLS, *installed("aligner"), *installed("counter")]))
    ours.update(name for name in _NOTED_TABLES if (state / f"wrote-{name}").exists())
    if command == "count":
        ours.update([*_COUNT_TABLES, "cells_mqc.json", *cellsnp.FILES])
    if "counts" in markers or options.get("gene_counts") or options.get("exon_counts"):
        ours.update([*_COUNT_TABLES, "exon_counts.csv"])
    if "cohort" in markers or options.get("joint"):
        ours.update(f"cohort.{suffix}" for suffix in _VCF)

    suffixes = list(_SUFFIXES.get(command, ()))
    for option, more_suffixes in _SUFFIXES_BY_OPTION.items():
        if options.get(option):
            suffixes += more_suffixes

    def is_ours(name: str) -> bool:
        if name.startswith("samples/"):
            return any(name == names.result_name(name.split("/")[1], suffix) for suffix in suffixes)
        if name.startswith(f"{names.STAR_LOGS}/"):
            return command == "count" and name.endswith(".Log.final.out")
        return name in ours

    return list(filter(is_ours, present))


def remove_secrets(out: Path, results: Collection[str]) -> None:
    """Take the secrets out of the checkpoints, and out of those of mpirna's `results` that can hold any."""
    state = out / ".mpirna"
    for path in _marker_files(state):
        _clean_marker_file(path, out)
    _clean_marker_journal(state / "counts")
    # A first run that failed early left nothing but its log.
    logs = [names.OWN_LOG] if (out / names.OWN_LOG).is_file() else []
    run = recorded_run(out)
    # The record of the run comes last, since it is needed to clean the report.
    for name in sorted(filter(may_hold_secrets, {*results, *logs}), key=lambda name: name == "run.json"):
        remove_secrets_from(out / name, run)
    # A script needs its secrets.
    for script in out.glob("logs/mpirna-*.sbatch"):
        script.chmod(0o600)


def may_hold_secrets(name: str) -> bool:
    return name in ("run.json", "report.html", names.QC_TABLE, "samples.csv") or name.endswith(".log")


def remove_secrets_from(path: Path, run: RunRecord) -> None:
    """Clean a file of this `run`. A file without secrets keeps its time."""
    if path.name == "report.html":
        _clean_names_in_report(path, run)
    elif path.suffix == ".csv":
        _clean_table(path)
    elif any(block != lines_without_secrets(block) for block in _blocks_of(path)):
        with atomic(path) as partial, partial.open("wb") as file:
            file.writelines(map(lines_without_secrets, _blocks_of(path)))


def _differs_from_its_note(out: Path, name: str) -> bool:
    note = Marker.read(out / ".mpirna" / f"wrote-{name}")
    return bool(note and not note.is_intact(out))


def _marker_files(state: Path) -> list[Path]:
    of_cohort = (state / f"{key}.json" for key in ("cohort", "genotypes", "identity"))
    return [*state.glob("samples/*/*.json"), *filter(Path.exists, of_cohort)]


def _clean_marker_file(path: Path, out: Path) -> None:
    marker = Marker.read(path)
    if not marker or values_without_secrets(marker.settings) == marker.settings:
        return
    settings = values_without_secrets(marker.settings)

    # A stage's journal is named after its settings.
    old_journal = f"{path.stem}-{digest_of(marker.settings)}"
    new_journal = f"{path.stem}-{digest_of(settings)}"
    with suppress(FileNotFoundError):
        (path.parent / old_journal).rename(path.parent / new_journal)
    files = {name.replace(old_journal, new_journal): size for name, size in marker.files.items()}
    checksums = {name.replace(old_journal, new_journal): sums for name, sums in marker.checksums.items()}
    with atomic(path) as partial:
        partial.write_bytes(replace(marker, settings=settings, files=files, checksums=checksums).text())


def _clean_marker_journal(folder: Path) -> None:
    cleaned = {}
    for key, text in Journal(folder).items():
        if not text:
            continue
        marker = Marker.parse(text, folder)
        if values_without_secrets(marker.settings) != marker.settings:
            cleaned[key] = replace(marker, settings=values_without_secrets(marker.settings)).text()
    if cleaned:
        JournalWriter(folder).append(cleaned)
    # This drops the entries that later ones have replaced.
    Journal(folder).compact()


def _clean_names_in_report(path: Path, run: RunRecord) -> None:
    """Its methods name a file by all that follows the last slash of its address, and so by a part of the query."""
    values = (value if isinstance(value, list) else [value] for value in run.get("options", {}).values())
    addresses = [value for value in chain.from_iterable(values) if isinstance(value, str) and "://" in value]
    page = path.read_bytes()
    safe_page = lines_without_secrets(page)
    for address in addresses:
        name = html.escape(PurePath(address).name)
        safe_name = html.escape(PurePath(safe_address(address)).name)
        whole_word = rb"(?<= )%b(?=[ ,.<])" % re.escape(name.encode())
        safe_page = safe_name.encode().join(re.split(whole_word, safe_page))
    if safe_page != page:
        with atomic(path) as partial:
            partial.write_bytes(safe_page)


def _blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(BLOCK_BYTES) + file.readline(), b"")


def _clean_table(path: Path) -> None:
    """Clean it cell by cell, since a query could not be told from the cells after it."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        rows = list(csv.reader(file))
    safe_rows = [list(map(_safe_cell, row)) for row in rows]
    if safe_rows != rows:
        with atomic(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(safe_rows)


def _safe_cell(cell: str) -> str:
    """A cell that is one address may hold spaces and quotes, at which an address in a sentence would end."""
    is_one_address = cell.count("://") == 1 and cell.partition("://")[0].isalnum()
    return safe_address(cell) if is_one_address else without_secrets(cell)
