"""`mpirna index`: an aligner's index, together with the prepared forms of the reference's files."""

from contextlib import suppress
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.remote.locations import check_is_folder_address, upload
from mpirna.formats.state.cache import FOLDER
from mpirna.inputs.prepared import Prepared
from mpirna.inputs.reference import (
    Reference,
    build_index,
    load_reference,
    read_gene_map,
    read_genes,
    read_introns,
    read_transcripts,
)
from mpirna.inputs.sites import prepare_catalogue, start_known_sites
from mpirna.options.common import IndexOptions
from mpirna.runtime.job import Job
from mpirna.runtime.programs import make_tool
from mpirna.tools.counter import BaseCounter
from mpirna.tools.star import Star


def run_index(options: IndexOptions, job: Job) -> None:
    """Build the index in `--out`, or on scratch and then upload it if `--out` is remote. Collective."""
    check_is_folder_address("--out", options.out)
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MpirnaError(f"{options.out} exists and is not an empty folder. Remove it or choose another --out.")
    aligner = make_tool("aligner", options.aligner, options, job)
    if isinstance(aligner, Star):
        aligner.sparsity = options.sparse
    if options.ignores_read_length:
        job.progress.warn("--read-length can have no effect, except on a STAR index with --gtf.")
    local = job.rank_scratch / "index"
    cache_folder: Path | None = None
    if not options.remote_out:
        beside = job.world.once(
            lambda: job.temporary_folder(out.parent, f".partial.{out.name}.", "folder for the index")
        )
        local = out
        cache_folder = beside / FOLDER
    reference = _prepare(options, Prepared([], cache_folder, "--out", job), job)
    job.world.once(lambda: build_index(reference, options.read_length, local, aligner, job, cache_folder))
    if options.remote_out:
        job.world.once(lambda: _upload_folder(local, out))
    job.progress.say(f"Done. Use it with --index {options.out}")


def _prepare(options: IndexOptions, prepared: Prepared, job: Job) -> Reference:
    """Make all the prepared forms that runs would otherwise make of these files, and return the reference."""
    reference = load_reference(options, prepared, job)
    if options.gtf and job.world.is_first:
        # An annotation need not be fit for counting.
        with suppress(MpirnaError):
            read_genes(options.gtf, BaseCounter, prepared)
    read_gene_map(reference, prepared)
    if options.gtf:
        read_transcripts(reference, prepared)
    if options.gtf and options.aligner == "star":
        read_introns(reference, prepared)
    if options.known_sites:
        start_known_sites(options.known_sites, reference, True, prepared, job)
    if options.dbsnp:
        prepare_catalogue(options.dbsnp, reference, prepared, job)
    return reference


def _upload_folder(local: Path, remote: Path) -> None:
    for file in local.iterdir():
        upload(file, remote / file.name)
