"""The merged outputs of library QC: qc.h5 for the report, and sections for MultiQC."""

import json
import shutil

import numpy as np

from mpirna.formats.qc_store import QcStore
from mpirna.genomics.library.figures import curves_in
from mpirna.report.multiqc import sections
from mpirna.results.names import LIBRARY_FILES, QC_STORE
from mpirna.results.tables import Tables, sheet_columns


def write_library_files(tables: Tables) -> None:
    """Write and publish qc.h5 and MultiQC's sections. For the first rank, after the stages have added relations."""
    study = tables.study
    out = tables.out
    facts = [tables.facts[number] for number in study.samples]
    notes = {name: list(map(str, column)) for name, column in sheet_columns(study, [], for_hdf5=False).items()}
    store = QcStore([sample.name for sample in study.samples.values()], notes, {}, tables.relations)
    curves_by_sample = list(map(curves_in, facts))
    for name in sorted({name for curves in curves_by_sample for name in curves}):
        rows = [curves.get(name, ()) for curves in curves_by_sample]
        longest = max(map(len, rows))
        store.curves[name] = np.full((len(rows), longest), np.nan, np.float32)
        for padded, row in zip(store.curves[name], rows, strict=True):
            padded[: len(row)] = row
    store.write(out.local / QC_STORE)
    shutil.move(out.local / QC_STORE, out.staging)
    for name, section in sections(store, facts):
        out.staged(f"multiqc/{name}_mqc.json").write_text(json.dumps(section, separators=(",", ":")))
    out.publish(*LIBRARY_FILES)
