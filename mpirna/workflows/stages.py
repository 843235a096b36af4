"""The stages of `call` that a rerun can skip, and the files of each."""

from collections.abc import Iterator
from typing import NamedTuple

FIRST_PASS, ALIGNMENT, DUPLICATES, COUNTING = "the first pass", "alignment", "duplicate marking", "counting"
RECALIBRATION, RECALIBRATED_BAM, CALLING, FILTERING = "recalibration", "the recalibrated BAM", "calling", "filtering"
MERGED_OUTPUTS = (
    *("run.json", "report.html", "qc.csv", "counts.csv", "counts.h5ad", "counts.summary", "exon_counts.csv"),
    *("cohort.vcf.gz", "cohort.vcf.gz.tbi", "cohort.vcf.gz.csi"),
)


class Stage(NamedTuple):
    marker: str
    parent: str | None
    outputs: str = ""
    """The suffixes of its files in OUT/samples, apart by spaces."""


STAGES = {
    FIRST_PASS: Stage("junctions", None),
    ALIGNMENT: Stage("alignment", FIRST_PASS, "pass1.SJ.out.tab SJ.out.tab Log.final.out"),
    DUPLICATES: Stage("duplicates", ALIGNMENT, "duplicates.txt bam bam.bai bam.csi"),
    COUNTING: Stage("counts", DUPLICATES),
    RECALIBRATION: Stage("recalibration", DUPLICATES, "recal.table"),
    RECALIBRATED_BAM: Stage(
        "recalibrated", RECALIBRATION, "recalibrated.bam recalibrated.bam.bai recalibrated.bam.csi"
    ),
    CALLING: Stage("calls", RECALIBRATION),
    FILTERING: Stage("filters", CALLING, "g.vcf.gz g.vcf.gz.tbi g.vcf.gz.csi vcf.gz vcf.gz.tbi vcf.gz.csi"),
}
SAMPLE_SUFFIXES = [suffix for stage in STAGES.values() for suffix in stage.outputs.split()]


def lineage(stage: str | None) -> Iterator[str]:
    """The stage, and those that it is made from."""
    while stage:
        yield stage
        stage = STAGES[stage].parent
