"""The lists of sites that `call` takes: known variants, intervals, dbSNP and sites of RNA editing."""

import operator
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.sites import dbsnp
from mpirna.formats.sites.bed import read_bed
from mpirna.formats.sites.known_sites import KnownSites, is_vcf, read_known_sites, starts_well
from mpirna.genomics import intervals
from mpirna.genomics.calling.shards import Requested
from mpirna.options.call import CallOptions
from mpirna.runtime.job import Job
from mpirna.tools.gatk.calls import Gatk


def start_known_sites(options: CallOptions, genome: Genome, job: Job) -> Callable[[], KnownSites | None]:
    """Returns what waits for them. Files that start well are read while the first pass runs."""
    if not (vcfs := options.known_sites):
        job.progress.say("No --known-sites, so base qualities are not recalibrated (BQSR is skipped)")
        return lambda: None
    node, store = job.world.node, job.node_scratch / "known-sites"
    reading = job.world.monitor.in_background(lambda: read_known_sites(vcfs, genome, store) if node.is_first else [])

    def wait() -> KnownSites:
        node.wait_until(reading.done)
        while reading.result():
            job.progress.warn(reading.result().pop(0))
        node.barrier()
        return KnownSites.open(store)

    if options.dry_run or not job.world.once(lambda: all(starts_well(vcf, genome) for vcf in vcfs)):
        wait()
    return wait


def requested_sites(options: CallOptions, genome: Genome, job: Job) -> Requested:
    def read() -> Ints:
        sites = _sites_of_bed(options.intervals, genome, job) if options.intervals else intervals.whole(genome)
        if options.exclude:
            sites = intervals.without(sites, _sites_of_bed(options.exclude, genome, job))
        if not len(sites):
            raise MpirnaError(f"{options.exclude}: it excludes every base that could be called. Check --exclude.")
        return sites

    return Requested(job.world.once(read))


def editing_sites(path: Path, genome: Genome, job: Job) -> Path:
    """A file on each node with their intervals' starts and ends."""
    stored, bits = job.node_scratch / "editing-sites.npy", job.node_scratch / "editing-sites"

    def store() -> None:
        if is_vcf(path):
            _warn(read_known_sites([path], genome, bits, "--editing-sites"), job)
            sites = KnownSites.open(bits).intervals(0, genome.size)
            bits.unlink()
        else:
            sites = _sites_of_bed(path, genome, job)
        np.save(stored, np.ascontiguousarray(sites.T))

    job.world.node.once(job.traced("check", store))
    return stored


def indexed_dbsnp(path: Path, genome: Genome, gatk: Gatk, job: Job) -> Path:
    """On each node's scratch, in a form that GATK can query. All ranks share the reading of an indexed file."""
    world, found = job.world, None
    _warn(world.once(lambda: dbsnp.check_header(path, genome)), job)
    if world.once(lambda: dbsnp.has_usable_index(path, genome)):
        own = job.traced("check", lambda: dbsnp.survey(path, genome, world.rank, world.size))()
        found = world.combine(own, operator.add)

    def index(vcf: Path) -> None:
        try:
            gatk.index(vcf).wait()
        except MpirnaError as error:
            is_unsorted = re.search("sorted|out of order|contiguous", str(error))
            fix = "Sort it with 'bcftools sort'" if is_unsorted else "Correct what it names"
            raise MpirnaError(f"{path}: GATK cannot read it. {fix}. {error}") from error

    def prepare() -> Path:
        if found and not found.needs_mending:
            _warn(dbsnp.check_records(path, found.contigs, genome), job)
            header = job.node_scratch / "dbsnp-header.vcf"
            header.write_bytes(dbsnp.header_of(path))
            index(header)
            return dbsnp.link(path, job.node_scratch)
        local, warnings = dbsnp.write_mended(path, genome, job.node_scratch)
        _warn(warnings, job)
        index(local)
        return local

    return world.node.once(job.traced("check", prepare))


def _sites_of_bed(path: Path, genome: Genome, job: Job) -> Ints:
    rows, warnings = read_bed(path, genome)
    _warn(warnings, job)
    return intervals.merged(*rows.T)


def _warn(warnings: list[str], job: Job) -> None:
    for warning in warnings:
        job.progress.warn(warning)
