"""The genome and its STAR index: checked, built if need be, and shared in memory by a node's ranks."""

import fcntl
import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from mpirna.errors import MpirnaError
from mpirna.formats.annotation import check_annotation, write_exon_lines
from mpirna.formats.genome import Genome, write_genome
from mpirna.formats.star_index import StarIndex
from mpirna.tools import shared_memory
from mpirna.tools.star import Star, segment_keys
from mpirna.workflows.job import Job

DEFAULT_READ_LENGTH = 101
CACHE_FORMAT_VERSION = 1


def load_genome(fasta: Path, gtf: Path | None, job: Job) -> Genome:
    """A clean copy of the genome on every node's scratch. The annotation must fit it."""
    genome = job.world.node.once(job.traced("check", lambda: write_genome(fasta, job.node_scratch / "genome.fa")))
    if gtf:
        for warning in job.world.once(job.traced("check", lambda: check_annotation(gtf, genome))):
            job.progress.warn(warning)
    return genome


def build_index(genome: Genome, gtf: Path | None, read_length: int, out: Path, star: Star, job: Job) -> None:
    """On one rank, with all of its node's cores. `out` appears only when it is whole."""
    job.progress.say(f"Building the STAR index in {out}")
    partial = job.temporary_folder(out.parent, f".partial.{out.name}.", "folder for the index") / "index"
    partial.mkdir()
    exons = job.rank_scratch / "exons.gtf"
    if gtf:
        write_exon_lines(gtf, exons)
    with job.trace.task("build index"):
        star.build_index(genome, exons if gtf else None, read_length, partial, job.world.node.cores)
    partial.replace(out)
    shutil.rmtree(partial.parent)


def cached_index(genome: Genome, gtf: Path | None, cache: Path, star: Star, job: Job) -> Path:
    """The index in `cache` that was built from these contents, or else a new one there."""

    def find_or_build() -> Path:
        key = hashlib.sha256(f"{CACHE_FORMAT_VERSION} {star.program.index_version}".encode())
        for path in filter(None, [genome.fasta, gtf]):
            with path.open("rb") as file:
                key.update(hashlib.file_digest(file, "sha256").digest())
        folder = cache / f"star-{key.hexdigest()[:16]}"
        if not folder.exists():
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / f".{folder.name}.lock").open("w") as lock:
                job.world.wait_until(lambda: _try_lock(lock.fileno()))
                if not folder.exists():
                    build_index(genome, gtf, DEFAULT_READ_LENGTH, folder, star, job)
        return folder

    return job.world.once(find_or_build)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.lockf(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def check_memory(index: StarIndex) -> None:
    needed = f"The index needs {index.memory_bytes / 2**30:.1f} GiB"
    if index.memory_bytes > shared_memory.largest_segment():
        raise MpirnaError(f"{needed} of shared memory, more than the kernel allows. Raise kernel.shmmax and shmall.")
    if index.memory_bytes > psutil.virtual_memory().total:
        raise MpirnaError(f"{needed}, more memory than this node has. Use a larger node.")


@contextmanager
def in_shared_memory(index: StarIndex, star: Star, job: Job) -> Iterator[Path]:
    """One copy per node. Yields the folder by which STAR finds it."""
    node = job.world.node
    view = node.once(lambda: star.private_view(index))
    keys = segment_keys(view)
    job.launcher.guard_segments(keys)

    def load() -> list[int]:
        job.trace.count(index.memory_bytes)
        star.load_index(view)
        if index.folder.is_relative_to(job.node_scratch):
            index.drop_large_files()
        return shared_memory.ids_of(keys)

    segments = node.once(job.traced("load index", load))
    yield view
    if shared_memory.ids_of(keys) != segments:
        raise MpirnaError(
            "The index was removed from shared memory during the run. systemd does that at logout "
            "(RemoveIPC): stay logged in, or run under a batch system."
        )
    node.barrier()
    node.once(lambda: shared_memory.remove(keys))
    job.launcher.guard_segments([])
