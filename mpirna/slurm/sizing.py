"""How much of a cluster a run asks for. The rates are twice those measured on a part of the human genome."""

import math
from dataclasses import dataclass

from mpirna.errors import MpirnaError
from mpirna.runtime.memory import GIB, SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE, Needs, insertion_bytes
from mpirna.runtime.teams import Teams, call_seconds
from mpirna.slurm.commands import NodeKind

CORE_SECONDS_PER_BYTE = {"call": 3.5e-6, "exact call": 6e-6, "count": 1.5e-6}
"""Of gzip FASTQ."""
BUILD_CORE_SECONDS_PER_BASE = 8e-6
SERIAL_SECONDS_PER_INDEX_BYTE = 2e-8
"""For each sample of `call`: inserting junctions and loading both indexes, should STAR have to do that."""
WANTED_HOURS = 4
MIN_SECONDS_PER_RANK = 30
MAX_USEFUL_CORES = {"one sample": 160, "cohort": 800, "count": 800}


@dataclass(frozen=True)
class Work:
    kind: str
    """A key of CORE_SECONDS_PER_BYTE."""
    sample_bytes: list[int]
    genome_bases: int
    index_bytes: int
    has_jvms: bool
    threads: int = 1
    team_nodes: int | None = None
    is_pooled: bool = False


@dataclass(frozen=True)
class Size:
    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    memory: int
    scratch: int
    minutes: int


def size_of_run(work: Work, node: NodeKind, nodes: int | None) -> Size:
    is_call, is_batch = work.kind != "count", len(work.sample_bytes) > 1
    core_seconds = sum(work.sample_bytes) * CORE_SECONDS_PER_BYTE[work.kind]
    useful = MAX_USEFUL_CORES["count" if not is_call else "cohort" if is_batch else "one sample"]
    nodes = nodes or max(1, min(math.ceil(core_seconds / 3600 / WANTED_HOURS / node.cores), useful // node.cores))
    tasks = max(1, min(node.cores // work.threads, max(2, math.ceil(core_seconds / MIN_SECONDS_PER_RANK / nodes))))
    insertion = insertion_bytes(work.index_bytes, work.sample_bytes, work.is_pooled) if is_call else 0
    needs = Needs(work.index_bytes, tasks, work.has_jvms, is_call, insertion=insertion)
    _check_memory(needs.least, node)
    teams = Teams.plan(work.sample_bytes, [tasks] * nodes, call_seconds, work.team_nodes)
    in_flight = SCRATCH_PER_INPUT_BYTE * sum(sorted(work.sample_bytes)[-2:]) // teams.fewest_nodes
    scratch = work.genome_bases + (work.index_bytes + in_flight if is_call else 2 * tasks * SCRATCH_BYTES_PER_RANK)
    serial = work.index_bytes * SERIAL_SECONDS_PER_INDEX_BYTE * (max(map(len, teams.samples)) if is_call else 1)
    seconds = core_seconds / (nodes * tasks * work.threads) + serial
    memory = min(node.memory, needs.ample(is_batch) + GIB)
    return Size(nodes, tasks, work.threads, memory, scratch, _limit_for(seconds, node))


def size_of_build(work: Work, node: NodeKind) -> Size:
    _check_memory(int(1.1 * work.index_bytes), node)
    seconds = work.genome_bases * BUILD_CORE_SECONDS_PER_BASE / min(node.cores, 8)
    memory = min(node.memory, 2 * work.index_bytes + 2 * GIB)
    return Size(1, 1, node.cores, memory, 2 * work.genome_bases, _limit_for(seconds, node))


def _check_memory(least: int, node: NodeKind) -> None:
    if least > node.memory:
        raise MpirnaError(
            f"The job needs {least / GIB:.0f} GiB on a node, and these have {node.memory / GIB:.0f}. Choose another "
            "--partition, or build a smaller index with 'mpirna index --sparse 2'."
        )


def _limit_for(seconds: float, node: NodeKind) -> int:
    return min(math.ceil(1.5 * seconds / 60) + 30, node.longest_minutes or 1 << 30)
