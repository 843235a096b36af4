"""The options of `mpirna call`, and what they imply."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.formats.remote.locations import location
from mpirna.genomics.calling.rna_genotypes import GQ_OF_DEEP_HOMOZYGOTES
from mpirna.options.common import ReadOptions
from mpirna.options.flags import arguments_for, flag, flag_name, one_file, positive, switch, threshold
from mpirna.options.ploidy import Ploidy
from mpirna.tools import star
from mpirna.tools.gatk.arguments import (
    CONFIDENCE,
    PLOIDY,
    PREPARING_TOOLS,
    TOOLS,
    GatkChoices,
    check_extra_arguments,
    sets_option,
)

_AFTER_ALIGNMENT = (
    "gvcf",
    "joint",
    "keep_recalibrated",
    "region_step",
    "intervals",
    "exclude",
    "dbsnp",
    "editing_sites",
    "filters",
    "flag_editing",
    "min_depth",
    "min_gq",
    "annotate",
    "ase",
    "identity",
    "pairhmm",
    "caller",
    "germline_resource",
    "panel_of_normals",
    *(f"{tool.lower()}_args" for tool in TOOLS if tool != "MarkDuplicates"),
)
"""The options that are refused with --stop-after align."""
_FOR_CALLS = ("known_sites", "ploidy", "min_confidence", "max_fs", "min_qd", "cluster_size", "cluster_window")
"""The options that only get a warning with --stop-after align."""
_ONLY_FOR_MUTECT2 = ("germline_resource", "panel_of_normals", "mutect2_args", "filtermutectcalls_args")
_NOT_FOR_MUTECT2 = (
    "region_step",
    *("gvcf", "joint", "dbsnp", "ploidy", "min_confidence", "haplotypecaller_args", "variantfiltration_args"),
    *("filters", "min_gq", "max_fs", "min_qd", "cluster_size", "cluster_window", "ase", "identity"),
)
CATALOGUES = ("dbsnp", "germline_resource", "panel_of_normals")
"""The options that name a VCF file which GATK queries."""
_DIPLOID = Ploidy()
_NEEDS = {
    "combinegvcfs_args": "joint",
    "genotypegvcfs_args": "gvcf",
    "baserecalibrator_args": "known_sites",
    "applybqsr_args": "known_sites",
    "gene_counts": "gtf",
    "exon_counts": "gtf",
    "annotate": "gtf",
    "mito_code": "annotate",
}
"""For each of these options, the one without which it is refused."""


@dataclass(kw_only=True)
class CallOptions(ReadOptions):
    """The flags of `mpirna call`."""

    known_sites: list[Path] | None = flag(location, "VCF", "known variants; without any, BQSR is skipped", nargs="+")
    junctions: str = flag(
        str, None, "whose junctions the second pass uses (default: sample)", "sample", choices=["sample", "pooled"]
    )
    insertion: str = flag(
        str, None, "who puts them into the index (default: memory)", "memory", choices=["memory", "star"]
    )
    prepare: str = flag(
        str, None, "who marks duplicates, splits and recalibrates (default: native)", "", choices=["native", "gatk"]
    )
    caller: str = flag(
        str.lower,
        None,
        "mutect2 finds variants in a small share of the reads (default: haplotypecaller)",
        "haplotypecaller",
        choices=["haplotypecaller", "mutect2"],
    )
    calling: str | None = flag(
        str, None, "fast calls only near candidate sites, exact everywhere (default: fast)", choices=["fast", "exact"]
    )
    pairhmm: str = flag(
        str, None, "whose PairHMM scores reads on haplotypes (default: native)", "native", choices=["native", "gatk"]
    )
    chemistry: str | None = flag(str.lower, None, "take reads that look like cell barcodes for RNA", choices=["none"])
    stop_after: str | None = flag(str, None, "write the BAM and any counts, and call nothing", choices=["align"])

    gvcf: bool = switch("also write each sample's gVCF; implies --calling exact")
    joint: bool = switch("genotype all samples together into cohort.vcf.gz; implies --gvcf")
    gene_counts: bool = switch("count fragments per gene, into counts.csv and counts.h5ad")
    exon_counts: bool = switch("count fragments per exon, into exon_counts.csv")
    keep_recalibrated: bool = switch("also write the split and recalibrated reads")

    intervals: Path | None = one_file(location, "BED", "call only here")
    exclude: Path | None = one_file(location, "BED", "do not call here")
    dbsnp: Path | None = one_file(location, "VCF", "variants whose IDs the calls get")
    germline_resource: Path | None = one_file(location, "VCF", "germline variants with their AF, for Mutect2")
    panel_of_normals: Path | None = one_file(location, "VCF", "sites of recurrent artefacts, for Mutect2")
    editing_sites: Path | None = one_file(location, "FILE", "BED or VCF; calls there get the filter RnaEditing")
    region_step: Path | None = flag(Path, "SCRIPT", "run before each calling task as SCRIPT IN.bam OUT.bam FASTA")

    filters: str = flag(
        str, None, "rna adds filters and genotypes that suit RNA (default: gatk)", "gatk", choices=["gatk", "rna"]
    )
    flag_editing: bool = switch("give the filter RnaEditing to calls that look like A-to-I editing")
    annotate: bool = switch("add genes and consequences to the calls, and write variants.tsv")
    mito_code: int | None = flag(
        int, None, "NCBI's genetic code of the mitochondria, for --annotate", choices=[1, 2, 3, 5]
    )
    ase: bool = switch("test heterozygous sites and their genes for allele-specific expression")
    identity: bool = switch("tell which samples are one individual, and estimate contamination")
    genotypes: Path | None = one_file(location, "VCF", "the individuals' genotypes from DNA, for --ase and --identity")
    ploidy: Ploidy = flag(
        Ploidy.parse, "N", "the ploidy, such as 2,chrM=1; any but 2 implies --calling exact (default: 2)", _DIPLOID
    )
    min_depth: int | None = flag(positive, "N", "a lower DP gets the filter LowDepth, and no genotype in the cohort")
    min_gq: int | None = flag(positive, "Q", "a lower GQ gets the filter LowGQ, and no genotype in the cohort")
    min_confidence: float = flag(threshold, "Q", "the lowest QUAL; below 20 implies exact (default: 20)", 20.0)
    max_fs: float = flag(threshold, "FS", "a higher strand bias gets the filter FS (default: 30)", 30.0)
    min_qd: float = flag(threshold, "QD", "a lower quality by depth gets the filter QD (default: 2)", 2.0)
    cluster_size: int = flag(positive, "N", "so many SNPs in a window get the filter SnpCluster (default: 3)", 3)
    cluster_window: int = flag(int, "N", "that window's bases; 0 turns the filter off (default: 35)", 35)

    featurecounts: str | None = flag(str, "PATH", "featureCounts (default: $MPIRNA_FEATURECOUNTS, then PATH)")
    featurecounts_args: tuple[str, ...] = arguments_for("featureCounts")
    markduplicates_args: tuple[str, ...] = arguments_for("MarkDuplicates", "--prepare gatk")
    splitncigarreads_args: tuple[str, ...] = arguments_for("SplitNCigarReads", "--prepare gatk")
    baserecalibrator_args: tuple[str, ...] = arguments_for("BaseRecalibrator", "--prepare gatk")
    applybqsr_args: tuple[str, ...] = arguments_for("ApplyBQSR", "--prepare gatk")
    haplotypecaller_args: tuple[str, ...] = arguments_for("HaplotypeCaller", "--calling exact")
    combinegvcfs_args: tuple[str, ...] = arguments_for("CombineGVCFs")
    genotypegvcfs_args: tuple[str, ...] = arguments_for("GenotypeGVCFs")
    variantfiltration_args: tuple[str, ...] = arguments_for("VariantFiltration")
    mutect2_args: tuple[str, ...] = arguments_for("Mutect2")
    filtermutectcalls_args: tuple[str, ...] = arguments_for("FilterMutectCalls")

    def _settle(self) -> None:
        super()._settle()
        if self.stop_after:
            late_flags = self.given(*_AFTER_ALIGNMENT)
            if late_flags:
                raise UsageError(f"{late_flags[0]} has no effect with --stop-after align. Leave out one of them.")

        self._check_caller()
        need_exact = self.given("caller", "haplotypecaller_args", "joint", "gvcf", "ploidy")
        if self.min_confidence < GatkChoices.min_confidence:
            need_exact.append("--min-confidence below 20")
        if need_exact and self.calling == "fast":
            raise UsageError(f"--calling fast cannot honour {need_exact[0]}. Leave out one of them.")

        need_gatk = self.given(*(f"{tool.lower()}_args" for tool in PREPARING_TOOLS))
        if need_gatk and self.prepare == "native":
            raise UsageError(f"--prepare native cannot honour {need_gatk[0]}. Leave out one of them.")

        if not self.calling:
            self.calling = "exact" if need_exact else "fast"
        if not self.prepare:
            self.prepare = "gatk" if need_gatk else "native"
        if self.is_somatic:
            # Our PairHMM leaves out what cannot matter to HaplotypeCaller, and has not been checked with Mutect2.
            self.pairhmm = "gatk"
        self.gvcf |= self.joint
        self.flag_editing |= self.filters == "rna"
        self._check_arguments()

    @property
    def is_somatic(self) -> bool:
        return self.caller == "mutect2"

    @property
    def counts(self) -> bool:
        """Whether the run counts fragments per gene or per exon."""
        return self.gene_counts or self.exon_counts

    def gatk_choices(self, catalogues: Mapping[str, Path], ploidy_regions: Path | None = None) -> GatkChoices:
        """Return the options that GATK's tools need. The arguments are the files that GATK reads, on scratch."""
        # Most fields of GatkChoices are named as the options are.
        values = {field.name: getattr(self, field.name, None) for field in fields(GatkChoices)}
        values |= {name: catalogues.get(name) for name in CATALOGUES}
        values |= {"ploidy": self.ploidy.usual, "ploidy_regions": ploidy_regions}
        extra_arguments = {tool: self.arguments_of(tool.lower()) for tool in TOOLS}
        return GatkChoices(**values | {"extra": extra_arguments})  # type: ignore[arg-type]

    def ineffective_flags(self, has_fastq: bool) -> Iterator[tuple[list[str], str]]:
        yield from super().ineffective_flags(has_fastq)
        if self.stop_after:
            yield self.given(*_FOR_CALLS), "with --stop-after align"
        if not self.cluster_window:
            yield self.given("cluster_size"), "with --cluster-window 0"
        if not self.counts:
            yield self.given("featurecounts"), "without --gene-counts or --exon-counts"

    def why_umis_are_refused(self) -> str:
        if self.markduplicates_args:
            return "with UMIs, mpirna marks the duplicates itself. Leave out --markduplicates-args."
        return ""

    def recorded(self) -> dict[str, object]:
        return super().recorded() | {"ploidy": self.ploidy.recorded()}

    def tools_with_logs(self) -> list[str]:
        optional = {"featurecounts": self.counts, "region-step": self.region_step, "bcftools": self.annotate}
        return [*super().tools_with_logs(), "star", "gatk", *(tool for tool, is_used in optional.items() if is_used)]

    def other_files(self) -> list[Path]:
        sites = (self.intervals, self.exclude, self.dbsnp, self.editing_sites, self.genotypes)
        for_mutect2 = (self.germline_resource, self.panel_of_normals)
        return [*(self.known_sites or []), *filter(None, sites), *filter(None, for_mutect2)]

    def _check_caller(self) -> None:
        """Refuse the options that only the other caller has."""
        conflicting = self.given(*_NOT_FOR_MUTECT2)
        if self.calling == "fast":
            conflicting.append("--calling fast")
        if self.is_somatic and conflicting:
            raise UsageError(f"{conflicting[0]} does not go with --caller mutect2. Leave out one of them.")
        unused = self.given(*_ONLY_FOR_MUTECT2)
        if unused and not self.is_somatic:
            raise UsageError(f"{unused[0]} needs --caller mutect2. Add that, or leave it out.")

    def _check_arguments(self) -> None:
        """Refuse options that lack one they need, and extra arguments that would conflict with mpirna's own."""
        for name, needed in _NEEDS.items():
            if getattr(self, name) and not getattr(self, needed):
                raise UsageError(f"{flag_name(name)} needs {flag_name(needed)}. Add that, or leave it out.")
        if self.featurecounts_args and not self.counts:
            raise UsageError("--featurecounts-args needs --gene-counts or --exon-counts. Add one, or leave it out.")
        if self.strandedness and not (self.counts or self.transcripts or self.bigwig_strands):
            raise UsageError(
                "--strandedness needs --gene-counts, --exon-counts, --transcripts or --bigwig-strands. "
                "Add one, or leave it out."
            )
        if self.genotypes and not (self.ase or self.identity):
            raise UsageError("--genotypes needs --ase or --identity. Add one, or leave it out.")
        if self.filters == "rna" and (self.min_gq or 0) > GQ_OF_DEEP_HOMOZYGOTES:
            raise UsageError(
                f"--min-gq {self.min_gq} would remove nearly every homozygous genotype, since --filters rna allows "
                f"for a silenced copy. Give {GQ_OF_DEEP_HOMOZYGOTES} or less."
            )
        if self.cluster_size < 2 or self.cluster_window < 0:
            raise UsageError("--cluster-size must be 2 or more, and --cluster-window 0 or more.")
        star.check_extra_arguments(self.arguments_of("star"))
        for tool in TOOLS:
            check_extra_arguments(self.arguments_of(tool.lower()), tool)
        for name, gatk_names in (("ploidy", PLOIDY), ("min_confidence", CONFIDENCE), ("dbsnp", "dbsnp D")):
            word = sets_option(self.haplotypecaller_args, gatk_names)
            if word and (self.gvcf or self.given(name)):
                raise UsageError(f"--haplotypecaller-args: set {word} with {flag_name(name)} alone.")
