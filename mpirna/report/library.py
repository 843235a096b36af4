"""The report's charts of library QC."""

from collections.abc import Iterator

import numpy as np

from mpirna.formats.arrays import Floats
from mpirna.formats.qc_store import QcStore
from mpirna.report.charts import BLUE, GREEN, GREY, ORANGE, PINK, Chart, Line, curves, some_of, with_share_shown
from mpirna.report.curves import CURVES, LETTERS, Curve, curve_of_bases, title_in_run
from mpirna.report.figures import by_sample, stacked
from mpirna.report.samples import Samples

MAX_LINES = 60
_LETTER_COLOURS = dict(zip(LETTERS, (GREEN, BLUE, ORANGE, PINK, GREY), strict=True))
_ORIGINS = {"Exonic": "exonic_share", "Intronic": "intronic_share", "Intergenic": "intergenic_share"}
_ABOUT_ORIGINS = (
    "The aligned bases in exons, in introns and between genes. Over 70% in exons is usual for poly-A libraries, and "
    "under 10% between genes for any."
)
_PICARD = {"Coding": "coding_share", "UTR": "utr_share"}
_ABOUT_PICARD = "The aligned bases in the coding and the untranslated parts of exons. Over 70% is usual for poly-A RNA."


def library_charts(samples: Samples, store: QcStore) -> Iterator[Chart]:
    """Yield the charts of library QC for which there are data."""
    indices = samples.indices_of(store.samples)

    def titled(curve: Curve) -> Curve:
        return curve._replace(title=title_in_run(curve, store.curves, is_droplets=samples.has("cells")))

    for name, curve in CURVES.items():
        if name in store.curves:
            rows = np.full((len(samples.names), store.curves[name].shape[1]), np.nan)
            rows[indices] = store.curves[name]
            yield _of_samples(titled(curve), rows, samples)
    for mate in (1, 2):
        if f"A_{mate}" in store.curves:
            means = np.array([np.nanmean(store.curves[f"{letter}_{mate}"], axis=0) for letter in LETTERS])
            yield _of_letters(titled(curve_of_bases(mate)), means, len(store.samples))
    yield from stacked(samples, "Where bases lie", _ORIGINS, _ABOUT_ORIGINS)
    yield from stacked(samples, "Exonic bases, by Picard", _PICARD, _ABOUT_PICARD)
    yield from by_sample(samples, "rrna_share", "plastid_share", "sense_share", "trimmed_share", "contamination")


def _of_letters(curve: Curve, means: Floats, sample_count: int) -> Chart:
    """Return the chart of each base's share by cycle. `means` has a row for each of the LETTERS."""
    x_title = f"{curve.x_title}, mean of the samples" if sample_count > 1 else curve.x_title
    chart, xs, rows = curves(curve.title, curve.xs(means.shape[1]), means, curve.style, x_title)
    chart.lines = [_line(xs, row, _LETTER_COLOURS[letter], letter) for letter, row in zip(LETTERS, rows, strict=True)]
    chart.legend = _LETTER_COLOURS
    chart.about = curve.about
    return chart


def _of_samples(curve: Curve, values: Floats, samples: Samples) -> Chart:
    """Return a chart with a line for each sample that has this curve, or for MAX_LINES of them."""
    known = np.flatnonzero(~np.isnan(values[:, 0])).tolist()
    shown = some_of(known, samples.is_flagged, MAX_LINES)
    x_title = with_share_shown(curve.x_title, len(shown), len(known))
    chart, xs, rows = curves(curve.title, curve.xs(values.shape[1]), values, curve.style, x_title)
    chart.lines = [_line(xs, rows[index], BLUE, samples.names[index], index) for index in shown]
    chart.about = curve.about
    chart.place_curves(xs, rows)
    return chart


def _line(xs: Floats, ys: Floats, colour: str, tip: str, sample: int | None = None) -> Line:
    """Return the line through the points that are not NaN."""
    is_known = ~np.isnan(ys)
    return Line(xs[is_known], ys[is_known], colour, tip, sample)
