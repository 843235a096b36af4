"""`mpirna.open`: a run's folder as Python objects."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import anndata
import h5py
import pandas as pd

from mpirna.errors import MpirnaError
from mpirna.formats.count_matrix import H5AD_VERSION
from mpirna.formats.state.run_record import read_run
from mpirna.formats.tables import read_qc_csv
from mpirna.formats.vcf import Vcf

_TEXT_COLUMNS = ("sample", "status", "layout", "error", "problems")
"""The columns of qc.csv that stay text even if they are empty or look like numbers."""


def open(folder: str | os.PathLike[str]) -> "Results":
    """Return the results in the output folder of a run that has ended, whichever release wrote it."""
    if "://" in os.fspath(folder):
        raise MpirnaError("mpirna.open takes a folder on disk. Copy the results into one.")
    return Results(Path(folder).expanduser().absolute())


class Results:
    """The results of `call` or `count`. Each is read when it is first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = read_run(folder / "run.json")
        """The contents of run.json, such as the options, the tools' versions and the warnings."""

    def __repr__(self) -> str:
        return f"<mpirna {self.run['command']} in {self.folder}, with {len(self.run['samples']):,} finished sample(s)>"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @cached_property
    def qc(self) -> pd.DataFrame:
        """qc.csv, with a row for each sample under its name. Samples that failed have one too."""
        table = pd.DataFrame(read_qc_csv(self._file("qc.csv", "Run its command again.")))
        for name in table.columns.difference(_TEXT_COLUMNS):
            with suppress(ValueError):
                table[name] = pd.to_numeric(table[name])
        return table.set_index("sample")

    @cached_property
    def counts(self) -> anndata.AnnData:
        """The sparse counts, with a row for each sample or cell and a column for each gene.

        `obs` has the figures of QC and the sheet's own columns, and `var` describes the genes.
        """
        path = self._file("counts.h5ad", "In call, gene_counts gives it.")
        # Shared file systems may lack the locks that HDF5 would take.
        with h5py.File(path, "r", locking=False) as file:
            counts = anndata.io.read_elem(file)
        if counts.uns["mpirna_format_version"] > H5AD_VERSION:
            raise MpirnaError(f"{path}: a later mpirna wrote it. Upgrade mpirna to read it.")
        return counts

    @cached_property
    def files(self) -> dict[str, dict[str, Path]]:
        """Each sample's files, under names such as vcf.gz, bam, quant.sf and filtered/matrix.mtx.gz."""
        return {sample: self._files_of(sample) for sample in self.run["samples"]}

    @cached_property
    def calls(self) -> Mapping[str, pd.DataFrame]:
        """Each sample's calls, with the columns of its VCF. They are read anew each time, since all may not fit."""
        return _Calls({sample: files["vcf.gz"] for sample, files in self.files.items() if "vcf.gz" in files})

    @cached_property
    def cohort_calls(self) -> pd.DataFrame:
        """The calls of cohort.vcf.gz, with a column for each sample."""
        return _table_of(self._file("cohort.vcf.gz", "In call, joint gives it."))

    def _file(self, name: str, advice: str) -> Path:
        if not (self.folder / name).is_file():
            raise MpirnaError(f"{self.folder}: this run has no {name}. {advice}")
        return self.folder / name

    def _files_of(self, sample: str) -> dict[str, Path]:
        folder = self.folder / "samples" / sample
        files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}
        # Most names start with the sample's, and quant.sf does not, even for a sample that is called quant.
        return {name if name == "quant.sf" else name.removeprefix(f"{sample}."): path for name, path in files.items()}


class _Calls(Mapping[str, pd.DataFrame]):
    def __init__(self, vcfs: Mapping[str, Path]) -> None:
        self._vcfs = vcfs

    def __getitem__(self, sample: str) -> pd.DataFrame:
        return _table_of(self._vcfs[sample])

    def __contains__(self, sample: object) -> bool:
        return sample in self._vcfs

    def __iter__(self) -> Iterator[str]:
        return iter(self._vcfs)

    def __len__(self) -> int:
        return len(self._vcfs)

    def __repr__(self) -> str:
        return f"<the calls of {len(self):,} sample(s)>"


def _table_of(path: Path) -> pd.DataFrame:
    """Return a VCF's records. POS and QUAL are numbers, and all other columns are text."""
    vcf = Vcf.read(path)
    names = vcf.header[-1].decode().removeprefix("#").rstrip("\n").split("\t")
    # The columns get their names last, since a sample may be called POS.
    rows = [record.decode().rstrip("\n").split("\t") for record in vcf.records]
    table = pd.DataFrame(rows, columns=range(len(names)))
    position = names.index("POS")
    quality = names.index("QUAL")
    table[position] = table[position].astype(int)
    table[quality] = pd.to_numeric(table[quality], errors="coerce").astype(float)
    return table.set_axis(names, axis="columns")
