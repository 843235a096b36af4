"""What users choose for GATK's tools, and which of the tools' options stay mpirna's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mpirna.errors import UsageError

CONFIDENCE = "standard-min-confidence-threshold-for-calling stand-call-conf"
PLOIDY = "sample-ploidy ploidy"

_OWNED_EVERYWHERE = (
    "I input V variant O output R reference L intervals XL exclude-intervals ip interval-padding tmp-dir "
    "arguments_file OVI create-output-variant-index OBI create-output-bam-index add-output-vcf-command-line"
)
_OWNED = {
    # Of MarkDuplicates' output only the flags are used.
    "MarkDuplicates": "INPUT OUTPUT M METRICS_FILE REMOVE_DUPLICATES REMOVE_SEQUENCING_DUPLICATES TAGGING_POLICY "
    "TAG_DUPLICATE_SET_MEMBERS ASO ASSUME_SORT_ORDER TMP_DIR VALIDATION_STRINGENCY SORTING_COLLECTION_SIZE_RATIO "
    "MAX_FILE_HANDLES MAX_FILE_HANDLES_FOR_READ_ENDS_MAP",
    "SplitNCigarReads": "skip-mapping-quality-transform skip-mq-transform",
    "BaseRecalibrator": "known-sites",
    "ApplyBQSR": "bqsr bqsr-recal-file",
    "HaplotypeCaller": "ERC emit-ref-confidence bamout bam-output native-pair-hmm-threads",
    "CombineGVCFs": "",
    "GenotypeGVCFs": "all-sites include-non-variant-sites",
    "VariantFiltration": "window cluster-window-size cluster cluster-size",
}
TOOLS = tuple(_OWNED)
PREPARING_TOOLS = TOOLS[:4]


@dataclass(frozen=True)
class GatkChoices:
    extra: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By tool."""
    ploidy: int = 2
    ploidy_regions: Path | None = None
    """A BED file of the contigs that have another."""
    min_confidence: float = 20
    gvcf: bool = False
    dbsnp: Path | None = None
    """Indexed, and on scratch."""
    max_fs: float = 30
    min_qd: float = 2
    cluster_size: int = 3
    cluster_window: int = 35

    def arguments(self, tool: str, defaults: Mapping[str, object]) -> list[str | Path]:
        """The user's arguments, and the `defaults` that they leave alone. Their keys are an option's names."""
        extra, arguments = self.extra.get(tool, ()), list[str | Path]()
        for names, value in defaults.items():
            if value is not None and not sets_option(extra, names):
                arguments += [f"--{names.split()[0]}", value if isinstance(value, Path) else str(value)]
        return [*arguments, *extra]


def sets_option(arguments: Sequence[str], names: str) -> str:
    """The word that is one of these names, which are apart by spaces."""
    options = (word for word in arguments if word.startswith("-"))
    return next((word for word in options if word.lstrip("-").partition("=")[0] in names.split()), "")


def check_extra_arguments(arguments: Sequence[str], tool: str = "HaplotypeCaller") -> None:
    if word := sets_option(arguments, f"{_OWNED_EVERYWHERE} {_OWNED[tool]}"):
        raise UsageError(f"--{tool.lower()}-args: mpirna sets {word} itself or cannot use its output. Leave it out.")
