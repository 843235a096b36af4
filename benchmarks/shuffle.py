"""The shuffle alone, on the records of a sorted BAM file: mpirun -np 2 python -m benchmarks.shuffle BAM

MPIRNA_LIMITS='{"ranks_per_node": 1}' makes pretended nodes, between which it sends messages.
"""

import argparse
import time
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from mpirna.cli.ranks import open_job
from mpirna.formats.bam import read_bam
from mpirna.formats.records import Records


class Counted:
    """A communicator that counts the uses of its methods."""

    def __init__(self, comm) -> None:
        self._comm = comm
        self.uses = Counter()

    def __getattr__(self, name: str):
        self.uses[name] += 1
        return getattr(self._comm, name)


def _first_records(bam: Path, batches: int) -> Records:
    """Return the records of the file's first batches, each numbered as a template of its own."""
    joined = Records.join(list(islice(read_bam(bam), batches)))
    return Records.parse(joined.data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bam", type=Path)
    parser.add_argument("--buckets", type=int, nargs="+", default=[100, 8000])
    parser.add_argument("--batches", type=int, default=30, help="of 16 MB, that each rank holds")
    parser.add_argument("--times", type=int, default=2, help="how often it sends them")
    options = parser.parse_args()
    with open_job(None) as job:
        # This import starts MPI, so it must come after open_job has forked the launcher.
        from mpirna.runtime.batches import discard, records_in, shuffle_records

        world = job.world
        held = _first_records(options.bam, options.batches)
        total = len(held) * options.times * world.size
        world.comm = Counted(world.comm)
        edges = np.linspace(0, len(held), options.batches + 1, dtype=int).tolist()
        orders = {"shuffled": np.random.default_rng(world.rank).permutation(len(held)), "sorted": np.arange(len(held))}
        for name, order in orders.items():
            batches = [held.take(order[start:stop]) for start, stop in pairwise(edges)] * options.times
            for count in options.buckets:
                world.barrier()
                world.comm.uses.clear()
                started = time.process_time()

                def route(records: Records, count: int = count) -> tuple[Records, np.ndarray]:
                    return records, records.templates * count // len(held)

                buckets = shuffle_records(job, "buckets", batches, route, [1.0] * count)
                # The unary plus takes a copy, since combining uses the communicator too.
                uses = world.combine(+world.comm.uses, Counter.__add__)
                buckets_of_rank = buckets.numbers[world.node.rank :: world.node.size]
                arrived = sum(len(records_in(buckets, number)) for number in buckets_of_rank)
                cpu = sum(world.allgather(time.process_time() - started))
                files = sum(world.allgather(len(buckets.spills) if world.node.is_first else 0))
                assert sum(world.allgather(arrived)) == total
                discard(job, buckets)
                counts = {
                    "CPU seconds": cpu,
                    "collectives": uses["Ibarrier"],
                    "messages": uses["issend"] + uses["isend"],
                    "files": files,
                }
                costs = ", ".join(f"{value / total * 1e6:.2f} {what}" for what, value in counts.items())
                job.progress.say(f"{name}, {count:,} buckets. A million records, with reading them back, take {costs}")


if __name__ == "__main__":
    main()
