"""Project times on more cores, by replaying one sample's trace.h5 through mpirna's rules for nodes and teams.

Tasks keep their measured lengths, and a larger sample has more of them. Steps on the index scale with its size, and
the time in which ranks had no task stays. This is a projection: nothing here was run on a cluster.
"""

import argparse
import heapq
import json
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.overlap import without_overlap
from mpirna.parallel.placement import assign_nodes
from mpirna.report.trace import Task, read_trace
from mpirna.runtime.teams import Teams, call_seconds

HUMAN_INDEX_BYTES, INPUT_BYTES_PER_PAIR, SHUFFLED_BYTES_PER_RECORD = 30e9, 200, 130
PATCH_BYTES = 250_000 * 400 * 16
QUEUES = ("pass 2", "shuffle 1", "duplicates", "shuffle BAM", "sort BAM", "prepare", "shuffle 2", "call")


@dataclass(frozen=True)
class Setting:
    nodes: list[int]
    """Their ranks."""
    pairs: float
    index_bytes: float
    reader_pairs_per_second: float
    network_bytes_per_second: float = 5e9
    storage_bytes_per_second: float = 1e9
    """Of each node."""


class Replay:
    def __init__(self, tasks: list[Task]) -> None:
        self._of = defaultdict[str, list[Task]](list)
        for task in without_overlap(tasks):
            self._of[task.stage].append(task)
        self.ranks, self.wall = 1 + max(task.rank for task in tasks), max(task.end for task in tasks)
        self.pairs, self.index_bytes = (sum(task.size for task in self._of[own]) for own in ("pass 1", "load index"))
        self._start = min(task.start for task in self._of["load index"])
        replayed = ("load index", "pass 1", "insert junctions", "join BAM", *QUEUES)
        busy = sum(map(self._seconds, replayed)) / self.ranks
        self._unspread = self.wall - self._start - busy - self._seconds("filter")

    def once(self, setting: Setting) -> dict[str, float]:
        load = self._seconds("load index") * setting.index_bytes / self.index_bytes / setting.nodes[0]
        if setting.index_bytes > self.index_bytes:
            load = max(load, setting.index_bytes / setting.storage_bytes_per_second)
        return {"start": self._start, "loading the index": load}

    def each_sample(self, setting: Setting) -> dict[str, float]:
        reads, genome = setting.pairs / self.pairs, setting.index_bytes / self.index_bytes
        aligning = _finish_time(self._lengths("pass 1", reads), sum(setting.nodes))
        reading = setting.pairs / setting.reader_pairs_per_second
        sending = PATCH_BYTES / setting.network_bytes_per_second * (len(setting.nodes) > 1)
        written = setting.pairs * INPUT_BYTES_PER_PAIR / setting.storage_bytes_per_second / len(setting.nodes)
        return {
            "pass 1" if aligning >= reading else "pass 1 (the reader)": max(aligning, reading),
            "insert junctions": self._seconds("insert junctions") * genome / setting.nodes[0] + sending,
            **{stage: self._on_nodes(stage, reads, setting) for stage in QUEUES},
            "join BAM": max(self._seconds("join BAM") * reads / sum(setting.nodes), written),
            "filter": self._seconds("filter") * min(reads, genome),
            "waiting": self._unspread,
        }

    def seconds(self, samples: int, setting: Setting) -> float:
        """A team's samples follow one another, and taking junctions out is taken to cost as much as putting them in."""
        teams = Teams.plan([int(setting.pairs * INPUT_BYTES_PER_PAIR)] * samples, setting.nodes, call_seconds, None)
        ends = []
        for nodes, own in zip(teams.nodes, teams.samples, strict=True):
            stages = self.each_sample(replace(setting, nodes=[setting.nodes[node] for node in nodes]))
            ends.append(len(own) * sum(stages.values()) + (len(own) - 1) * stages["insert junctions"])
        return sum(self.once(setting).values()) + max(ends)

    def _on_nodes(self, stage: str, scale: float, setting: Setting) -> float:
        """Nodes own tasks by cost, and each node's ranks take them in turn as they come free."""
        lengths, nodes = self._lengths(stage, scale), setting.nodes
        # The product knows only estimates of the costs, so it gets the tasks' sizes and not their lengths.
        sizes = list(islice(cycle(task.size or 1 for task in self._of[stage]), len(lengths)))
        owned = assign_nodes(sizes, nodes)
        longest = max(
            _finish_time([lengths[task] for task in own], ranks) for own, ranks in zip(owned, nodes, strict=True)
        )
        crossing = sum(sizes) * SHUFFLED_BYTES_PER_RECORD * (1 - 1 / len(nodes)) / len(nodes)
        return longest + stage.startswith("shuffle") * crossing / setting.network_bytes_per_second

    def _seconds(self, stage: str) -> float:
        return sum(task.end - task.start for task in self._of[stage])

    def _lengths(self, stage: str, scale: float) -> list[float]:
        lengths = [task.end - task.start for task in self._of[stage]]
        return list(islice(cycle(lengths), round(len(lengths) * scale)))


def _finish_time(lengths: list[float], ranks: int) -> float:
    free_at = [0.0] * ranks
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the run to replay")
    parser.add_argument("--check", type=Path, nargs="*", default=[], help="other runs on that index, to predict")
    parser.add_argument("--reader", type=float, required=True, help="pairs a second, from benchmarks.transport")
    parser.add_argument("--cores", type=int, nargs="+", default=[20, 40, 160, 640], help="in nodes of 20")
    options = parser.parse_args()
    replay = Replay(read_trace(options.trace))
    for path in options.check:
        measured, run = Replay(read_trace(path)), json.loads(path.with_name("run.json").read_text())
        nodes, samples = [run["ranks"] // run["nodes"]] * run["nodes"], len(run["samples"])
        predicted = replay.seconds(
            samples, Setting(nodes, measured.pairs / samples, replay.index_bytes, options.reader)
        )
        print(f"{samples} sample(s) on nodes of {nodes}: predicted {predicted:.0f} s, measured {measured.wall:.0f} s")
    for cores in options.cores:
        real = Setting([20] * (cores // 20), 175e6, HUMAN_INDEX_BYTES, options.reader)
        stages, cohort = replay.once(real) | replay.each_sample(real), replay.seconds(96, replace(real, pairs=40e6))
        print(f"projection, {cores} cores: 175 M pairs in {sum(stages.values()) / 60:.1f} min")
        print("  " + ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in stages.items()))
        print(f"  96 samples of 40 M pairs: {cohort / 60:.0f} min, {cohort * cores / 3600:.0f} core-hours")


if __name__ == "__main__":
    main()
