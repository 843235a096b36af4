"""What a run's stages share: its samples, its reference and its programs."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from mpirna.errors import MpirnaError, UsageError
from mpirna.formats.arrays import Ints
from mpirna.formats.barcodes import read_barcode_list
from mpirna.formats.sites.known_sites import KnownSites
from mpirna.formats.star.index import StarIndex
from mpirna.formats.state.markers import Settings
from mpirna.genomics.calling.selection import Selection, choose_selection
from mpirna.genomics.calling.shards import Requested
from mpirna.genomics.gene_map import GeneMap
from mpirna.genomics.molecules.barcode_list import BarcodeList
from mpirna.index.in_memory import InMemoryIndex, why_not_ours
from mpirna.index.shared import SharedIndex
from mpirna.inputs.genotypes import GivenGenotypes
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import find_index, index_bytes, load_reference, read_gene_map
from mpirna.inputs.sites import editing_sites, prepare_dbsnp, requested_sites, start_known_sites, tried_dbsnp
from mpirna.inputs.study import Study
from mpirna.options.call import CallOptions
from mpirna.options.common import ReadOptions
from mpirna.options.count import CountOptions
from mpirna.options.settings import index_settings
from mpirna.runtime.job import Job
from mpirna.runtime.programs import make_tool, start_gatk, try_gatk, warn_of_binding
from mpirna.tools.aligner import Aligner
from mpirna.tools.counter import AlignerCounter, Counter
from mpirna.tools.fastp import Fastp
from mpirna.tools.gatk.calls import Gatk
from mpirna.tools.plugins import Setup as ToolSetup
from mpirna.tools.star import Star

Options = TypeVar("Options", bound=ReadOptions)


class RunSetup(Generic[Options]):
    """Each part is found and checked when a stage first asks for it, which all ranks must do together."""

    def __init__(self, options: Options, study: Study, prepared: Prepared, job: Job) -> None:
        self.options, self.study, self.prepared, self.job = options, study, prepared, job
        self.has_fastq = any(sample.lanes for sample in study.samples.values())
        self.versions: dict[str, str] = {}
        """Of the programs that stages have asked for."""
        warn_of_binding(options.threads_per_rank, job)
        for flags, reason in options.idle_flags(self.has_fastq):
            if flags:
                job.progress.warn(f"{' and '.join(flags)} can have no effect {reason}.")
        self.reference = load_reference(options, prepared, job)
        self.genome = self.reference.genome
        study.genes.add_spike_ins(self.reference.spike_ins)

    def tool(self, kind: str, name: str) -> Any:
        """This rank's aligner or counter."""
        tool = make_tool(kind, name, self.options, self.job)
        self.versions[tool.program] = self.job.world.once(lambda: tool.version)
        return tool

    def fastp(self) -> Fastp:
        options, job = self.options, self.job
        setup = ToolSetup(
            "fastp", job.launcher, job.node_scratch, job.log_of("fastp"), options.fastp, options.fastp_args
        )
        fastp = Fastp(setup, options.keep_poly_a)
        self.versions[fastp.program] = job.world.once(fastp.checked_version)
        return fastp

    @cached_property
    def trim_settings(self) -> Settings:
        """What trimmed reads depend on beside the options."""
        if not self.options.trim:
            return {}
        fastp = self.fastp()
        return self.version_of(fastp.program) | ({"the trimming of poly-A": True} if fastp.trims_poly_a else {})

    def version_of(self, *programs: str) -> Settings:
        return {f"{program}'s version": self.versions[program] for program in programs if program in self.versions}

    def named(self, program: str) -> str:
        """Return a program's name with its version, for the methods."""
        return f"{program} {self.versions[program]}"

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
        """None if no sample needs an index, or in a dry run that would have to build it."""
        return (
            find_index(self.options, self.reference, self.aligner, self.prepared, self.job) if self.has_fastq else None
        )

    @cached_property
    def index_bytes(self) -> int:
        return index_bytes(self.index_folder, self.genome, self.aligner) if self.has_fastq else 0

    @cached_property
    def index_settings(self) -> Settings:
        """With the aligner's version."""
        folder = self.index_folder
        aligner = self.aligner
        settings = self.version_of(aligner.program)
        settings |= self.job.world.once(lambda: index_settings(self.options.index, folder))
        if folder and isinstance(aligner, Star):
            windows = self.job.world.once(lambda: aligner.window_arguments(folder, self.genome))
            settings |= {"the reach of STAR's windows": windows} if windows else {}
        return settings

    @cached_property
    def index(self) -> SharedIndex:
        assert self.index_folder, "only a run that aligns may ask for it"
        if isinstance(self.aligner, Star) and not self.why_star_loads:
            return InMemoryIndex(self.index_folder, self.aligner, self._spare_junctions, self.job)
        return SharedIndex(self.index_folder, self.options.gtf, self.aligner, self.job)

    @cached_property
    def why_star_loads(self) -> str:
        """Empty if the ranks fill the segment themselves, on all nodes."""
        folder, star, world = self.index_folder, self.aligner, self.job.world
        if not (folder and isinstance(star, Star)):
            return ""
        return max(
            world.allgather(world.node.once(lambda: why_not_ours(StarIndex(folder), star, self._spare_junctions)))
        )

    @property
    def _spare_junctions(self) -> int:
        return 0

    @cached_property
    def gene_map(self) -> GeneMap:
        return read_gene_map(self.reference, self.prepared)

    @cached_property
    def gatk(self) -> Gatk:
        gatk, versions = start_gatk(self.options, self.genome, self.job)
        self.versions |= versions
        return self._ready(gatk)

    def _ready(self, gatk: Gatk) -> Gatk:
        try_gatk(gatk, self.options.dry_run, self.job)
        return gatk


