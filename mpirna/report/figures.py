"""The report's charts of samples and calls."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from mpirna.genomics.calling.calls import DEPTH_EDGES, QUALITY_EDGES, Calls
from mpirna.report.charts import BLUE, GREY, MAX_LABELS, ORANGE, RED, SKY, Chart, columns, rank_plot, scatter
from mpirna.report.samples import CELL_METRICS, COUNT, METRICS, SHARE, Samples

_FATES = {
    "Uniquely mapped": ("unique_share", BLUE),
    "Multi-mapped": ("multi_share", SKY),
    "Unmapped": ("unmapped_share", GREY),
}
_EDITING = ("A>G", "T>C")


def mapping_charts(samples: Samples) -> Iterator[Chart]:
    """Yield the charts of mapping, duplicates and junctions."""
    yield from stacked(samples, "Mapping", _FATES)
    if len(samples.names) == 1:
        yield from _of_one_sample(samples, "Duplicates", "duplicate_share")
        yield from _of_one_sample(samples, "Junctions", "junctions", "novel_junctions")
    yield from by_sample(samples, "input_reads", "duplicate_share", "junctions", "novel_junctions")


def variant_charts(samples: Samples, calls: Calls) -> Iterator[Chart]:
    """Yield the charts of the passing calls, for all samples together and by sample."""
    if calls.passing:
        colours = [ORANGE if kind in _EDITING else BLUE for kind in calls.substitutions]
        kinds = _counts("Substitutions", calls.substitutions, colours, "On the genome's forward strand")
        kinds.legend = {"Raised by RNA editing": ORANGE}
        yield kinds
        yield _histogram("Quality of calls", QUALITY_EDGES, calls.qualities, "QUAL")
        yield _histogram("Depth of calls", DEPTH_EDGES, calls.depths, "DP")
    yield from by_sample(samples, "passing_calls", "ti_tv")


def gene_charts(samples: Samples) -> Iterator[Chart]:
    """Yield the charts of counts. Samples that are too many to label are plotted against their reads."""
    reads = samples.column("input_reads")
    for key in ("genes_detected", "mito_share", "spike_in_share"):
        if samples.has(key) and len(samples.names) > MAX_LABELS:
            metric = METRICS[key]
            values = samples.column(key)
            yield scatter(metric.title, samples.names, reads, values, samples.is_flagged, metric.scale.style)
        else:
            yield from by_sample(samples, key)
    yield from by_sample(samples, "counted_share")


def cell_charts(samples: Samples, libraries: Mapping[str, Mapping[str, Any]]) -> Iterator[Chart]:
    """Yield the charts of droplet libraries. `libraries` are run.json's samples.

    At most MAX_LABELS libraries get a rank plot, and the flagged ones come first.
    """
    ranks = [libraries.get(name, {}).get("barcode_ranks") for name in samples.names]
    flagged_first = np.argsort(~samples.is_flagged, kind="stable").tolist()
    with_ranks = [index for index in flagged_first if ranks[index]]
    for index in with_ranks[:MAX_LABELS]:
        yield rank_plot(f"Molecules in {samples.names[index]}", ranks[index] or [], samples.column("cells")[index])
    yield from by_sample(samples, *CELL_METRICS)


def stacked(samples: Samples, title: str, parts: Mapping[str, tuple[str, str]]) -> Iterator[Chart]:
    """Yield a chart of stacked shares, if the samples have them. Those of a single sample stand side by side.

    `parts` has the key of each share's column and its colour, under its name in the chart.
    """
    keys, colours = zip(*parts.values(), strict=True)
    if not samples.has(keys[0]):
        return
    if len(samples.names) == 1:
        shares = np.concatenate([samples.column(key) for key in keys])
        yield columns(title, list(parts), {"": (shares, colours)}, SHARE.style)
    else:
        order, labels, x_title = _ordered(samples, keys[0])
        layers = {name: (samples.column(key)[order], [colour] * len(order)) for name, (key, colour) in parts.items()}
        yield columns(title, labels, layers, SHARE.style, x_title)


def _of_one_sample(samples: Samples, title: str, *keys: str) -> Iterator[Chart]:
    """Yield a chart with a column for each of these figures of the only sample, if it has them all."""
    if all(map(samples.has, keys)):
        layers = {"": (np.concatenate([samples.column(key) for key in keys]), [BLUE] * len(keys))}
        yield columns(title, [METRICS[key].title for key in keys], layers, METRICS[keys[0]].scale.style)


def by_sample(samples: Samples, *keys: str) -> Iterator[Chart]:
    """Yield for each of these figures a chart with a column for each sample, if there are several samples."""
    for key in keys:
        if len(samples.names) > 1 and samples.has(key):
            order, labels, x_title = _ordered(samples, key)
            colours = [RED if is_outlier else BLUE for is_outlier in samples.outliers(key)[order]]
            layers = {"": (samples.column(key)[order], colours)}
            chart = columns(METRICS[key].title, labels, layers, METRICS[key].scale.style, x_title)
            chart.legend = {"Outlier": RED} if RED in colours else {}
            yield chart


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
    return _counts(title, dict(zip(labels, counts, strict=True)), [BLUE] * len(labels), x_title)


def _counts(title: str, counts: Mapping[str, int], colours: Sequence[str], x_title: str) -> Chart:
    """Return a chart with a column for each count."""
    heights = np.array(list(counts.values()), float)
    return columns(title, list(counts), {"": (heights, colours)}, COUNT.style, x_title)
