"""Project a run's time on more cores, by replaying its trace.h5 through mpirna's scheduling rules.

Tasks keep their measured lengths, and a larger sample has more of them. Steps on the genome or its index
scale with its size. This is a projection: nothing here was run on a cluster.
"""

import argparse
import heapq
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.overlap import without_overlap
from mpirna.parallel.placement import assign_nodes
from mpirna.report.trace import Task, read_trace

HUMAN_INDEX_BYTES = 30e9
SHORTEST_HUMAN_INSERTION = 200
SHUFFLED_BYTES_PER_RECORD = 130
SHUFFLES = {"shuffle 2", "shuffle BAM"}
QUEUES = ("pass 2", "shuffle 1", "duplicates", "shuffle BAM", "sort BAM", "prepare", "shuffle 2")


@dataclass(frozen=True)
class Setting:
    cores: int
    pairs: float
    index_bytes: float
    cores_per_node: int = 20
    reader_pairs_per_second: float = 1e6
    shuffle_records_per_second: float = 1e6
    network_bytes_per_second: float = 5e9

    @property
    def nodes(self) -> list[int]:
        return [min(self.cores_per_node, self.cores - at) for at in range(0, self.cores, self.cores_per_node)]


class Replay:
    def __init__(self, tasks: list[Task]) -> None:
        self._tasks = without_overlap(tasks)
        self.pairs = sum(task.size for task in self._of("pass 1"))
        self.index_bytes = self._of("insert junctions")[0].size
        self.ranks = 1 + max(task.rank for task in tasks)
        self.wall = max(task.end for task in tasks)

    def stages(self, setting: Setting) -> dict[str, float]:
        reads, genome = setting.pairs / self.pairs, setting.index_bytes / self.index_bytes
        load = self._seconds("load index") / 2 * genome
        insertion = self._insertion(setting)
        # One node reads a piece while the others write the last. Each is taken to be as slow as loading.
        sending = load + setting.index_bytes / setting.network_bytes_per_second
        aligning = _finish_time(self._lengths("pass 1", reads), [0.0] * setting.cores)
        reading = setting.pairs / setting.reader_pairs_per_second
        stages = {
            "start": self._seconds("check") * genome + load + self._seconds("warm up GATK") / self.ranks,
            "pass 1" if aligning >= reading else "pass 1 (reader)": max(aligning, reading),
            "second index": insertion + sending * (len(setting.nodes) > 1) + load,
        }
        for stage in QUEUES:
            stages[stage] = self._on_nodes(stage, reads, setting)
        joining = self._seconds("join BAM") * reads
        calling = self._on_nodes("call", reads, setting, first_rank_busy=joining)
        stages["call" if calling > joining else "call (joining the BAM)"] = calling
        stages["filter"] = self._seconds("filter") * min(reads, genome)
        return stages

    def batch_seconds(self, samples: int, setting: Setting) -> float:
        """With memory for two indexes: the second is made and loaded beside a first pass; calling fills idle time."""
        stages, cores, scale = self.stages(setting), setting.cores, setting.pairs / self.pairs
        load = self._seconds("load index") / 2 * setting.index_bytes / self.index_bytes
        calling = next(seconds for stage, seconds in stages.items() if stage.startswith("call"))
        first_pass = next(seconds for stage, seconds in stages.items() if stage.startswith("pass 1"))
        in_step = sum(stages.values()) - calling - stages["start"]
        in_step -= min(self._insertion(setting) + load, first_pass)
        # In core-seconds. The insertion uses all cores of a node in bursts, and is taken to need two.
        work = scale * sum(map(self._seconds, ("pass 1", *QUEUES, "call", "join BAM"))) + 2 * self._insertion(setting)
        work += load
        each = max(in_step, work / cores, self._seconds("join BAM") * scale)
        return sum(stages.values()) + (samples - 1) * each

    def _insertion(self, setting: Setting) -> float:
        seconds = self._seconds("insert junctions") * setting.index_bytes / self.index_bytes
        return max(seconds, SHORTEST_HUMAN_INSERTION * (setting.index_bytes >= HUMAN_INDEX_BYTES))

    def _on_nodes(self, stage: str, scale: float, setting: Setting, first_rank_busy: float = 0) -> float:
        """Nodes own tasks by cost, and each node's ranks take them in turn as they come free."""
        lengths, ends = self._lengths(stage, scale), []
        # The product knows only estimates of the costs, so it gets the tasks' sizes and not their lengths.
        sizes = list(islice(cycle(task.size or 1 for task in self._of(stage)), len(lengths)))
        for node, owned in enumerate(assign_nodes(sizes, setting.nodes)):
            free = [first_rank_busy * (node == 0), *[0.0] * (setting.nodes[node] - 1)]
            ends.append(_finish_time([lengths[task] for task in owned], free))
        records = sum(sizes) * (stage in SHUFFLES)
        crossing = records * SHUFFLED_BYTES_PER_RECORD * (1 - 1 / len(ends)) / len(ends)
        moving = records / setting.shuffle_records_per_second / setting.cores
        return max(*ends, moving) + crossing / setting.network_bytes_per_second

    def _of(self, stage: str) -> list[Task]:
        return [task for task in self._tasks if task.stage == stage]

    def _seconds(self, stage: str) -> float:
        return sum(task.end - task.start for task in self._of(stage))

    def _lengths(self, stage: str, scale: float) -> list[float]:
        lengths = [task.end - task.start for task in self._of(stage)]
        return list(islice(cycle(lengths), round(len(lengths) * scale)))


def _finish_time(lengths: list[float], free_at: list[float]) -> float:
    heapq.heapify(free_at)
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the run to replay")
    parser.add_argument("--check", type=Path, nargs="*", default=[], help="traces of the same input to predict")
    parser.add_argument("--reader", type=float, required=True, help="pairs a second, from benchmarks.transport")
    parser.add_argument("--shuffle", type=float, required=True, help="records a second per rank, likewise")
    parser.add_argument("--network", type=float, default=5e9, help="bytes a second per node")
    parser.add_argument("--serial", type=float, required=True, help="the serial pipeline's seconds on the input")
    parser.add_argument("--pairs", type=float, default=175e6)
    parser.add_argument("--samples", type=int, default=9, help="in a batch")
    parser.add_argument("--cores", type=int, nargs="+", default=[20, 40, 160, 640])
    options = parser.parse_args()
    replay = Replay(read_trace(options.trace))
    setting = Setting(1, replay.pairs, replay.index_bytes, 20, options.reader, options.shuffle, options.network)
    for measured in (Replay(read_trace(path)) for path in options.check):
        predicted = sum(replay.stages(replace(setting, cores=measured.ranks)).values())
        print(f"check, {measured.ranks} rank(s): predicted {predicted:.0f} s, measured {measured.wall:.0f} s")
    for cores in options.cores:
        real = replace(setting, cores=cores, pairs=options.pairs, index_bytes=HUMAN_INDEX_BYTES)
        stages = replay.stages(real)
        total, serial = sum(stages.values()), options.serial * options.pairs / replay.pairs
        print(
            f"projection, {cores} cores: {total / 60:.0f} min, {serial / total:.0f} times the serial pipeline's speed; "
            f"longest stage: {max(stages, key=stages.get)}"
        )
        print("  " + ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in stages.items()))
        batch = replay.batch_seconds(options.samples, real)
        print(f"  {options.samples} samples: {batch / 60:.0f} min, {options.samples * serial / batch:.0f} times")


if __name__ == "__main__":
    main()
