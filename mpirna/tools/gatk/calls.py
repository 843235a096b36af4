"""The GATK and Picard tools that mpirna runs, with the serial pipeline's options."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mpirna.formats.files import atomic
from mpirna.tools.gatk.arguments import CONFIDENCE, PLOIDY, GatkChoices
from mpirna.tools.gatk.jvm import Jvm, JvmTask

_NO_BAM_INDEX = ("--create-output-bam-index", "false")
_PLAIN_VCF = ("--create-output-variant-index", "false", "--add-output-vcf-command-line", "false")
_NO_SOFT_CLIPS: dict[str, object] = {"dont-use-soft-clipped-bases": "true"}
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


@dataclass(frozen=True)
class Gatk:
    """Methods that return a task only start it."""

    jvm: Jvm
    fasta: Path
    threads: int
    choices: GatkChoices = field(default_factory=GatkChoices)

    def bring_within_reach(self, links: Iterable[Path]) -> None:
        """A wrapper may see nothing but scratch, so these links there become copies."""
        if self.jvm.stays_alive:
            return
        for link in links:
            with atomic(link) as partial:
                shutil.copyfile(link, partial)

    def mark_duplicates(self, bam: Path, out: Path, metrics: Path) -> None:
        limits = ("--MAX_FILE_HANDLES_FOR_READ_ENDS_MAP", "500", "--SORTING_COLLECTION_SIZE_RATIO", "0.05")
        files = ("-I", bam, "-O", out, "-M", metrics)
        self._start("MarkDuplicates", *files, *limits, "--VALIDATION_STRINGENCY", "SILENT").wait()

    def split_reads(self, bam: Path, out: Path) -> None:
        self._start("SplitNCigarReads", "-R", self.fasta, "-I", bam, "-O", out, *_NO_BAM_INDEX).wait()

    def count_errors(self, bam: Path, known_sites: Path, report: Path) -> None:
        self.index(known_sites).wait()
        self._start("BaseRecalibrator", "-R", self.fasta, "-I", bam, "--known-sites", known_sites, "-O", report).wait()

    def gather_reports(self, reports: Sequence[Path], out: Path) -> None:
        self.jvm.run("GatherBQSRReports", *(word for path in reports for word in ("-I", path)), "-O", out)

    def recalibrate(self, bam: Path, report: Path, out: Path) -> None:
        self._start("ApplyBQSR", "-I", bam, "--bqsr-recal-file", report, "-O", out, *_NO_BAM_INDEX).wait()

    def index(self, features: Path) -> JvmTask:
        return self.jvm.submit("IndexFeatureFile", "-I", features)

    def call(self, bam: Path, intervals: Path, out: Path) -> JvmTask:
        arguments: list[str | Path] = ["-R", self.fasta, "-I", bam, "-L", intervals, "-O", out, *_PLAIN_VCF]
        arguments += ["--native-pair-hmm-threads", str(self.threads), *(["-ERC", "GVCF"] if self.choices.gvcf else [])]
        return self._start("HaplotypeCaller", *arguments, defaults=self._calling())

    def combine(self, gvcfs: Sequence[Path], out: Path) -> JvmTask:
        listing = out.with_suffix(".list")
        listing.write_text("".join(f"{self.jvm.relative(path)}\n" for path in gvcfs))
        return self._start("CombineGVCFs", "-R", self.fasta, "-V", listing, "-O", out, *_PLAIN_VCF)

    def genotype(self, gvcf: Path, out: Path) -> JvmTask:
        files = ("-R", self.fasta, "-V", gvcf, "-O", out)
        return self._start("GenotypeGVCFs", *files, *_PLAIN_VCF, defaults=self._genotyping())

    def filter(self, vcf: Path, out: Path) -> JvmTask:
        self.index(vcf)
        return self._start("VariantFiltration", "-R", self.fasta, "-V", vcf, "-O", out, *self._filters(), *_PLAIN_VCF)

    def commands(self) -> dict[str, list[str]]:
        """Each tool's arguments that bear on the calls, without the folders of our files."""
        chosen = self.choices
        tools = {"HaplotypeCaller": [*chosen.arguments("HaplotypeCaller", self._calling())]}
        if chosen.gvcf:
            tools["HaplotypeCaller"] += ["-ERC", "GVCF"]
            tools["GenotypeGVCFs"] = chosen.arguments("GenotypeGVCFs", self._genotyping())
        tools["VariantFiltration"] = [*self._filters(), *chosen.arguments("VariantFiltration", {})]
        return {tool: [word.name if isinstance(word, Path) else word for word in own] for tool, own in tools.items()}

    def _filters(self) -> list[str]:
        chosen = self.choices
        filters = ["--window", str(chosen.cluster_window), "--cluster", str(chosen.cluster_size)]
        filters += ["--filter-name", "FS", "--filter", f"FS > {float(chosen.max_fs)}"]
        return [*filters, "--filter-name", "QD", "--filter", f"QD < {float(chosen.min_qd)}"]

    def _calling(self) -> dict[str, object]:
        return self._genotyping() | _NO_SOFT_CLIPS | {"ploidy-regions": self.choices.ploidy_regions}

    def _genotyping(self) -> dict[str, object]:
        chosen = self.choices
        # dbSNP may have contigs that the genome lacks, and mpirna has compared the others.
        ids = {"dbsnp D": chosen.dbsnp, "disable-sequence-dictionary-validation": chosen.dbsnp and "true"}
        return {CONFIDENCE: chosen.min_confidence, PLOIDY: chosen.ploidy, **ids}

    def _start(self, tool: str, *arguments: str | Path, defaults: Mapping[str, object] | None = None) -> JvmTask:
        return self.jvm.submit(tool, *arguments, *self.choices.arguments(tool, defaults or {}))

    def rna_metrics(self, ref_flat: Path, bam: Path, strandedness: str) -> dict[str, int]:
        """Those of CollectRnaSeqMetrics' figures that add up over the parts of a sample."""
        out = bam.with_suffix(".metrics")
        options = ["--STRAND_SPECIFICITY", _PICARD_STRANDS[strandedness], "--VALIDATION_STRINGENCY", "SILENT"]
        self.jvm.run("CollectRnaSeqMetrics", "-I", bam, "--REF_FLAT", ref_flat, "-O", out, *options)
        names, values = (line.split("\t") for line in out.read_text().partition("## METRICS")[2].split("\n")[1:3])
        return {name.lower(): int(values[names.index(name)]) for name in _RNA_TOTALS}
