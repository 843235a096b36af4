"""The rates of the scatter and the shuffle alone: mpirun -np 2 python -m benchmarks.transport R1 R2 BAM"""

import argparse
import time
from pathlib import Path

import numpy as np

from mpirna.cli.ranks import open_job
from mpirna.formats.bam import read_bam
from mpirna.formats.fastq import read_chunks
from mpirna.formats.fastq.lanes import inspect_lanes
from mpirna.options.common import CHUNK_READS

BUCKETS = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reads", type=Path, nargs=2)
    parser.add_argument("bam", type=Path)
    options = parser.parse_args()
    with open_job(None) as job:
        from mpirna.parallel.scatter import Scatter
        from mpirna.runtime.batches import shuffle_records

        world, lanes = job.world, inspect_lanes([options.reads], 0, None)

        def timed(work):
            world.barrier()
            started = time.monotonic()
            counts = world.allgather(work())
            return counts, time.monotonic() - started

        def scatter():
            with Scatter(world, read_chunks(lanes, CHUNK_READS)) as chunks:
                return sum(chunk.checked().count for chunk in chunks)

        pairs, seconds = timed(scatter)
        job.progress.say(f"scatter, with checking: {sum(pairs) / seconds / 1e6:.2f} M pairs/s; per rank {pairs}")

        read_alone = read_chunks(lanes, CHUNK_READS)
        _, seconds = timed(lambda: world.once(lambda: sum(1 for _ in read_alone)))
        job.progress.say(f"the reader alone: {sum(pairs) / seconds / 1e6:.2f} M pairs/s")

        # Each rank sends the whole file to buckets that are dealt evenly to the ranks.
        batches = list(read_bam(options.bam))

        def route(records):
            return records, records.heads()["position"].astype(np.int64) % BUCKETS

        _, seconds = timed(lambda: shuffle_records(job, "buckets", batches, route, [1.0] * BUCKETS).numbers)
        job.progress.say(f"shuffle, with the spill: {sum(map(len, batches)) / seconds / 1e6:.2f} M records/s per rank")


if __name__ == "__main__":
    main()
