"""The lists of sites that `call` takes: known variants, intervals, dbSNP and sites of RNA editing."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats.contigs import RULE_VERSION
from mpirna.formats.genome import Genome
from mpirna.formats.sites import dbsnp
from mpirna.formats.sites.bed import Bed, read_bed
from mpirna.formats.sites.known_sites import KnownSites, is_vcf, read_known_sites, starts_well
from mpirna.formats.state.cache import Recipe
from mpirna.genomics import intervals
from mpirna.genomics.calling.shards import Requested
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import Reference
from mpirna.options.call import CallOptions
from mpirna.runtime.job import Job
from mpirna.tools.gatk.calls import Gatk

_BITS = "bits"
_HAS_THOUSANDS = "has-thousands"


def start_known_sites(
    vcfs: Sequence[Path], reference: Reference, must_wait: bool, prepared: Prepared, job: Job
) -> Callable[[], KnownSites]:
    """Returns what waits for them. Files that start well are read while the first pass runs."""
    genome = reference.genome
    entry = prepared.start(
        Recipe("sites", vcfs, reference.digest, lambda out: read_known_sites(vcfs, genome, out / _BITS))
    )
    if must_wait or not job.world.once(lambda: all(starts_well(vcf, genome) for vcf in vcfs)):
        entry()
    return lambda: KnownSites.open(entry().folder / _BITS)


def requested_sites(options: CallOptions, genome: Genome, job: Job) -> Requested:
    def read() -> Requested:
        wanted = options.intervals and _read_bed_aloud(options.intervals, genome, job)
        excluded = options.exclude and _read_bed_aloud(options.exclude, genome, job)
        sites = intervals.merged(*wanted.rows.T) if wanted else intervals.whole(genome)
        if excluded:
            sites = intervals.without(sites, intervals.merged(*excluded.rows.T))
        if not len(sites):
            raise MpirnaError(f"{options.exclude}: it excludes every base that could be called. Check --exclude.")
        return Requested(sites, has_thousands=any(bed.has_thousands for bed in (wanted, excluded) if bed))

    return job.world.once(read)


def editing_sites(path: Path, reference: Reference, prepared: Prepared) -> Path:
    """A file with their intervals' starts and ends."""
    genome = reference.genome

    def make(folder: Path) -> list[str]:
        if is_vcf(path):
            warnings = read_known_sites([path], genome, folder / _BITS, "--editing-sites")
            sites = KnownSites.open(folder / _BITS).intervals(0, genome.size)
            (folder / _BITS).unlink()
        else:
            bed = read_bed(path, genome)
            warnings = bed.warnings
            sites = intervals.merged(*bed.rows.T)
            if bed.has_thousands:
                (folder / _HAS_THOUSANDS).touch()
        np.save(folder / "sites.npy", np.ascontiguousarray(sites.T))
        return warnings

    return prepared.get(Recipe("editing", [path], [reference.digest, RULE_VERSION], make)).folder / "sites.npy"


def editing_sites_have_thousands(sites: Path) -> bool:
    """Tell whether the result of `editing_sites` is from a BED file that sets thousands apart."""
    return sites.with_name(_HAS_THOUSANDS).exists()


def prepare_dbsnp(path: Path, reference: Reference, prepared: Prepared, job: Job) -> Path:
    """A folder with a copy that GATK can query, unless the file itself will do. All ranks share the look at that."""
    world, genome, found = job.world, reference.genome, None
    has_index = world.once(lambda: dbsnp.has_usable_index(path, genome))

    def make(folder: Path) -> list[str]:
        survey = found or (dbsnp.survey(path, genome) if has_index else None)
        if not survey or survey.needs_mending:
            return dbsnp.write_mended(path, genome, folder)[1]
        (folder / dbsnp.DOUBTFUL).write_bytes(dbsnp.header_of(path))
        return dbsnp.check_records(path, survey.contigs, genome)

    _warn(world.once(lambda: dbsnp.check_header(path, genome)), job)
    # BGZF has checksums of its own.
    recipe = Recipe("dbsnp", [path], [reference.digest, has_index], make, is_read_in_full=genome.needs_csi)
    if has_index and not world.once(lambda: prepared.cache.find(recipe)):
        own = job.traced("check", lambda: dbsnp.survey(path, genome, world.rank, world.size))()
        found = world.combine(own, operator.add)
    return prepared.get(recipe).folder


def tried_dbsnp(path: Path, folder: Path, gatk: Gatk, job: Job) -> Path:
    """On each node's scratch, once GATK has read what is in doubt of it. `folder` is from `prepare_dbsnp`."""

    def link() -> Path:
        copy = next((folder / name for name in (dbsnp.COPY, dbsnp.PLAIN_COPY) if (folder / name).exists()), path)
        local = dbsnp.link(copy, job.node_scratch)
        (doubtful := job.node_scratch / dbsnp.DOUBTFUL).symlink_to(folder / dbsnp.DOUBTFUL)
        gatk.bring_within_reach([doubtful, *(job.node_scratch.glob(f"{local.name}*") if copy != path else ())])
        try:
            gatk.index(local if local.name == dbsnp.PLAIN_COPY else doubtful).wait()
        except MpirnaError as error:
            is_unsorted = re.search("sorted|out of order|contiguous", str(error))
            fix = "Sort it with 'bcftools sort'" if is_unsorted else "Correct what it names"
            raise MpirnaError(f"{path}: GATK cannot read it. {fix}. {error}") from error
        return local

    return job.world.node.once(job.traced("check", link))


def _read_bed_aloud(path: Path, genome: Genome, job: Job) -> Bed:
    bed = read_bed(path, genome)
    _warn(bed.warnings, job)
    return bed


def _warn(warnings: list[str], job: Job) -> None:
    for warning in warnings:
        job.progress.warn(warning)
