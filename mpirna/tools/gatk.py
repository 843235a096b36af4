"""The GATK and Picard tools that mpirna runs, with the serial pipeline's options."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.tools.jvm import Jvm

_NO_BAM_INDEX = ("--create-output-bam-index", "false")
_PLAIN_VCF = ("--create-output-variant-index", "false", "--add-output-vcf-command-line", "false")
_CALLING_DEFAULTS = {
    ("dont-use-soft-clipped-bases",): "true",
    ("standard-min-confidence-threshold-for-calling", "stand-call-conf"): "20",
}
_OWNED = {
    *("I", "input", "O", "output", "R", "reference", "L", "intervals", "XL", "exclude-intervals", "ip"),
    *("interval-padding", "ERC", "emit-ref-confidence", "bamout", "bam-output", "tmp-dir", "arguments_file"),
    *("native-pair-hmm-threads", "OVI", "create-output-variant-index", "add-output-vcf-command-line"),
}
_PICARD_STRANDS = {
    "unstranded": "NONE",
    "forward": "FIRST_READ_TRANSCRIPTION_STRAND",
    "reverse": "SECOND_READ_TRANSCRIPTION_STRAND",
}
_RNA_TOTALS = (
    *("PF_BASES", "PF_ALIGNED_BASES", "CODING_BASES", "UTR_BASES", "INTRONIC_BASES", "INTERGENIC_BASES"),
    *("CORRECT_STRAND_READS", "INCORRECT_STRAND_READS", "NUM_R1_TRANSCRIPT_STRAND_READS"),
    *("NUM_R2_TRANSCRIPT_STRAND_READS", "NUM_UNEXPLAINED_READS"),
)


def check_extra_arguments(arguments: Sequence[str]) -> None:
    for word in arguments:
        if word.startswith("-") and word.lstrip("-").partition("=")[0] in _OWNED:
            raise UsageError(
                f"--haplotypecaller-args: mpirna sets {word} itself or cannot use its output. Leave it out."
            )


@dataclass(frozen=True)
class Gatk:
    jvm: Jvm
    fasta: Path
    threads: int

    def mark_duplicates(self, bam: Path, out: Path, metrics: Path) -> None:
        limits = ("--MAX_FILE_HANDLES_FOR_READ_ENDS_MAP", "500", "--SORTING_COLLECTION_SIZE_RATIO", "0.05")
        self.jvm.run("MarkDuplicates", "-I", bam, "-O", out, "-M", metrics, *limits)

    def split_reads(self, bam: Path, out: Path) -> None:
        self.jvm.run("SplitNCigarReads", "-R", self.fasta, "-I", bam, "-O", out, *_NO_BAM_INDEX)

    def count_errors(self, bam: Path, known_sites: Path, report: Path) -> None:
        self.jvm.run("IndexFeatureFile", "-I", known_sites)
        self.jvm.run("BaseRecalibrator", "-R", self.fasta, "-I", bam, "--known-sites", known_sites, "-O", report)

    def gather_reports(self, reports: Sequence[Path], out: Path) -> None:
        self.jvm.run("GatherBQSRReports", *(word for path in reports for word in ("-I", path)), "-O", out)

    def recalibrate(self, bam: Path, report: Path, out: Path) -> None:
        self.jvm.run("ApplyBQSR", "-I", bam, "--bqsr-recal-file", report, "-O", out, *_NO_BAM_INDEX)

    def call(self, bam: Path, intervals: Path, out: Path, extra_arguments: Sequence[str]) -> str:
        """Run HaplotypeCaller. Returns the PairHMM implementation, on which speed and rounding depend."""
        log = self.jvm.run("HaplotypeCaller", *self.calling_arguments(bam, intervals, out, extra_arguments))
        return "AVX" if re.search(r"Using the .*AVX-accelerated native PairHMM", log) else "Java"

    def calling_arguments(self, bam: Path, intervals: Path, out: Path, extra: Sequence[str]) -> list[str | Path]:
        arguments: list[str | Path] = ["-R", self.fasta, "-I", bam, "-L", intervals, "-O", out, *_PLAIN_VCF]
        given = {word.lstrip("-") for word in extra}
        for names, value in _CALLING_DEFAULTS.items():
            if given.isdisjoint(names):
                arguments += [f"--{names[0]}", value]
        return [*arguments, "--native-pair-hmm-threads", str(self.threads), *extra]

    def filter(self, vcf: Path, out: Path) -> None:
        self.jvm.run("IndexFeatureFile", "-I", vcf)
        filters = ["--window", "35", "--cluster", "3", "--filter-name", "FS", "--filter", "FS > 30.0"]
        filters += ["--filter-name", "QD", "--filter", "QD < 2.0"]
        self.jvm.run("VariantFiltration", "-R", self.fasta, "-V", vcf, "-O", out, *filters, *_PLAIN_VCF)

    def rna_metrics(self, ref_flat: Path, bam: Path, strandedness: str) -> dict[str, int]:
        """Those of CollectRnaSeqMetrics' figures that add up over the parts of a sample."""
        out = bam.with_suffix(".metrics")
        options = ["--STRAND_SPECIFICITY", _PICARD_STRANDS[strandedness], "--VALIDATION_STRINGENCY", "SILENT"]
        self.jvm.run("CollectRnaSeqMetrics", "-I", bam, "--REF_FLAT", ref_flat, "-O", out, *options)
        names, values = (line.split("\t") for line in out.read_text().partition("## METRICS")[2].split("\n")[1:3])
        return {name.lower(): int(values[names.index(name)]) for name in _RNA_TOTALS}
