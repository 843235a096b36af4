"""What a run's stages share: its samples, its reference and its programs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.barcodes.features import EXPRESSION, Feature, read_features
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.formats.star.index import StarIndex
from mpirna.formats.state.markers import Settings
from mpirna.genomics.calling.selection import Selection, choose_selection
from mpirna.genomics.calling.shards import Requested
from mpirna.genomics.droplets.cell_barcodes import CellBarcodes
from mpirna.genomics.gene_map import GeneMap
from mpirna.genomics.transcripts.annotation import Transcripts
from mpirna.index.in_memory import InMemoryIndex, why_cannot_insert
from mpirna.index.shared import SharedIndex
from mpirna.inputs.droplets.lists import load_cell_barcodes
from mpirna.inputs.genotypes import GivenGenotypes
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import find_index, index_bytes, load_reference, read_gene_map, read_transcripts
from mpirna.inputs.sites import (
    checked_catalogue,
    editing_sites,
    prepare_catalogue,
    requested_sites,
    require_frequencies,
    start_known_sites,
)
from mpirna.inputs.study import Study
from mpirna.options.call import CATALOGUES, CallOptions
from mpirna.options.common import ReadOptions
from mpirna.options.count import CountOptions
from mpirna.options.flags import flag_name
from mpirna.options.settings import index_settings
from mpirna.report.citations import citation_of
from mpirna.runtime.job import Job
from mpirna.runtime.programs import check_gatk_starts, make_tool, start_gatk, warn_of_binding
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, Counter
from mpirna.tools.fastp import Fastp
from mpirna.tools.gatk.calls import Gatk
from mpirna.tools.plugins import Setup as ToolSetup
from mpirna.tools.star import Star

Options = TypeVar("Options", bound=ReadOptions)


class RunSetup(Generic[Options]):
    """The samples, the reference and the programs that a run's stages share.

    Each part is found and checked when a stage first asks for it, which all ranks must do together.
    """

    def __init__(self, options: Options, study: Study, prepared: Prepared, job: Job) -> None:
        self.options = options
        self.study = study
        self.prepared = prepared
        self.job = job
        self.has_fastq = any(sample.lanes for sample in study.samples.values())
        self.versions: dict[str, str] = {}
        """The version of each program that a stage has asked for."""
        warn_of_binding(options.threads_per_rank, job)
        for flags, reason in options.ineffective_flags(self.has_fastq):
            if flags:
                job.progress.warn(f"{' and '.join(flags)} can have no effect {reason}.")
        self.reference = load_reference(options, prepared, job)
        self.genome = self.reference.genome
        study.genes.add_spike_ins(self.reference.spike_ins)

    def tool(self, kind: str, name: str) -> Any:
        """Return this rank's aligner or counter, and record its version. Collective."""
        tool = make_tool(kind, name, self.options, self.job)
        self.versions[tool.program] = self.job.world.once(lambda: tool.version)
        return tool

    def fastp(self) -> Fastp:
        """Return this rank's fastp, and check and record its version. Collective."""
        options = self.options
        job = self.job
        setup = ToolSetup(
            "fastp", job.launcher, job.node_scratch, job.log_of("fastp"), options.fastp, options.fastp_args
        )
        fastp = Fastp(setup, options.keep_poly_a)
        self.versions[fastp.program] = job.world.once(fastp.checked_version)
        return fastp

    @cached_property
    def trim_settings(self) -> Settings:
        """The settings that trimmed reads depend on, besides the options."""
        if not self.options.trim:
            return {}
        fastp = self.fastp()
        settings = self.version_of(fastp.program)
        if fastp.trims_poly_a:
            settings |= {"the trimming of poly-A": True}
        return settings

    def version_of(self, *programs: str) -> Settings:
        """Return these programs' versions as settings. A program that no stage has asked for is left out."""
        return {f"{program}'s version": self.versions[program] for program in programs if program in self.versions}

    def named(self, program: str) -> str:
        """Return a program's name with its version and its citation, for the report's methods section."""
        return f"{program} {self.versions[program]}{citation_of(program)}"

    @cached_property
    def aligner(self) -> Aligner:
        aligner: Aligner = self.tool("aligner", getattr(self.options, "aligner", "star"))
        return aligner

    @cached_property
    def counter(self) -> Counter | AlignerCounter:
        counter: Counter | AlignerCounter = self.tool("counter", getattr(self.options, "counter", "featurecounts"))
        return counter

    @cached_property
    def index_folder(self) -> Path | None:
        """The folder of the index. It is None if no sample needs one, or in a dry run that would have to build it."""
        if not self.has_fastq:
            return None
        return find_index(self.options, self.reference, self.aligner, self.prepared, self.job)

    @cached_property
    def index_bytes(self) -> int:
        """The memory that the index takes, or zero if no sample needs an index."""
        return index_bytes(self.index_folder, self.genome, self.aligner) if self.has_fastq else 0

    @cached_property
    def index_settings(self) -> Settings:
        """The settings that identify the index, with the aligner's version."""
        folder = self.index_folder
        aligner = self.aligner
        settings = self.version_of(aligner.program)
        # An index from S3 is used as a copy, so the files on S3 identify it.
        settings |= self.job.world.once(lambda: index_settings(self.options.remote_index or folder))
        if folder and isinstance(aligner, Star):
            windows = self.job.world.once(lambda: aligner.window_arguments(folder, self.genome))
            if windows:
                settings |= {"the reach of STAR's windows": windows}
        return settings

    @cached_property
    def index(self) -> SharedIndex:
        """The index that a node's ranks share in memory."""
        assert self.index_folder, "only a run that aligns may ask for it"
        if isinstance(self.aligner, Star) and not self.why_star_loads:
            return InMemoryIndex(self.index_folder, self.aligner, self._spare_junctions, self.job)
        return SharedIndex(self.index_folder, self.options.gtf, self.aligner, self.job)

    @cached_property
    def why_star_loads(self) -> str:
        """The reason why STAR must load its index into shared memory. It is "" if the ranks can, on all nodes."""
        folder = self.index_folder
        star = self.aligner
        world = self.job.world
        if not (folder and isinstance(star, Star)):
            return ""
        node_reason = world.node.once(lambda: why_cannot_insert(StarIndex(folder), star, self._spare_junctions))
        # Any reason sorts after "", so all ranks get the same one if any node has one.
        return max(world.allgather(node_reason))

    @property
    def _spare_junctions(self) -> int:
        """How many more junctions the index in shared memory must have room for."""
        return 0

    @cached_property
    def gene_map(self) -> GeneMap:
        return read_gene_map(self.reference, self.prepared)

    @cached_property
    def transcripts(self) -> Transcripts:
        return read_transcripts(self.reference, self.prepared)

    @cached_property
    def gatk(self) -> Gatk:
        gatk, versions = start_gatk(self.options, self.genome, self.job)
        self.versions |= versions
        return self._ready(gatk)

    def _ready(self, gatk: Gatk) -> Gatk:
        """Check that GATK starts, and return it ready for this command's use. Collective."""
        check_gatk_starts(gatk, self.options.dry_run, self.job)
        return gatk


