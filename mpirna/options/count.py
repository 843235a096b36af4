"""The options of `mpirna count`."""

from collections.abc import Iterator
from dataclasses import MISSING, dataclass
from pathlib import Path

from mpirna.errors import UsageError
from mpirna.formats.cells.layers import MAIN, VELOCITY, WITH_MULTIMAPPERS
from mpirna.formats.remote.locations import is_folder_on_disk, location
from mpirna.options.chemistry import CHEMISTRIES, Chemistry, Layout, barcode_layout
from mpirna.options.common import UMI_FLAGS, ReadOptions
from mpirna.options.flags import flag, one_file, one_or_several, positive, switch
from mpirna.tools.plugins import installed

DROPLET_CHUNK_READS = 20_000
"""The reads in a droplet library's chunk. They align in about the time of a chunk of bulk pairs."""
_ONLY_FOR_BULK = (
    "aligner",
    "counter",
    "rna_metrics",
    "trim",
    "fastp_args",
    *UMI_FLAGS,
    "no_umis",
    "featurecounts_args",
    "transcripts",
    "bootstraps",
    "chimeras",
    "chimeras_in_bam",
)
_ONLY_FOR_FASTQ = ("introns", "no_introns", "velocity", "multimappers", "features")
_ONLY_FOR_DROPLETS = ("whitelist", "expect_cells", "force_cells", *_ONLY_FOR_FASTQ)


