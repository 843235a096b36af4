"""How samples relate by their counts: principal components and correlations."""

import numpy as np

from mpirna.formats.arrays import Floats, Ints
from mpirna.formats.tables import CountMatrix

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
    sample_of_count = matrix.owners()
    sample_count = len(matrix.sample_names)
    totals = np.bincount(sample_of_count, matrix.counts, sample_count)
    counted = np.flatnonzero(totals)
    if len(counted) < 2:
        return {}
    logs = np.log2(1 + matrix.counts * np.median(totals[counted]) / totals[sample_of_count])
    means = np.bincount(matrix.genes, logs) / len(counted)
    mean_squares = np.bincount(matrix.genes, logs**2) / len(counted)

    def table_of_top_genes(gene_scores: Floats, max_genes: int, samples: Ints) -> Floats:
        """Return the logarithms, with a row for each of these samples and a column for each gene of highest score."""
        gene_count = min(max_genes, int(np.count_nonzero(means)))
        genes = np.argsort(-gene_scores, kind="stable")[:gene_count]
        column_of_gene = np.full(len(gene_scores), -1)
        column_of_gene[genes] = np.arange(len(genes))
        row_of_sample = np.full(sample_count, -1)
        row_of_sample[samples] = np.arange(len(samples))
        table = np.zeros((len(samples), len(genes)))
        is_kept = (column_of_gene[matrix.genes] >= 0) & (row_of_sample[sample_of_count] >= 0)
        table[row_of_sample[sample_of_count[is_kept]], column_of_gene[matrix.genes[is_kept]]] = logs[is_kept]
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
