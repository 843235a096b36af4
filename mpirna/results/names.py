"""The names of the files that a run writes, as paths within its output folder."""

from collections.abc import Iterable

from mpirna.formats.genome import Genome
from mpirna.report.multiqc import SECTIONS

PREVIOUS = "previous"
OWN_LOG = "logs/mpirna.log"
STAR_LOGS = "logs/star"
PARAMS = "params.toml"
RUN_FILES = ("run.json", "report.html", "trace.h5", PARAMS)
QC_TABLE = "qc.csv"
QC_STORE = "qc.h5"
LIBRARY_FILES = (QC_STORE, *(f"multiqc/{name}_mqc.json" for name in SECTIONS))
QC_FILES = (QC_TABLE, *LIBRARY_FILES)
ALWAYS_WRITTEN = (*RUN_FILES, *QC_FILES)
INDEX_ENDINGS = (".bai", ".crai", ".tbi", ".csi")


def result_name(sample: str, suffix: str) -> str:
    """Return the name of a sample's result. A suffix with a / is a path in the sample's folder, as ./quant.sf is."""
    return f"samples/{sample}/{suffix.removeprefix('./')}" if "/" in suffix else f"samples/{sample}/{sample}.{suffix}"


def tool_log_name(tool: str) -> str:
    return f"logs/{tool}.log"


def star_log_name(sample: str) -> str:
    return f"{STAR_LOGS}/{sample}.Log.final.out"


def without_other_indexes(names: Iterable[str], genome: Genome) -> list[str]:
    """Return the names without the kind of index that this genome does not get."""
    other_kinds = (".bai", ".tbi") if genome.needs_csi else (".csi",)
    return [name for name in names if not name.endswith(other_kinds)]
