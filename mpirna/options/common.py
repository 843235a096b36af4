"""The options that commands share, and those of `index`. Each field is a flag."""

import os
from argparse import ArgumentTypeError
from collections.abc import Iterator
from dataclasses import MISSING, dataclass, fields, make_dataclass
from pathlib import Path
from typing import Any, TypeVar

from mpirna.errors import UsageError
from mpirna.formats.barcodes import MAX_BASES
from mpirna.formats.fastq import LARGEST_CHUNK_READS
from mpirna.formats.remote.locations import is_folder_on_disk, location, remote_or_none
from mpirna.formats.samples.names import check_sample_flag, name_from_files
from mpirna.formats.samples.sheet import STRANDEDNESS
from mpirna.formats.state.markers import digest_of
from mpirna.genomics.transcripts.abundance import FragmentLength
from mpirna.options.chemistry import pattern, tag_name
from mpirna.options.flags import arguments_for, flag, flag_name, one_file, positive, size, switch
from mpirna.tools.plugins import installed
from mpirna.tools.star_chimeras import chimeric_arguments, split_off_chimeric

T = TypeVar("T", bound="GenomeOptions")

UMI_FLAGS = ("umi_pattern", "umi_pattern2", "umi_in_name", "umi_tag")
CHUNK_READS = 5000
# Chunks are larger with --trim and --preprocess, because fastp and the user's script start anew for every chunk.
TRIMMED_CHUNK_READS = 10_000
PREPROCESSED_CHUNK_READS = 50_000
MAX_BOOTSTRAPS = 1000


