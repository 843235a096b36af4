"""How samples relate by their counts: principal components and correlations."""

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.tables import CountMatrix

VARIED_GENES, EXPRESSED_GENES, MAX_CORRELATED = 500, 2000, 400


def relations_of(matrix: CountMatrix) -> dict[str, Floats]:
    """From log2(1 + counts), scaled to the median library. Nothing, unless two samples have counts.

    `components` has two for each sample, `explained` their shares of the variance, and `correlations` those among
    the samples whose places are in `correlated`: at most MAX_CORRELATED, with like ones side by side.
    """
    owners, samples = matrix.owners(), len(matrix.sample_names)
    totals = np.bincount(owners, matrix.counts, samples)
    if len(counted := np.flatnonzero(totals)) < 2:
        return {}
    logs = np.log2(1 + matrix.counts * np.median(totals[counted]) / totals[owners])
    means, squares = (np.bincount(matrix.genes, own) / len(counted) for own in (logs, logs**2))

    def table(merits: Floats, most: int, chosen: Ints) -> Floats:
        genes = np.argsort(-merits, kind="stable")[: min(most, np.count_nonzero(means))]
        columns, rows = np.full(len(merits), -1), np.full(samples, -1)
        columns[genes], rows[chosen] = np.arange(len(genes)), np.arange(len(chosen))
        dense, kept = np.zeros((len(chosen), len(genes))), (columns[matrix.genes] >= 0) & (rows[owners] >= 0)
        dense[rows[owners[kept]], columns[matrix.genes[kept]]] = logs[kept]
        return dense

    varied = table(squares - means**2, VARIED_GENES, counted)
    left, sizes, _ = np.linalg.svd(np.pad(varied - varied.mean(axis=0), [(0, 0), (0, 1)]), full_matrices=False)
    # A component's sign is arbitrary.
    scores = (left * np.sign(left[abs(left).argmax(axis=0), np.arange(len(sizes))]) * sizes)[:, :2].round(6)
    components = np.full((samples, 2), np.nan)
    components[counted] = scores
    angles = np.arctan2(scores[:, 1], scores[:, 0])
    order = np.argsort(angles, kind="stable")
    order = counted[np.roll(order, -np.diff(angles[order], prepend=angles.max() - 2 * np.pi).argmax())]
    order = order[np.unique(np.linspace(0, len(order) - 1, MAX_CORRELATED).round().astype(int))]
    with np.errstate(invalid="ignore", divide="ignore"):
        expressed = table(means, EXPRESSED_GENES, order)
        correlations = np.corrcoef(expressed) if expressed.shape[1] > 1 else np.full((len(order),) * 2, np.nan)
        explained = np.nan_to_num(sizes[:2] ** 2 / (sizes**2).sum())
    return {"components": components, "explained": explained, "correlated": order * 1.0, "correlations": correlations}