class CountSetup(RunSetup[CountOptions]):
    @cached_property
    def cell_genes(self) -> Ints:
        """The numbers of the genes that have a row in a droplet library's matrices."""
        return np.sort(list(self.study.genes.numbers_on(self.genome).values()))

    @cached_property
    def barcode_list(self) -> BarcodeList | None:
        """The kit's list of barcodes, which each node holds once."""
        options = self.options
        whitelist = options.whitelist
        layout = options.layout
        if self.has_fastq and (options.chemistry or "").startswith("10x") and not whitelist:
            raise UsageError(f"--chemistry {options.chemistry} needs --whitelist. Give the kit's list of barcodes.")
        if not (whitelist and layout):
            return None
        files = [self.job.node_scratch / f"{name}.npy" for name in ("barcodes", "sieve")]

        def save() -> None:
            barcode_list = BarcodeList.of(read_barcode_list(whitelist, len(layout.barcode)))
            np.save(files[0], barcode_list.codes)
            np.save(files[1], barcode_list.sieve)

        self.job.world.node.once(self.job.traced("check", save))
        return BarcodeList(*(np.asarray(np.load(file, mmap_mode="r")) for file in files))


class CallSetup(RunSetup[CallOptions]):
    @cached_property
    def why_star_loads(self) -> str:
        if self.options.insertion == "star":
            return "--insertion star"
        if why := super().why_star_loads:
            self.job.progress.say(f"STAR inserts the junctions (--insertion star), not mpirna in memory: {why}")
        return why

    @property
    def _spare_junctions(self) -> int:
        return self.job.limits.spare_junctions

    @cached_property
    def selection(self) -> Selection:
        return choose_selection(str(self.options.calling), bool(self.options.haplotypecaller_args))

    @cached_property
    def requested(self) -> Requested:
        return requested_sites(self.options, self.genome, self.job)

    @cached_property
    def editing_sites(self) -> Path | None:
        return self.options.editing_sites and editing_sites(self.options.editing_sites, self.reference, self.prepared)

    @cached_property
    def known_sites(self) -> Callable[[], KnownSites | None]:
        """What waits for them, which is collective the first time."""
        if not (vcfs := self.options.known_sites):
            return lambda: None
        return start_known_sites(vcfs, self.reference, self.options.dry_run, self.prepared, self.job)

    @cached_property
    def genotypes(self) -> GivenGenotypes:
        return GivenGenotypes(self.options.genotypes, self.study, self.reference, self.prepared, self.job)

    @cached_property
    def ploidies(self) -> list[int]:
        """Of each contig."""
        usual = self.options.ploidy.usual
        others = dict(self.options.ploidy.others)
        if unknown := others.keys() - set(self.genome.names):
            raise MpirnaError(
                f"--ploidy: the genome has no contig {min(unknown)}. Its first is {self.genome.names[0]}."
            )
        return [others.get(name, usual) for name in self.genome.names]

    def _ready(self, gatk: Gatk) -> Gatk:
        options, job = self.options, self.job
        try_gatk(gatk, options.dry_run or bool(options.dbsnp), job)
        if dbsnp := options.dbsnp:
            dbsnp = tried_dbsnp(dbsnp, prepare_dbsnp(dbsnp, self.reference, self.prepared, job), gatk, job)
        usual, regions = options.ploidy.usual, job.node_scratch / "ploidies.bed"
        contigs = zip(self.genome.names, self.genome.lengths.tolist(), self.ploidies, strict=True)
        if bed := "".join(f"{name}\t0\t{length}\t{own}\n" for name, length, own in contigs if own != usual):
            job.world.node.once(lambda: regions.write_text(bed))
        return replace(gatk, choices=options.gatk_choices(dbsnp, regions if bed else None))
