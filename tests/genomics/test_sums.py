from functools import reduce

import numpy as np

from mpirna.genomics.sums import Sums


def test_sums_do_not_depend_on_how_the_reads_are_shared():
    rng = np.random.default_rng(4)
    samples = np.repeat(rng.integers(0, 5, 40), rng.integers(1, 30, 40))
    genes = rng.integers(0, 50, len(samples))
    ranks = []
    for share in np.array_split(np.arange(len(samples)), 7):
        sums = Sums()
        sums.add_by_read(samples[share], {"even": genes[share] % 2 == 0})
        for sample in set(samples[share].tolist()):
            of_sample = genes[share][samples[share] == sample]
            sums.add(sample, {"dense": np.bincount(of_sample)})
            sums.add_sparse(sample, "sparse", of_sample, np.ones(len(of_sample), np.int64))
        ranks.append(sums)

    total = reduce(Sums.merge, ranks)
    for sample in set(samples.tolist()):
        expected = np.bincount(genes[samples == sample])
        assert total.of(sample)["even"].tolist() == [expected[::2].sum()]
        assert total.of(sample)["dense"].tolist() == expected.tolist()
        assert total.of(sample)["sparse"].tolist() == [
            np.flatnonzero(expected).tolist(),
            expected[expected > 0].tolist(),
        ]
