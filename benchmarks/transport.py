"""The rate of the scatter alone: mpirun -np 2 python -m benchmarks.transport R1 R2"""

import argparse
import time
from pathlib import Path

from mpirna.cli.ranks import open_job
from mpirna.formats.fastq import read_chunks
from mpirna.formats.fastq.lanes import inspect_lanes
from mpirna.options.common import CHUNK_READS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reads", type=Path, nargs=2)
    options = parser.parse_args()
    with open_job(None) as job:
        # This import starts MPI, so it must come after open_job has forked the launcher.
        from mpirna.parallel.scatter import Scatter

        world = job.world
        lanes = inspect_lanes([options.reads], first_group=0, quality_offset=None)

        def timed(work):
            """Do the work on all ranks, and return each rank's result and the wall time. Collective."""
            world.barrier()
            started = time.monotonic()
            counts = world.allgather(work())
            return counts, time.monotonic() - started

        def scatter():
            """Take and check this rank's share of the chunks, and return their number of pairs. Collective."""
            with Scatter(world, read_chunks(lanes, CHUNK_READS)) as chunks:
                return sum(chunk.checked().count for chunk in chunks)

        pairs, seconds = timed(scatter)
        job.progress.say(f"scatter, with checking: {sum(pairs) / seconds / 1e6:.2f} M pairs/s; per rank {pairs}")

        all_chunks = read_chunks(lanes, CHUNK_READS)

        def read_on_first_rank():
            return world.once(lambda: sum(1 for _ in all_chunks))

        _, seconds = timed(read_on_first_rank)
        job.progress.say(f"the reader alone: {sum(pairs) / seconds / 1e6:.2f} M pairs/s")


if __name__ == "__main__":
    main()
