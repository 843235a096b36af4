"""How samples relate by their counts: principal components and correlations."""

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.count_matrix import CountMatrix

VARIED_GENES = 500
"""The principal components are those of this many of the most variable genes."""
EXPRESSED_GENES = 2000
"""The correlations are those of this many of the most expressed genes."""
MAX_CORRELATED = 400


def relations_of(matrix: CountMatrix) -> dict[str, Floats]:
    """Return the samples' principal components and correlations, or nothing unless two samples have counts.

    They are computed from log2(1 + counts), with the counts scaled to the median library. The keys are:

    - `components`: each sample's first two principal components;
    - `explained`: the shares of the variance that those two explain;
    - `correlated`: the indices of at most MAX_CORRELATED samples, with similar ones side by side;
    - `correlations`: the correlations among those samples.
    """
    sample_count = len(matrix.sample_names)
    totals = matrix.counts.sum(axis=1)
    counted = np.flatnonzero(totals)
    if len(counted) < 2:
        return {}
    logs = matrix.counts.astype(float)
    total_of_sample = np.repeat(totals, np.diff(logs.indptr))
    logs.data = np.log2(1 + logs.data * np.median(totals[counted]) / total_of_sample)
    means = logs.sum(axis=0) / len(counted)
    mean_squares = logs.power(2).sum(axis=0) / len(counted)
    detected_genes = np.flatnonzero(means)

    def table_of_top_genes(gene_scores: Floats, max_genes: int, samples: Ints) -> Floats:
        """Return the logarithms, with a row for each of these samples and a column for each gene of highest score."""
        best_first = np.argsort(-gene_scores[detected_genes], kind="stable")
        genes = detected_genes[best_first[:max_genes]]
        table: Floats = logs[:, genes][samples].toarray()
        return table

    varied = table_of_top_genes(mean_squares - means**2, VARIED_GENES, counted)
    # A column of zeros is added, so that even one gene gives two components.
    vectors, singular_values, _ = np.linalg.svd(
        np.pad(varied - varied.mean(axis=0), [(0, 0), (0, 1)]), full_matrices=False
    )
    # A component's sign is arbitrary, so its largest entry is made positive.
    signs = np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(len(singular_values))])
    scores = (vectors * signs * singular_values)[:, :2].round(6)
    components = np.full((sample_count, 2), np.nan)
    components[counted] = scores

    # The samples go by their angle in the plane of the two components, starting after the widest gap.
    angles = np.arctan2(scores[:, 1], scores[:, 0])
    order = np.argsort(angles, kind="stable")
    after_widest_gap = np.diff(angles[order], prepend=angles.max() - 2 * np.pi).argmax()
    order = counted[np.roll(order, -after_widest_gap)]
    evenly_spaced = np.unique(np.linspace(0, len(order) - 1, MAX_CORRELATED).round().astype(int))
    order = order[evenly_spaced]

    with np.errstate(invalid="ignore", divide="ignore"):
        expressed = table_of_top_genes(means, EXPRESSED_GENES, order)
        correlations = np.corrcoef(expressed) if expressed.shape[1] > 1 else np.full((len(order), len(order)), np.nan)
        explained = np.nan_to_num(singular_values[:2] ** 2 / (singular_values**2).sum())
    return {"components": components, "explained": explained, "correlated": order * 1.0, "correlations": correlations}
