"""`mpirna index`."""

from mpirna.errors import MpirnaError
from mpirna.tools.star import Star, StarProgram
from mpirna.workflows.job import Job
from mpirna.workflows.options import IndexOptions
from mpirna.workflows.reference import build_index, load_genome


def run_index(options: IndexOptions, job: Job) -> None:
    out = options.out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise MpirnaError(f"{options.out} exists and is not an empty folder. Remove it or choose another --out.")
    program = StarProgram.find(options.star, job.launcher)
    star = Star(program, job.launcher, job.node_scratch, job.rank_scratch / "star.log")
    genome = load_genome(options.genome, options.gtf, job)
    job.world.once(lambda: build_index(genome, options.gtf, options.read_length, out, star, job))
    job.progress.say(f"Done. Use it with --index {options.out}")
