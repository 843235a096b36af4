"""The options of `mpirna count`."""

from dataclasses import MISSING, dataclass
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.formats.locations import location
from mpirna.options.common import ReadOptions
from mpirna.options.flags import flag, switch
from mpirna.tools.plugins import installed


@dataclass(kw_only=True)
class CountOptions(ReadOptions):
    gtf: Path = flag(location, "GTF", "the gene annotation in GTF or GFF3, compressed or not", MISSING)
    aligner: str = flag(str.lower, "NAME", "star, hisat2 or a plug-in (default: star)", "star")
    counter: str = flag(str.lower, "NAME", "featurecounts (the default), htseq, star or a plug-in", "featurecounts")
    mito_contigs: list[str] | None = flag(
        str, "NAME", "mitochondrial contigs (default: chrM, MT and the like)", nargs="+"
    )
    keep_bam: bool = switch("write each sample's sorted BAM")
    rna_metrics: bool = switch("add Picard's CollectRnaSeqMetrics totals to qc.csv")

    def __post_init__(self) -> None:
        super().__post_init__()
        for tool in {*installed("aligner"), *installed("counter")} - {self.aligner, self.counter}:
            if self.arguments_of(tool):
                raise UsageError(f"--{tool}-args: this run uses {self.aligner} and {self.counter}, not {tool}.")
