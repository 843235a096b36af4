"""The genome and an aligner's index of it: checked, and built if need be."""

import errno
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path

from mpirna.formats.annotation import check_annotation, write_exon_lines
from mpirna.formats.files import refreshed
from mpirna.formats.genome import Genome, contig_names, write_genome
from mpirna.formats.locations import download_folder, is_remote
from mpirna.formats.locks import may_go_on
from mpirna.options.common import GenomeOptions, ReadOptions
from mpirna.runtime.job import Job
from mpirna.runtime.memory import Needs, estimated_index_bytes
from mpirna.tools.aligner import Aligner

DEFAULT_READ_LENGTH = 101
CACHE_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Reference:
    genome: Genome
    gtf: Path | None
    spike_ins: dict[str, int]
    """The genome's last contigs, from --extra-fasta, with their lengths."""


def load_reference(options: GenomeOptions, job: Job) -> Reference:
    """A clean copy of the genome on every node's scratch. The annotation must fit it."""
    extras = options.extra_fasta or []

    def copy() -> Reference:
        genome = write_genome(options.genome, job.node_scratch / "genome.fa", extras)
        lengths = dict(zip(genome.names, genome.lengths.tolist(), strict=True))
        return Reference(genome, options.gtf, {name: lengths[name] for path in extras for name in contig_names(path)})

    reference = job.world.node.once(job.traced("check", copy))
    if gtf := options.gtf:
        for warning in job.world.once(job.traced("check", lambda: check_annotation(gtf, reference.genome))):
            job.progress.warn(warning)
    return reference


def build_index(reference: Reference, read_length: int, out: Path, aligner: Aligner, job: Job) -> None:
    """On one rank, with all of its node's cores. `out` appears only when it is whole."""
    job.progress.say(f"Building the {aligner.program} index in {out}")
    partial = job.temporary_folder(out.parent, f".partial.{out.name}.", "folder for the index") / "index"
    partial.mkdir()
    exons = job.rank_scratch / "exons.gtf"
    if reference.gtf:
        write_exon_lines(reference.gtf, reference.spike_ins, exons)
    with job.trace.task("build index"):
        aligner.build_index(reference.genome, reference.gtf and exons, read_length, partial, job.world.node.cores)
    try:
        partial.replace(out)
    finally:
        shutil.rmtree(partial.parent)


def find_index(options: ReadOptions, reference: Reference, aligner: Aligner, job: Job) -> Path | None:
    """The user's index, or the one in the cache that was built from these contents, or else a new one there.

    A dry run builds none.
    """
    if not options.index:
        # Before a build that may take an hour.
        size = index_bytes(None, reference.genome, aligner)
        job.roles.plan_for(Needs(size, job.world.node.size, has_jvms=False), options.memory)
    if not (found := options.index or job.world.once(lambda: _cached_index(options, reference, aligner, job))):
        return None
    folder = found.absolute()
    if is_remote(folder):
        remote, folder = folder, job.node_scratch / "index"
        job.world.node.once(job.traced("fetch index", lambda: download_folder(remote, folder)))
    for warning in job.world.node.once(lambda: aligner.check_index(refreshed(folder), reference.genome, reference.gtf)):
        job.progress.warn(warning)
    return folder


def index_bytes(folder: Path | None, genome: Genome, aligner: Aligner) -> int:
    """Its memory, or an estimate while it is not built."""
    return aligner.memory_bytes(folder) if folder else estimated_index_bytes(aligner.setup.name, genome.size)


def _cached_index(options: ReadOptions, reference: Reference, aligner: Aligner, job: Job) -> Path | None:
    cache = options.index_cache or options.local_out / "index"
    key = hashlib.sha256(" ".join([str(CACHE_FORMAT_VERSION), aligner.index_version, *reference.spike_ins]).encode())
    for path in filter(None, [reference.genome.fasta, reference.gtf]):
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    folder = cache / f"{aligner.setup.name}-{key.hexdigest()[:16]}"
    if not refreshed(folder).exists():
        if options.dry_run:
            return None
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / f".{folder.name}.lock").open("w") as lock:
            job.world.wait_until(lambda: may_go_on(lock.fileno()))
            try:
                if not refreshed(folder).exists():
                    build_index(reference, DEFAULT_READ_LENGTH, folder, aligner, job)
            except OSError as error:
                # Without locks two jobs may build at once. Both then use the index that was finished first.
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise
    return folder
