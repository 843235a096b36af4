"""How the samples relate, as the report draws it: principal components, and heat maps of pairs."""

import base64

import numpy as np

from mpirna.formats.arrays import Floats
from mpirna.formats.qc_store import QcStore
from mpirna.report.charts import Chart, dots, with_share_shown
from mpirna.report.samples import Samples

MAX_IN_A_MAP = 400
_ABOUT_COMPONENTS = (
    "The two directions in which the samples differ most, by the logarithms of the most varied genes' counts. Samples "
    "of one condition usually lie together. One that lies among others may be mislabelled."
)


def components_chart(samples: Samples, store: QcStore) -> Chart | None:
    """Return the chart of principal components, if the run has any."""
    if "components" not in store.relations:
        return None
    points = np.full((len(samples.names), 2), np.nan)
    points[samples.indices_of(store.samples)] = store.relations["components"]
    low = np.nanmin(points, axis=0)
    high = np.nanmax(points, axis=0)
    centre = (low + high) / 2
    extent = np.maximum(high - low, 1e-3)
    # The points fill the middle nine tenths of the plot.
    spots = 0.5 + 0.9 * (points - centre) / extent
    marks = dots(spots, samples.names, samples.is_flagged)
    first, second = store.relations["explained"]
    x_title = f"Across: first, {first:.0%} of the variance. Up: second, {second:.0%}"
    about = with_share_shown(_ABOUT_COMPONENTS.removesuffix("."), len(marks), int((~np.isnan(spots[:, 0])).sum()))
    chart = Chart("Principal components", marks, [], [(0, ""), (1, "")], x_title, about=f"{about}.")
    chart.place_samples(spots)
    return chart


def heat_maps(samples: Samples, store: QcStore) -> dict[str, dict[str, object]]:
    """Return the maps that the page's script draws, by their names."""
    relations = store.relations
    indices = np.array(samples.indices_of(store.samples))
    maps = {}
    if "correlations" in relations:
        lowest = float(np.floor(100 * np.nan_to_num(relations["correlations"], nan=1).min()) / 100)
        correlated = indices[relations["correlated"].astype(int)]
        maps["correlation"] = _heat_map(correlated, relations["correlations"], min(lowest, 0.99))
    if "identity" in relations:
        same = (relations["identity"] == 1) | np.eye(len(relations["identity"]), dtype=bool)
        # Sorting by each sample's first match puts the samples of one individual side by side.
        order = np.argsort(same.argmax(axis=1), kind="stable")[:MAX_IN_A_MAP]
        verdicts = np.where(same, 1, relations["identity"])[np.ix_(order, order)]
        maps["identity"] = _heat_map(indices[relations["identified"][order].astype(int)], verdicts, 0)
    return maps


def _heat_map(samples: Floats, values: Floats, low: float) -> dict[str, object]:
    """Return a heat map with a byte for each pair of samples: 0 for no value, and 1 to 255 from `low` to one."""
    shares = np.clip((values - low) / (1 - low), 0, 1)
    levels = np.nan_to_num(1 + 254 * shares).round().astype(np.uint8)
    return {"samples": samples.astype(int).tolist(), "low": low, "levels": base64.b64encode(levels.tobytes()).decode()}
