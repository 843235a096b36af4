"""`mpirna index`."""

from mpirna.errors import MpirnaError
from mpirna.tools.star import Star
from mpirna.workflows.job import Job
from mpirna.workflows.options import IndexOptions
from mpirna.workflows.programs import make_tool
from mpirna.workflows.reference import build_index, load_reference


def run_index(options: IndexOptions, job: Job) -> None:
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MpirnaError(f"{options.out} exists and is not an empty folder. Remove it or choose another --out.")
    aligner = make_tool("aligner", options.aligner, options, job)
    if isinstance(aligner, Star):
        aligner.sparsity = options.sparse
    reference = load_reference(options, job)
    job.world.once(lambda: build_index(reference, options.read_length, out, aligner, job))
    job.progress.say(f"Done. Use it with --index {options.out}")