def fragment_length(text: str) -> FragmentLength:
    """Parse MEAN,SD."""
    try:
        return FragmentLength.parse(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a mean and a deviation below 1000, such as 200,40") from None


@dataclass(kw_only=True)
class GenomeOptions:
    """The flags of every command that works on a reference genome."""

    genome: Path = flag(location, "FASTA", "the reference genome, compressed or not", MISSING)
    gtf: Path | None = flag(location, "GTF", "the gene annotation in GTF or GFF3, compressed or not")
    extra_fasta: list[Path] | None = flag(location, "FASTA", "spike-ins or transgenes, to add to the genome", nargs="+")
    out: Path = flag(location, "DIR", "the folder to write", MISSING)
    scratch: Path | None = flag(Path, "DIR", "each node's temporary files (default: $SLURM_TMPDIR, $TMPDIR, /tmp)")
    memory: int | None = flag(size, "SIZE", "what the job may use of each node, such as 64G (default: its limit)")
    star: str | None = flag(str, "PATH", "the STAR program (default: $MPIRNA_STAR, then PATH)")

    @property
    def remote_out(self) -> Path | None:
        """The folder of --out if it is on S3, and else None."""
        return remote_or_none(self.out)

    def program_of(self, tool: str) -> str | None:
        """Return the value of the flag --TOOL, which names the tool's program, or None."""
        return getattr(self, tool.replace("-", "_"), None)

    def arguments_of(self, tool: str) -> tuple[str, ...]:
        """Return the words of the flag --TOOL-args."""
        return getattr(self, f"{tool.replace('-', '_')}_args", ())


@dataclass(kw_only=True)
class IndexOptions(GenomeOptions):
    """The flags of `mpirna index`."""

    aligner: str = flag(str.lower, "NAME", "star, hisat2 or a plug-in (default: star)", "star")
    read_length: int = flag(positive, "N", "the longest read; STAR's overhang is one less (default: 101)", 101)
    sparse: int = flag(positive, "N", "keep every N-th suffix: a smaller and slower STAR index (default: 1)", 1)
    known_sites: list[Path] | None = flag(location, "VCF", "known variants, to prepare them for call", nargs="+")
    dbsnp: Path | None = flag(location, "VCF", "likewise, the variants whose IDs calls get")

    def __post_init__(self) -> None:
        if (self.known_sites or self.dbsnp) and self.remote_out:
            raise UsageError("prepared sites are not kept on S3. Leave out --known-sites and --dbsnp.")
        if self.sparse > 1 and self.aligner != "star":
            raise UsageError(f"--sparse is for STAR's index, not {self.aligner}'s. Leave it out.")
        if not 2 <= self.read_length <= 650:
            raise UsageError("--read-length must be between 2 and 650, STAR's limit.")

    @property
    def ignores_read_length(self) -> bool:
        """Whether --read-length is given but has no effect.

        STAR needs it only for the junctions of an annotation, and HISAT2 not at all.
        """
        has_no_use = self.aligner == "hisat2" or (self.aligner == "star" and not self.gtf)
        return has_no_use and self.read_length != IndexOptions.read_length


@dataclass(kw_only=True)
class ReadOptions(GenomeOptions):
    """The flags of the commands that work on samples: `call` and `count`."""

    params: Path | None = one_file(
        location, "TOML", "a file of settings, which flags override, such as OUT/params.toml"
    )
    unset: list[str] | None = flag(str, "OPTION", "settings of --params to leave out, such as trim", nargs="+")
    reads: list[Path] = flag(
        location, "FASTQ", "one sample's file or pair of files, or a folder of many", (), nargs="+"
    )
    bam: Path | None = one_file(location, "FILE", "alignments in BAM or CRAM, in place of --reads")
    sample: str = flag(str, "NAME", "the sample's name (default: from the first file's name)", "")
    samples: Path | None = one_file(location, "SHEET", "a sheet with the columns sample,fastq_1,fastq_2 or sample,bam")
    strandedness: str | None = flag(
        str.lower, None, "that of all samples (default: the sheet's, or auto)", choices=STRANDEDNESS
    )
    keep_going: bool = switch("finish the other samples when one is bad")
    dry_run: bool = switch("check everything, print the plan with its memory and scratch, and write nothing")
    force: bool = switch("start afresh, whatever an earlier run left in --out")
    max_intron: int | None = flag(positive, "N", "the longest intron (default: the aligner's, about 500 kb)")
    index: Path | None = flag(
        location, "DIR", "the aligner's index of the genome (default: build one in --index-cache)"
    )
    index_as_is: bool = switch("align with --index even if it lacks some splice junctions of --gtf")
    index_cache: Path | None = flag(Path, "DIR", "where indexes are built and found again (default: OUT/index)")
    work_dir: Path | None = flag(Path, "DIR", "with --out s3://, where results wait (default: ./mpirna-work)")
    trim: bool = switch("trim adaptors, poly-A, poly-G and low-quality tails with fastp")
    keep_poly_a: bool = switch("with --trim, leave tails of A, C or T")
    fastp: str | None = flag(str, "PATH", "fastp (default: $MPIRNA_FASTP, then PATH)")
    fastp_args: tuple[str, ...] = arguments_for("fastp", "--trim")
    mito_contigs: list[str] | None = flag(
        str, "NAME", "mitochondrial contigs (default: chrM, MT and the like)", nargs="+"
    )
    preprocess: Path | None = flag(Path, "SCRIPT", "an executable that rewrites a chunk's FASTQ files in place")
    umi_pattern: str | None = flag(pattern, "NNNNXX", "R1's start: N is the UMI, X is kept and S dropped")
    umi_pattern2: str | None = flag(pattern, "NNNNXX", "the same for R2's start")
    umi_in_name: bool = switch("each read's name ends in _UMI or :UMI")
    umi_tag: str | None = flag(tag_name, "TAG", "the tag with the UMI in BAM or CRAM files, such as RX")
    no_umis: bool = switch("ignore the UMIs that are found in reads' names or in the tag RX")
    transcripts: bool = switch("estimate the transcripts' abundances, into quant.sf and transcript_counts.csv")
    fragment_length: FragmentLength | None = flag(
        fragment_length, "MEAN,SD", "the length of single reads' fragments (default: 250,25)"
    )
    length_correction: str = flag(
        str.lower, None, "divide by length; off suits 3' kits (default: auto)", "auto", choices=["auto", "on", "off"]
    )
    bootstraps: int = flag(int, "N", "replicates of the transcripts' estimates; implies --transcripts", 0)
    junction_counts: bool = switch("count the reads across splice junctions, into junctions.csv")
    bigwig: bool = switch("write each sample's depth as a track for genome browsers")
    bigwig_strands: bool = switch("also a track for each strand; implies --bigwig")
    bigwig_cpm: bool = switch("give the depth per million uniquely mapped reads; implies --bigwig")
    chimeras: bool = switch("write STAR's chimeric junctions, and the genes that they may fuse")
    chimeras_in_bam: bool = switch("also put them into the BAM file, for Arriba; implies --chimeras")
    quality_offset: int | None = flag(int, None, "Phred+33 or +64 (default: from the first reads)", choices=[33, 64])
    chunk_reads: int = flag(positive, "N", "reads or pairs in a chunk (default: 5000 to 50000)", 0)
    threads_per_rank: int = flag(positive, "N", "threads for each rank's tools (default: 1)", 1)
    team_nodes: int | None = flag(positive, "N", "nodes that share a sample's work (default: from the samples' sizes)")
    gatk: str | None = flag(str, "PATH", "GATK's launcher or jar (default: $MPIRNA_GATK, PATH, install-gatk's)")
    java: str | None = flag(str, "PATH", "Java 17 or later (default: $MPIRNA_JAVA, then PATH)")
    star_args: tuple[str, ...] = arguments_for("STAR")

    def __post_init__(self) -> None:
        self.as_given = dict(vars(self))
        """The options' values before anything was implied or found out."""
        self._settle()

    def _settle(self) -> None:
        """Refuse options that do not go together, and set those that others imply."""
        if self.unset and not self.params:
            raise UsageError("--unset needs --params. Add that, or leave it out.")
        self.reads = [_or_stdin(path) for path in self.reads]
        if self.bam:
            self.bam = _or_stdin(self.bam)
        if len(self.reads) > 2:
            raise UsageError(
                f"--reads takes one file or the two of a pair, not {len(self.reads)}. "
                "Leave out index reads (I1, I2), and list several lanes in --samples."
            )
        self._check_umi_flags()
        self._check_transcript_flags()

        if self.work_dir and not self.remote_out:
            raise UsageError("--work-dir is for --out s3://. Leave it out.")
        for name in ("scratch", "index_cache", "work_dir", "preprocess", "region_step"):
            if str(getattr(self, name, "")).lower().startswith(("s3:/", "http:/", "https:/")):
                raise UsageError(f"{flag_name(name)} cannot be on S3 or the web. Give a path on disk.")
        if self.chunk_reads > LARGEST_CHUNK_READS:
            raise UsageError(f"--chunk-reads can be {LARGEST_CHUNK_READS:,} at the most.")

        self.trim |= bool(self.fastp_args)
        for name, needed in (("keep_poly_a", "trim"), ("index_as_is", "index")):
            if getattr(self, name) and not getattr(self, needed):
                raise UsageError(f"{flag_name(name)} needs {flag_name(needed)}. Add that, or leave it out.")
        if not self.chunk_reads:
            self.chunk_reads = self._default_chunk_reads()

        input_count = bool(self.reads) + bool(self.bam) + bool(self.samples)
        if input_count != 1 or (self.samples and self.sample):
            raise UsageError(
                "name the input with one of --reads R1 [R2], --bam FILE and --samples SHEET. "
                "--sample goes with the first two."
            )
        if len(self.reads) > 1 and any(map(is_folder_on_disk, self.reads)):
            raise UsageError("--reads takes one folder alone. Give the folder that holds both, or use --samples.")
        if not (self.samples or self.folder_of_reads):
            if not self.sample:
                self.sample = name_from_files([self.bam] if self.bam else self.reads)
            check_sample_flag(self.sample)
        if self.bam:
            self.refuse_flags_for_reads("--bam, which is aligned already")

    @property
    def folder_of_reads(self) -> Path | None:
        """The value of --reads if it is a folder. --sample then picks one of its samples."""
        return next(filter(is_folder_on_disk, self.reads), None)

    def _check_umi_flags(self) -> None:
        choice_count = self.takes_umis + self.umi_in_name + bool(self.umi_tag) + self.no_umis
        if choice_count > 1:
            raise UsageError(
                "say where the UMIs are with only one of --umi-pattern, --umi-in-name and --umi-tag, or give --no-umis."
            )
        if self.has_umis:
            reason = self.why_umis_are_refused()
            if reason:
                raise UsageError(reason)
        if "".join(self.umi_patterns).count("N") > MAX_BASES:
            raise UsageError(f"--umi-pattern: a read or pair can have {MAX_BASES} bases of UMI. Turn the others to S.")

    def _check_transcript_flags(self) -> None:
        if not 0 <= self.bootstraps <= MAX_BOOTSTRAPS:
            raise UsageError(f"--bootstraps must be between 0 and {MAX_BOOTSTRAPS:,}.")
        self.transcripts |= bool(self.bootstraps)
        self.bigwig |= self.bigwig_strands or self.bigwig_cpm
        self.chimeras |= self.chimeras_in_bam
        unused = self.given("fragment_length", "length_correction")
        if unused and not self.transcripts:
            raise UsageError(f"{unused[0]} needs --transcripts. Add that, or leave it out.")
        if self.transcripts and not self.gtf:
            raise UsageError("--transcripts needs --gtf. Add that, or leave it out.")
        # This refuses settings with which STAR would find none.
        _ = self.chimeric_arguments

    @property
    def chimeric_arguments(self) -> tuple[str, ...]:
        """STAR's arguments for finding chimeric reads. There are none without --chimeras."""
        return chimeric_arguments(self.star_args, self.chimeras_in_bam) if self.chimeras else ()

    def arguments_of(self, tool: str) -> tuple[str, ...]:
        """Return the words of the flag --TOOL-args, without those that are among the `chimeric_arguments`."""
        arguments = super().arguments_of(tool)
        return split_off_chimeric(arguments)[0] if tool == "star" and self.chimeras else arguments

    def _default_chunk_reads(self) -> int:
        if self.preprocess:
            return PREPROCESSED_CHUNK_READS
        if self.trim:
            return TRIMMED_CHUNK_READS
        return CHUNK_READS

    def refuse_flags_for_reads(self, inputs: str) -> None:
        """Refuse the flags that work only on FASTQ files, in a run that has none. `inputs` says what it has instead."""
        aligner_args = [f"{tool.replace('-', '_')}_args" for tool in installed("aligner")]
        flags = self.given("trim", "preprocess", "max_intron", *aligner_args, "umi_pattern", "umi_pattern2")
        if self.chimeras:
            raise UsageError(f"--chimeras needs FASTQ files, since only STAR can find them, and not {inputs}.")
        if flags:
            raise UsageError(f"{flags[0]} has no effect on {inputs}. Leave it out.")

    def ineffective_flags(self, has_fastq: bool) -> Iterator[tuple[list[str], str]]:
        """Yield flags that can do no harm but have no effect in this run, each group with the reason."""
        if not has_fastq:
            yield self.given("aligner", "junctions", "insertion"), "since no reads are aligned"
        if not self.trim:
            yield self.given("fastp"), "without --trim"

    def given(self, *names: str) -> list[str]:
        """Return the flags of those of the named fields whose values differ from their defaults."""
        defaults = {field.name: field.default for field in fields(self)}
        return [flag_name(name) for name in names if name in defaults and getattr(self, name) != defaults[name]]

    def why_umis_are_refused(self) -> str:
        """Return why this run cannot use UMIs, with the fix, or "" if it can."""
        return ""

    def recorded(self) -> dict[str, object]:
        """Return the options as run.json has them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def umi_patterns(self) -> list[str]:
        """The UMI patterns of R1 and R2, with "" for a mate that has none."""
        return [self.umi_pattern or "", self.umi_pattern2 or ""]

    @property
    def takes_umis(self) -> bool:
        """Whether a pattern takes the UMIs out of the reads, and puts them into their names."""
        return any(self.umi_patterns)

    @property
    def has_umis(self) -> bool:
        """Whether a flag says where the UMIs are. Without one, they may still be found in the reads."""
        return self.takes_umis or self.umi_in_name or bool(self.umi_tag)

    def reference_files(self) -> list[Path]:
        """Return the genome, any annotation, and the files of --extra-fasta."""
        files = [self.genome]
        if self.gtf:
            files.append(self.gtf)
        if self.extra_fasta:
            files.extend(self.extra_fasta)
        return files

    @property
    def remote_index(self) -> Path | None:
        """The folder of --index if it is on S3, and else None. Each node then works with a copy."""
        return remote_or_none(self.index)

    @property
    def local_out(self) -> Path:
        """The folder on disk that the run writes. If --out is on S3, the results are uploaded from here."""
        if not self.remote_out:
            return self.out
        work_dir = self.work_dir or Path("mpirna-work")
        return work_dir / digest_of(str(self.out))

    def other_files(self) -> list[Path]:
        """Return the input files that belong to neither the reference nor the samples."""
        return []

    def files_for_tools(self) -> list[Path]:
        """Return the user's scripts, and the files that the tools' extra arguments name."""
        scripts = (getattr(self, name, None) for name in ("preprocess", "region_step"))
        words = (word for name, value in vars(self).items() if name.endswith("_args") for word in value)
        named_files = (Path(word) for word in words if os.path.isabs(word) and os.path.isfile(word))
        return [*filter(None, scripts), *named_files]

    def tools_with_logs(self) -> list[str]:
        """Return the names of the tools that have a log file in this run."""
        tools: list[str] = []
        if self.trim:
            tools.append("fastp")
        if self.preprocess:
            tools.append("preprocess")
        return tools


def _or_stdin(path: Path) -> Path:
    """Return the path, or /dev/stdin if it is "-"."""
    return Path("/dev/stdin") if str(path) == "-" else path


def with_plugin_flags(options: type[T], *kinds: str, arguments: bool) -> type[T]:
    """Return a subclass of `options` with a flag --NAME for each installed tool of these kinds.

    If `arguments` is true, each tool also gets a flag --NAME-args. Flags that `options` has already stay as they are.
    """
    plugin_flags: dict[str, Any] = {}
    for kind in kinds:
        for tool in installed(kind):
            name = tool.replace("-", "_")
            plugin_flags[name] = flag(str, "PATH", f"{tool}'s program (default: $MPIRNA_{name.upper()}, then PATH)")
            if arguments:
                plugin_flags[f"{name}_args"] = arguments_for(tool)
    taken = {field.name for field in fields(options)}
    added = [(name, str, field) for name, field in plugin_flags.items() if name.isidentifier() and name not in taken]
    return make_dataclass(options.__name__, added, bases=(options,), kw_only=True)