class CountSetup(RunSetup[CountOptions]):
    """The setup of `mpirna count`."""

    @cached_property
    def cell_genes(self) -> Ints:
        """The indices of the genes that have a row in a droplet library's matrices."""
        return np.sort(list(self.study.genes.numbers_on(self.genome).values()))

    @cached_property
    def cell_barcodes(self) -> CellBarcodes:
        """The barcodes that the kit's cells can have."""
        return load_cell_barcodes(self.options, self.has_fastq, self.job)

    @cached_property
    def features(self) -> list[Feature]:
        """The features of --features, whose rows follow the genes'."""
        path = self.options.features
        return self.job.world.once(lambda: read_features(path, set(self.study.genes.ids))) if path else []

    @cached_property
    def matrix_rows(self) -> list[tuple[str, str, str]]:
        """The ID, the name and the type of each row of a droplet library's matrices."""
        genes = self.study.genes
        of_genes = [(genes.ids[number], genes.names[number], EXPRESSION) for number in self.cell_genes.tolist()]
        return of_genes + [(feature.id, feature.name, feature.type) for feature in self.features]


class CallSetup(RunSetup[CallOptions]):
    """The setup of `mpirna call`."""

    @cached_property
    def why_star_loads(self) -> str:
        if self.options.insertion == "star":
            return "--insertion star"
        reason = super().why_star_loads
        if reason:
            self.job.progress.say(f"STAR inserts the junctions (--insertion star), not mpirna in memory: {reason}")
        return reason

    @property
    def _spare_junctions(self) -> int:
        return self.job.limits.spare_junctions

    @cached_property
    def selection(self) -> Selection:
        """The rule that selects where variants are called, which follows from --calling."""
        return choose_selection(
            str(self.options.calling), bool(self.options.haplotypecaller_args or self.options.mutect2_args)
        )

    @cached_property
    def requested(self) -> Requested:
        """The sites that --intervals and --exclude leave to be called."""
        return requested_sites(self.options, self.genome, self.job)

    @cached_property
    def editing_sites(self) -> Path | None:
        """The prepared file of --editing-sites, or None without that flag."""
        if not self.options.editing_sites:
            return None
        return editing_sites(self.options.editing_sites, self.reference, self.prepared)

    @cached_property
    def known_sites(self) -> Callable[[], KnownSites | None]:
        """A function that waits for the known sites, which start to load when this is first asked for.

        All ranks must make the first call together. Without --known-sites the function returns None.
        """
        vcfs = self.options.known_sites
        if not vcfs:
            return lambda: None
        return start_known_sites(vcfs, self.reference, self.options.dry_run, self.prepared, self.job)

    @cached_property
    def genotypes(self) -> GivenGenotypes:
        return GivenGenotypes(self.options.genotypes, self.study, self.reference, self.prepared, self.job)

    @cached_property
    def ploidies(self) -> list[int]:
        """The ploidy of each contig of the genome."""
        usual = self.options.ploidy.usual
        others = dict(self.options.ploidy.others)
        unknown = others.keys() - set(self.genome.names)
        if unknown:
            raise MpirnaError(
                f"--ploidy: the genome has no contig {min(unknown)}. Its first is {self.genome.names[0]}."
            )
        return [others.get(name, usual) for name in self.genome.names]

    def _ready(self, gatk: Gatk) -> Gatk:
        """Check that GATK starts, and return it with the run's choices, catalogues and ploidies. Collective."""
        options = self.options
        job = self.job
        catalogues = {name: getattr(options, name) for name in CATALOGUES if getattr(options, name)}
        must_wait = options.dry_run or bool(catalogues)
        check_gatk_starts(gatk, must_wait, job)

        on_scratch = {}
        for name, path in catalogues.items():
            folder = prepare_catalogue(path, self.reference, self.prepared, job, flag_name(name))
            if name == "germline_resource":
                job.world.once(partial(require_frequencies, path))
            on_scratch[name] = checked_catalogue(path, folder, gatk, job, flag_name(name))

        # GATK reads the contigs of another ploidy than the usual one from a BED file.
        usual = options.ploidy.usual
        bed_file = job.node_scratch / "ploidies.bed"
        contigs = zip(self.genome.names, self.genome.lengths.tolist(), self.ploidies, strict=True)
        bed_text = "".join(f"{name}\t0\t{length}\t{ploidy}\n" for name, length, ploidy in contigs if ploidy != usual)
        if bed_text:
            job.world.node.once(lambda: bed_file.write_text(bed_text))
        return replace(gatk, choices=options.gatk_choices(on_scratch, bed_file if bed_text else None))
