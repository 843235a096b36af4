"""`mpirna index`."""

from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.locations import check_is_folder_address, is_remote, upload
from mpirna.inputs.reference import build_index, load_reference
from mpirna.options.common import IndexOptions
from mpirna.runtime.job import Job
from mpirna.runtime.programs import make_tool
from mpirna.tools.star import Star


def run_index(options: IndexOptions, job: Job) -> None:
    check_is_folder_address("--out", options.out)
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MpirnaError(f"{options.out} exists and is not an empty folder. Remove it or choose another --out.")
    aligner = make_tool("aligner", options.aligner, options, job)
    if isinstance(aligner, Star):
        aligner.sparsity = options.sparse
    reference = load_reference(options, job)
    local = job.rank_scratch / "index" if is_remote(out) else out
    job.world.once(lambda: build_index(reference, options.read_length, local, aligner, job))
    if is_remote(out):
        job.world.once(lambda: _upload_folder(local, out))
    job.progress.say(f"Done. Use it with --index {options.out}")


def _upload_folder(local: Path, remote: Path) -> None:
    for file in local.iterdir():
        upload(file, remote / file.name)
