"""report.html: one file that needs nothing else."""

from datetime import timedelta
from pathlib import Path

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from mpirna.formats.files import atomic
from mpirna.formats.qc_store import QcStore
from mpirna.formats.state.run_record import RunRecord
from mpirna.formats.tables import read_qc_csv
from mpirna.genomics.calling.calls import Calls
from mpirna.report import samples as rules
from mpirna.report.citations import references_of
from mpirna.report.figures import cell_charts, gene_charts, mapping_charts, transcript_charts, variant_charts
from mpirna.report.filters import editing_advice, filter_table
from mpirna.report.library import library_charts
from mpirna.report.relations import components_chart, heat_maps
from mpirna.report.samples import Samples
from mpirna.report.swaps import swaps_in
from mpirna.report.timeline import slowest_regions, stage_seconds, timeline
from mpirna.report.trace import StoredTasks

_HEADLINES = (
    *("unique_share", "duplicate_share", "genes_detected", "transcripts_detected", "mito_share"),
    *("cells", "valid_barcode_share", "saturation", "reads_in_cells_share"),
)


def write_report(run: RunRecord, qc: Path, tasks: StoredTasks, path: Path) -> None:
    """Write the report to `path`, from run.json's contents, qc.csv with the qc.h5 beside it, and the trace."""
    warnings = run.get("warnings", [])
    samples = Samples(read_qc_csv(qc), warnings)
    store = QcStore.read(qc.with_suffix(".h5"))
    calls_by_sample = (Calls(**sample["calls"]) for sample in run["samples"].values() if "calls" in sample)
    calls = sum(calls_by_sample, Calls())
    templates = Environment(
        loader=PackageLoader("mpirna.report"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("page.html").generate(
        run=run,
        samples=samples,
        rows=samples.rows(),
        summary=_summary(samples),
        swaps=swaps_in(run, samples),
        notes=_notes(samples, store),
        warnings=warnings,
        rules=rules,
        headline=_headline(run, samples, calls),
        calls=calls if samples.has("calls") else None,
        mapping=list(mapping_charts(samples)),
        library=list(library_charts(samples, store)),
        components=components_chart(samples, store),
        maps=heat_maps(samples, store),
        filters=filter_table(run, samples),
        editing_advice=editing_advice(run["options"]),
        transcripts=list(transcript_charts(samples)),
        variants=list(variant_charts(samples, calls)),
        cells=list(cell_charts(samples, run["samples"])),
        genes=list(gene_charts(samples)),
        timeline=timeline(tasks, run["ranks"]),
        stages=stage_seconds(tasks),
        regions=slowest_regions(tasks),
        methods=run["methods"],
        references=references_of(run["methods"]),
    )
    # A path need not be UTF-8.
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(page)


def _summary(samples: Samples) -> str:
    """Say how many samples failed, are flagged and are fine."""

    def with_verb(status: str) -> str:
        count = samples.statuses.count(status)
        return f"{count:,} {'is' if count == 1 else 'are'} {status.lower()}"

    sample_count = len(samples.names)
    failed = f"{samples.statuses.count(rules.FAILED):,} failed"
    whole = f"{sample_count:,} {'sample' if sample_count == 1 else 'samples'}"
    return f"Of {whole}, {failed}, {with_verb(rules.FLAGGED)} and {with_verb(rules.FINE)}."


def _notes(samples: Samples, store: QcStore) -> list[tuple[str, list[str]]]:
    """Return the sheet's own columns, each with a value for every sample of qc.csv."""
    notes = []
    for title, values in store.notes.items():
        value_of = dict(zip(store.samples, values, strict=True))
        notes.append((title, [value_of.get(name, "") for name in samples.names]))
    return notes


def _headline(run: RunRecord, samples: Samples, calls: Calls) -> dict[str, str]:
    """Return the figures at the top of the page, as texts by title."""
    reads_title = "Reads or pairs" if "paired" in samples.texts("layout") and not samples.has("cells") else "Reads"
    figures = {reads_title: f"{np.nansum(samples.column('input_reads')):,.0f}"}
    for key in _HEADLINES:
        metric = samples.metrics.get(key)
        if metric:
            title = f"{metric.title}, median" if len(samples.names) > 1 else metric.title
            figures[title] = metric.text(float(np.nanmedian(samples.column(key))))
    if samples.has("calls"):
        figures["Passing calls"] = f"{calls.passing:,}"
    figures["Run time"] = str(timedelta(seconds=round(run["wall_seconds"])))
    return figures
