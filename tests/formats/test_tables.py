import numpy as np

from mpirna.formats.tables import write_counts_csv
from mpirna.genomics.tallies import SparseCounts


def test_counts_are_summed_and_names_stay_text(tmp_path):
    counts = SparseCounts()
    for sample, genes, numbers in [(2, [2, 0], [5, 1]), (0, [1], [7]), (2, [1, 2], [0, 3]), (3, [0], [9])]:
        counts.add(sample, np.array(genes), np.array(numbers))
    write_counts_csv(tmp_path / "csv", counts.matrix({0: "a,b", 1: "-c", 2: "d"}, ["=1+1", 'g"', "h,"]))
    assert (tmp_path / "csv").read_text() == 'gene_id,"a,b",\'-c,d\n\'=1+1,0,0,1\n"g""",7,0,0\n"h,",0,0,8\n'
