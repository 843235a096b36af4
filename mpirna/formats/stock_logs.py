"""The tools' totals in qc.csv, written again as the tools write them, for programs such as MultiQC."""

from collections.abc import Mapping

from mpirna.formats.star.log import mapping_log_text
from mpirna.formats.tables import Column

_FEATURECOUNTS_CAUSES = (
    "Unmapped Read_Type Singleton MappingQuality Chimera FragmentLength Duplicate MultiMapping Secondary NonSplit "
    "Split NoFeatures Overlapping_Length Ambiguity"
)
_FEATURECOUNTS_ROWS = ("Assigned", *(f"Unassigned_{cause}" for cause in _FEATURECOUNTS_CAUSES.split()))


def featurecounts_summary(qc: Mapping[str, Column], rows: list[int]) -> str:
    """Return featureCounts' summary, with a column for the sample in each of these rows of qc.csv.

    It is empty if featureCounts did not run.
    """
    columns: dict[str, Column] = {}
    for status in _FEATURECOUNTS_ROWS:
        key = f"featurecounts_{status.lower()}"
        if key in qc:
            columns[status] = qc[key]
    # featureCounts names a column after its file. The folder keeps a spreadsheet from taking it for a formula.
    file_names = [f"./{qc['sample'][row]}.bam" for row in rows]
    if not columns:
        return ""
    lines = [["Status", *file_names]]
    for status, column in columns.items():
        counts = [str(int(column[row])) for row in rows]
        lines.append([status, *counts])
    return "".join("\t".join(line) + "\n" for line in lines)


def star_log(facts: Mapping[str, int]) -> str:
    """Return STAR's Log.final.out, as far as a sample's cells of qc.csv tell."""

    def total(name: str) -> int:
        return facts.get(name, 0)

    others = {
        "reads mapped to multiple loci": total("multi_mapped"),
        "reads mapped to too many loci": total("star_too_many_loci"),
        "reads unmapped: too many mismatches": total("star_too_many_mismatches"),
        "reads unmapped: too short": total("star_too_short"),
        "reads unmapped: other": total("star_other"),
    }
    return mapping_log_text(total("input_reads") - total("dropped_reads"), total("uniquely_mapped"), others)
