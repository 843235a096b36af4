"""The merged outputs of library QC: qc.h5 for the report, and sections for MultiQC."""

import json
import shutil
from collections.abc import Mapping

import numpy as np

from mpirna.formats.qc_store import QcStore
from mpirna.formats.tables import CountMatrix
from mpirna.genomics.alleles.identity import DIFFERENT, SAME
from mpirna.genomics.library.figures import curves_in
from mpirna.genomics.library.relations import relations_of
from mpirna.inputs.study import Study
from mpirna.report.multiqc import sections
from mpirna.results.identity import Identities
from mpirna.results.names import LIBRARY_FILES, QC_STORE
from mpirna.results.output_folder import OutputFolder
from mpirna.results.tables import Facts, sheet_columns


def write_library_files(
    facts: Mapping[int, Facts],
    genes: CountMatrix | None,
    identities: Identities | None,
    study: Study,
    out: OutputFolder,
) -> None:
    """For the first rank."""
    notes = {name: list(map(str, own)) for name, own in sheet_columns(study, [], for_hdf5=False).items()}
    store = QcStore([sample.name for sample in study.samples.values()], notes, {}, relations_of(genes) if genes else {})
    curves = [curves_in(facts[number]) for number in study.samples]
    for name in sorted({name for own in curves for name in own}):
        store.curves[name] = np.full((len(curves), max(len(own.get(name, ())) for own in curves)), np.nan, np.float32)
        for row, own in zip(store.curves[name], curves, strict=True):
            row[: len(own.get(name, ()))] = own.get(name, ())
    if identities and len(identities.numbers) > 1:
        verdicts = np.array(identities.verdicts)
        store.relations["identity"] = np.select([verdicts == SAME, verdicts == DIFFERENT], [1.0, 0.0], np.nan)
        store.relations["identified"] = np.searchsorted(list(study.samples), identities.numbers).astype(float)
    store.write(out.local / QC_STORE)
    shutil.move(out.local / QC_STORE, out.staging)
    for name, section in sections(store, [facts[number] for number in study.samples]):
        out.staged(f"multiqc/{name}_mqc.json").write_text(json.dumps(section))
    out.publish(*LIBRARY_FILES)