@dataclass(kw_only=True)
class CountOptions(ReadOptions):
    """The flags of `mpirna count`."""

    gtf: Path = flag(location, "GTF", "the gene annotation in GTF or GFF3, compressed or not", MISSING)
    aligner: str = flag(str.lower, "NAME", "star, hisat2 or a plug-in (default: star)", "star")
    counter: str = flag(str.lower, "NAME", "featurecounts (the default), htseq, star or a plug-in", "")
    keep_bam: bool = switch("write each sample's sorted BAM")
    rna_metrics: bool = switch("add Picard's CollectRnaSeqMetrics totals to qc.csv")
    chemistry: str | None = flag(
        str.lower, None, "count the cells of droplet libraries", choices=["auto", *CHEMISTRIES, "none"]
    )
    barcode_layout: str | None = flag(barcode_layout, "C16U12", "R1's bases of barcode (C), UMI (U) and neither (X)")
    whitelist: list[Path] | None = flag(
        location, "FILE", "the kit's list of cell barcodes, one for each part, or Cell Ranger's folder", nargs="+"
    )
    sites: Path | None = one_file(location, "VCF", "SNPs whose alleles are counted in each cell, as cellsnp-lite does")
    introns: bool = switch("count cells' reads in whole genes, which is the default")
    no_introns: bool = switch("count cells' reads only in exons")
    expect_cells: int | None = flag(positive, "N", "about how many cells each library has (default: 3000)")
    force_cells: int | None = flag(positive, "N", "take the N barcodes with the most molecules for the cells")
    velocity: bool = switch("also write matrices of spliced, unspliced and ambiguous molecules")
    multimappers: str | None = flag(
        str.lower, None, "also write a matrix that shares out the molecules of several genes", choices=["em"]
    )
    features: Path | None = one_file(location, "CSV", "Cell Ranger's feature reference of antibodies or guides")

    def _settle(self) -> None:
        self._check_droplets()
        if not self.is_droplets:
            self.counter = self.counter or "featurecounts"
        if self.is_droplets and not self.preprocess:
            self.chunk_reads = self.chunk_reads or DROPLET_CHUNK_READS
        super()._settle()
        self.keep_bam |= self.chimeras_in_bam
        if self.chimeras and self.aligner != "star":
            raise UsageError(f"--chimeras needs STAR, and this run aligns with {self.aligner}. Leave out one of them.")
        unused_tools = {*installed("aligner"), *installed("counter")} - {self.aligner, self.counter}
        for tool in unused_tools:
            if self.arguments_of(tool):
                raise UsageError(f"--{tool}-args: this run uses {self.aligner} and {self.counter}, not {tool}.")

    @property
    def is_droplets(self) -> bool:
        """Whether the samples are droplet libraries."""
        return bool(self.barcode_layout) or self.chemistry not in (None, "none")

    @property
    def kit(self) -> Chemistry:
        """The droplet libraries' kit. `--chemistry auto` must have been replaced by what the reads show."""
        assert self.is_droplets and self.chemistry != "auto"
        kit = CHEMISTRIES[self.chemistry] if self.chemistry else Chemistry("")
        return kit._replace(layout=self.barcode_layout or kit.layout)

    @property
    def layout(self) -> Layout:
        """The positions of the barcode and the UMI in a droplet library's R1."""
        return Layout.of(self.kit.layout)

    @property
    def folder_of_lists(self) -> Path | None:
        """The value of --whitelist if it is a folder. The run's checks replace it by the kit's list."""
        return next(filter(is_folder_on_disk, self.whitelist or ()), None)

    @property
    def cell_layers(self) -> list[str]:
        """The matrices that each droplet library gets."""
        layers = [MAIN]
        if self.velocity:
            layers.extend(VELOCITY)
        if self.multimappers:
            layers.append(WITH_MULTIMAPPERS)
        return layers

    @property
    def implied_strandedness(self) -> str | None:
        """The strandedness of the droplet chemistry. It is None for bulk samples, or if --strandedness names one."""
        if not self.is_droplets or self.strandedness not in (None, "auto"):
            return None
        return self.kit.strandedness

    @property
    def cdna_strandedness(self) -> str:
        """The strandedness by which droplet reads are given to genes."""
        return self.implied_strandedness or str(self.strandedness)

    def ineffective_flags(self, has_fastq: bool) -> Iterator[tuple[list[str], str]]:
        yield from super().ineffective_flags(has_fastq)
        in_use = {self.aligner, "star" if self.is_droplets else self.counter}
        unused_tools = sorted({*installed("aligner"), *installed("counter")} - in_use)
        yield self.given(*(tool.replace("-", "_") for tool in unused_tools)), "since this run uses other tools"
        if not self.rna_metrics:
            yield self.given("gatk", "java"), "without --rna-metrics"
        if self.is_droplets and not has_fastq:
            yield self.given("strandedness"), "since the reads have their genes already"
        if self.force_cells:
            yield self.given("expect_cells"), "beside --force-cells"

    def why_umis_are_refused(self) -> str:
        if self.counter == "star":
            return "--counter star counts before duplicates are known. Use another with UMIs."
        return ""

    def tools_with_logs(self) -> list[str]:
        tools = [self.aligner, self.counter, "gatk" if self.rna_metrics else ""]
        return [*super().tools_with_logs(), *filter(None, tools)]

    def other_files(self) -> list[Path]:
        lists = [] if self.folder_of_lists else self.whitelist or []
        return [*lists, *filter(None, (self.sites, self.features))]

    def recorded(self) -> dict[str, object]:
        counts_introns = self.is_droplets and not (self.no_introns or self.bam)
        return super().recorded() | {"whitelist": one_or_several(self.whitelist), "introns": counts_introns}

    def why_cell_tags_do_not_serve(self) -> str:
        """Return why this run cannot count a droplet library from its BAM file, with the fix, or "" if it can."""
        flags = self.given(*_ONLY_FOR_FASTQ)
        if flags:
            return f"its reads have their genes already. Leave out {flags[0]}, or give the FASTQ files."
        if len(self.layout.parts) > 1:
            return "barcodes in several parts can be counted only from FASTQ files. Give those."
        return ""

    def _check_droplets(self) -> None:
        """Refuse the flags for droplet libraries in a bulk run, and those for bulk samples in a droplet run."""
        if self.chemistry == "none" and self.barcode_layout:
            raise UsageError("--chemistry none says that there are no barcodes. Leave it out, or --barcode-layout.")
        if not self.is_droplets:
            droplet_flags = self.given(*_ONLY_FOR_DROPLETS)
            if droplet_flags:
                raise UsageError(f"{droplet_flags[0]} is for droplet libraries. Add --chemistry, or leave it out.")
            return
        bulk_flags = self.given(*_ONLY_FOR_BULK)
        if bulk_flags:
            raise UsageError(f"{bulk_flags[0]} is not for droplet libraries, which follow STARsolo. Leave it out.")
        if self.introns and self.no_introns:
            raise UsageError("--introns and --no-introns contradict each other. Leave out one of them.")
        if self.features and not self.samples:
            raise UsageError("--features needs --samples, with a column library_type that says which files have them.")
        own_layout = self.given("barcode_layout", "preprocess")
        if self.chemistry == "auto" and own_layout:
            raise UsageError(f"--chemistry auto cannot go with {own_layout[0]}. Name the chemistry.")
        self._check_lists(len(Layout.of(self.barcode_layout).parts) if self.barcode_layout else 1)

    def _check_lists(self, part_count: int) -> None:
        """Refuse lists of barcodes that do not fit a barcode of so many parts."""
        list_count = len(self.whitelist or ())
        if part_count == 1 and list_count > 1:
            raise UsageError(f"--whitelist has {list_count} lists, but the barcode has one part. Give one.")
        if part_count > 1 and (list_count not in (1, part_count) or self.folder_of_lists):
            raise UsageError(
                f"the barcode has {part_count} parts. Give --whitelist a file for each in their order, or one for all."
            )
        if part_count > 1 and self.sites:
            raise UsageError("--sites cannot count barcodes in several parts. Leave it out.")
        if self.folder_of_lists and not self.chemistry:
            raise UsageError(f"--whitelist {self.folder_of_lists} is a folder. Add --chemistry, or name the file.")
