"""The report's charts of samples and calls."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from mpirna.genomics.calling.calls import DEPTH_EDGES, QUALITY_EDGES, Calls
from mpirna.report.charts import BLUE, MAX_LABELS, SHADES, Chart, OfSamples, columns, rank_plot, scatter
from mpirna.report.metrics import CELL_METRICS, COUNT, METRICS, SHARE, TRANSCRIPT_METRICS
from mpirna.report.samples import Samples

_FATES = {"Uniquely mapped": "unique_share", "Multi-mapped": "multi_share", "Unmapped": "unmapped_share"}
_ABOUT_FATES = "The reads that align to one place, to several and to none. 70% to 95% in one place is usual."
_EDITING = ("A>G", "T>C")
_ABOUT_SUBSTITUTIONS = (
    "The passing SNPs by their change. Equal numbers of the four transitions are usual for inherited variants. More "
    "A>G and T>C than G>A and C>T is the mark of RNA editing."
)
_ABOUT_QUALITIES = "The passing calls by their QUAL. Many below 100 are usual, from genes with few reads."
_ABOUT_DEPTHS = "The passing calls by their reads. A wide range is usual, and genotypes from under 10 reads are unsure."
_ABOUT_RANKS = (
    "Each barcode's molecules, from most to fewest. A steep fall that parts the cells from empty droplets is usual."
)


def mapping_charts(samples: Samples) -> Iterator[Chart]:
    """Yield the charts of mapping, duplicates and junctions."""
    yield from stacked(samples, "Mapping", _FATES, _ABOUT_FATES)
    if len(samples.names) == 1:
        yield from _of_one_sample(samples, "Duplicates", "duplicate_share")
        yield from _of_one_sample(samples, "Junctions", "junctions", "novel_junctions")
    yield from by_sample(samples, "input_reads", "duplicate_share", "junctions", "novel_junctions")


def variant_charts(samples: Samples, calls: Calls) -> Iterator[Chart]:
    """Yield the charts of the passing calls, for all samples together and by sample."""
    if calls.passing:
        dark, medium, _ = SHADES
        colours = [dark if kind in _EDITING else medium for kind in calls.substitutions]
        kinds = _counts("Substitutions", calls.substitutions, colours, "On the genome's forward strand")
        yield replace(kinds, legend={"Raised by RNA editing": dark}, about=_ABOUT_SUBSTITUTIONS)
        yield replace(_histogram("Quality of calls", QUALITY_EDGES, calls.qualities, "QUAL"), about=_ABOUT_QUALITIES)
        yield replace(_histogram("Depth of calls", DEPTH_EDGES, calls.depths, "DP"), about=_ABOUT_DEPTHS)
    yield from by_sample(samples, "passing_calls", "ti_tv")


def gene_charts(samples: Samples) -> Iterator[Chart]:
    """Yield the charts of counts. Samples that are too many to label are plotted against their reads."""
    reads = samples.column("input_reads")
    for key in ("genes_detected", "mito_share", "spike_in_share"):
        if samples.has(key) and len(samples.names) > MAX_LABELS:
            metric = METRICS[key]
            values = samples.column(key)
            chart = scatter(metric.title, key, samples.names, reads, values, samples.is_flagged, metric.scale.style)
            yield replace(chart, about=metric.about)
        else:
            yield from by_sample(samples, key)
    yield from by_sample(samples, "counted_share")


def transcript_charts(samples: Samples) -> Iterator[Chart]:
    """Yield the charts of transcripts, junctions and fusions."""
    if len(samples.names) == 1:
        yield from _of_one_sample(samples, "Transcripts", "transcripts_detected")
        yield from _of_one_sample(samples, "Known junctions", "annotated_junction_share", "annotated_splice_share")
    yield from by_sample(samples, *TRANSCRIPT_METRICS)


def cell_charts(samples: Samples, libraries: Mapping[str, Mapping[str, Any]]) -> Iterator[Chart]:
    """Yield the charts of droplet libraries. `libraries` are run.json's samples.

    At most MAX_LABELS libraries get a rank plot, and the flagged ones come first.
    """
    ranks = [libraries.get(name, {}).get("barcode_ranks") for name in samples.names]
    flagged_first = np.argsort(~samples.is_flagged, kind="stable").tolist()
    with_ranks = [index for index in flagged_first if ranks[index]]
    for index in with_ranks[:MAX_LABELS]:
        title = f"Molecules in {samples.names[index]}"
        yield replace(rank_plot(title, ranks[index] or [], samples.column("cells")[index], index), about=_ABOUT_RANKS)
    yield from by_sample(samples, *CELL_METRICS)


def stacked(samples: Samples, title: str, parts: Mapping[str, str], about: str) -> Iterator[Chart]:
    """Yield a chart of stacked shares, if the samples have them. Those of a single sample stand side by side.

    `parts` has the key of each share's column under its name in the chart.
    """
    keys = list(parts.values())
    if not samples.has(keys[0]):
        return
    if len(samples.names) == 1:
        shares = np.concatenate([samples.column(key) for key in keys])
        chart = columns(title, list(parts), {"": (shares, SHADES)}, SHARE.style)
    else:
        order, labels, x_title = _ordered(samples, keys[0])
        shade_of = dict(zip(parts, SHADES, strict=False))
        layers = {name: (samples.column(key)[order], [shade_of[name]] * len(order)) for name, key in parts.items()}
        no_outliers = np.zeros(len(samples.names), np.bool_)
        chart = columns(title, labels, layers, SHARE.style, x_title, OfSamples(keys[0], order, no_outliers))
    yield replace(chart, about=about)


def _of_one_sample(samples: Samples, title: str, *keys: str) -> Iterator[Chart]:
    """Yield a chart with a column for each of these figures of the only sample, if it has them all."""
    if all(map(samples.has, keys)):
        metrics = [METRICS[key] for key in keys]
        layers = {"": (np.concatenate([samples.column(key) for key in keys]), [BLUE] * len(keys))}
        chart = columns(title, [metric.title for metric in metrics], layers, metrics[0].scale.style)
        yield replace(chart, about=" ".join(metric.about for metric in metrics))


def by_sample(samples: Samples, *keys: str) -> Iterator[Chart]:
    """Yield for each of these figures a chart with a column for each sample, if there are several samples."""
    for key in keys:
        if len(samples.names) > 1 and samples.has(key):
            metric = METRICS[key]
            order, labels, x_title = _ordered(samples, key)
            layers = {"": (samples.column(key)[order], [BLUE] * len(order))}
            of_samples = OfSamples(key, order, samples.outliers(key))
            chart = columns(metric.title, labels, layers, metric.scale.style, x_title, of_samples)
            yield replace(chart, about=metric.about)


def _ordered(samples: Samples, key: str) -> tuple[list[int], list[str], str]:
    """Return the indices and names of the samples that have this figure, and the title of the x axis.

    Samples that are too many to label are sorted by the figure.
    """
    values = samples.column(key)
    order = np.flatnonzero(~np.isnan(values)).tolist()
    x_title = ""
    if len(order) > MAX_LABELS:
        order = sorted(order, key=lambda index: -values[index])
        x_title = f"{len(order):,} samples, from highest to lowest"
    return order, [samples.names[index] for index in order], x_title


def _histogram(title: str, edges: Sequence[int], counts: Sequence[int], x_title: str) -> Chart:
    """Return a chart of counts in bins that start at the `edges`. The last bin has no upper end."""
    labels = [f"{low}-{high - 1}" for low, high in pairwise(edges)]
    labels.append(f"{edges[-1]}+")
    return _counts(title, dict(zip(labels, counts, strict=True)), [SHADES[1]] * len(labels), x_title)


def _counts(title: str, counts: Mapping[str, int], colours: Sequence[str], x_title: str) -> Chart:
    """Return a chart with a column for each count."""
    heights = np.array(list(counts.values()), float)
    return columns(title, list(counts), {"": (heights, colours)}, COUNT.style, x_title)
