"""What `call` writes about all samples together: qc.csv and the matrices of counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpirna.formats.tables import Column, CountMatrix, write_counts_csv, write_qc_csv
from mpirna.genomics.genes import Genes
from mpirna.genomics.tallies import SparseCounts
from mpirna.workflows.call_checkpoints import Checkpoints
from mpirna.workflows.call_counts import EXONS, GENES
from mpirna.workflows.output_folder import OutputFolder
from mpirna.workflows.stages import COUNTING
from mpirna.workflows.study import Study
from mpirna.workflows.tables import write_gene_tables

_TEXT_FACTS = ("layout", "strandedness", "strandedness_source")
_NUMBER_FACTS = (
    *("input_reads", "dropped_reads", "uniquely_mapped", "multi_mapped", "unmapped", "duplicate_share"),
    *("junctions", "novel_junctions", "calls", "passing_calls", "snps", "indels", "ti_tv"),
    *("counted_reads", "genes_detected"),
)


def write_call_tables(
    study: Study, rows: Mapping[str, Genes], checkpoints: Checkpoints, out: OutputFolder
) -> dict[int, dict[str, Any]]:
    """`rows` are by the level of counts. Returns each sample's facts."""
    facts = {number: checkpoints.facts_of(sample) for number, sample in study.samples.items()}
    qc = _qc_columns(study, facts)
    if EXONS in rows:
        write_counts_csv(out.staging / "exon_counts.csv", _matrix(study, EXONS, rows, checkpoints), "exon_id")
        out.publish("exon_counts.csv")
    if GENES in rows:
        write_gene_tables(_matrix(study, GENES, rows, checkpoints), qc, study, out)
    else:
        write_qc_csv(out.staging / "qc.csv", qc, study.failed)
        out.publish("qc.csv")
    return facts


def _qc_columns(study: Study, facts: Mapping[int, Mapping[str, Any]]) -> dict[str, Column]:
    numbers = range(len(study.entries))
    rows = [facts.get(number, {}) for number in numbers]
    columns: dict[str, Column] = {
        "sample": [entry.name for entry in study.entries],
        "status": ["failed" if number in study.failed else "ok" for number in numbers],
    }
    present = dict.fromkeys(name for row in rows for name in row)
    of_tools = [name for name in present if name.startswith("featurecounts_")]
    for name in filter(present.__contains__, (_TEXT_FACTS[0], *_NUMBER_FACTS, *_TEXT_FACTS[1:], *of_tools)):
        values = [row.get(name) for row in rows]
        if name in _TEXT_FACTS:
            columns[name] = [value or "" for value in values]
        else:
            columns[name] = np.array([np.nan if value is None else value for value in values])
    return columns | {"error": [study.failed.get(number, "").replace("\n", " ") for number in numbers]}


def _matrix(study: Study, level: str, rows: Mapping[str, Genes], checkpoints: Checkpoints) -> CountMatrix:
    counts = SparseCounts()
    for number, sample in study.samples.items():
        checkpoints.require(sample, COUNTING)
        with np.load(checkpoints.counts_of(sample)) as stored:
            counts.add(number, np.arange(len(rows[level].ids)), stored[level])
    return counts.matrix({number: sample.name for number, sample in study.samples.items()}, rows[level].ids)
