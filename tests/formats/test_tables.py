import numpy as np

from mpirna.formats import tables
from mpirna.formats.tables import CountMatrix, write_counts_csv, write_exon_counts_csv, write_table
from mpirna.genomics.sums import Sums


def test_counts_are_summed_and_names_stay_text(tmp_path):
    sums = Sums()
    for sample, genes, numbers in [(2, [2, 0], [5, 1]), (0, [1], [7]), (2, [1, 2], [0, 3]), (3, [0], [9])]:
        sums.add_sparse(sample, "genes", np.array(genes), np.array(numbers))
    counts = [sums.of(sample).get("genes", np.empty((2, 0), int)) for sample in range(3)]
    write_counts_csv(tmp_path / "csv", CountMatrix.of(["a,b", "-c", "d"], ["=1+1", 'g"', "h,"], counts))
    assert (tmp_path / "csv").read_text() == 'gene_id,"a,b",\'-c,d\n\'=1+1,0,0,1\n"g""",7,0,0\n"h,",0,0,8\n'


def test_exon_counts_are_turned_a_few_rows_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 4)
    write_exon_counts_csv(tmp_path / "csv", ["a", "-b"], ["x", "=y", "z"], np.arange(6).reshape(2, 3), tmp_path / "h5")
    assert (tmp_path / "csv").read_text() == "exon_id,a,'-b\nx,0,3\n'=y,1,4\nz,2,5\n"


def test_numbers_stay_numbers_and_formulas_become_text(tmp_path):
    write_table(tmp_path / "table", ["=a"], [["-1.5", "+2e-3", "-", "-1+A1", "@x", float("nan")]])
    assert (tmp_path / "table").read_text() == "'=a\n-1.5,+2e-3,-,'-1+A1,'@x,\n"
