"""The lists of sites that `call` takes: known variants, intervals, dbSNP and sites of RNA editing."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.arrays import Ints
from mpirna.formats.bed import read_bed
from mpirna.formats.dbsnp import link_or_copy_dbsnp
from mpirna.formats.genome import Genome
from mpirna.formats.known_sites import KnownSites, is_vcf, read_known_sites, starts_well
from mpirna.genomics import intervals
from mpirna.genomics.shards import Requested
from mpirna.tools.gatk import Gatk
from mpirna.workflows.call_options import CallOptions
from mpirna.workflows.job import Job


def start_known_sites(options: CallOptions, genome: Genome, job: Job) -> Callable[[], KnownSites | None]:
    """Returns what waits for them. Files that start well are read while the first pass runs."""
    if not (vcfs := options.known_sites):
        job.progress.say("No --known-sites, so base qualities are not recalibrated (BQSR is skipped)")
        return lambda: None
    node, store = job.world.node, job.node_scratch / "known-sites"
    reading = job.world.alarms.in_background(lambda: read_known_sites(vcfs, genome, store) if node.is_first else [])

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
    """On each node's scratch, in a form that GATK can query."""

    def prepare() -> Path:
        local, is_indexed, warnings = link_or_copy_dbsnp(path, genome, job.node_scratch)
        _warn(warnings, job)
        try:
            if not is_indexed:
                gatk.index(local).wait()
        except MpirnaError as error:
            raise MpirnaError(f"{path}: it cannot be indexed. Sort it with 'bcftools sort'. {error}") from error
        return local

    return job.world.node.once(job.traced("check", prepare))


def _sites_of_bed(path: Path, genome: Genome, job: Job) -> Ints:
    rows, warnings = read_bed(path, genome)
    _warn(warnings, job)
    return intervals.merged(*rows.T)


def _warn(warnings: list[str], job: Job) -> None:
    for warning in warnings:
        job.progress.warn(warning)
