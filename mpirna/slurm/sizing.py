"""How much of a cluster a run asks for. The rates are twice those measured on a part of the human genome."""

import math
from dataclasses import dataclass

from mpirna.errors import MpirnaError
from mpirna.runtime.memory import GIB, SCRATCH_BYTES_PER_RANK, SCRATCH_PER_INPUT_BYTE, Needs, insertion_bytes
from mpirna.runtime.teams import Teams, call_seconds
from mpirna.slurm.commands import NodeKind

CORE_SECONDS_PER_BYTE = {"call": 3.5e-6, "exact call": 6e-6, "count": 1.5e-6}
"""One core's time for a byte of gzip FASTQ, for each kind of run."""
BUILD_CORE_SECONDS_PER_BASE = 8e-6
SERIAL_SECONDS_PER_INDEX_BYTE = 2e-8
"""The time for each sample of `call` to insert junctions and load both indexes, should STAR have to do that."""
WANTED_HOURS = 4
MIN_SECONDS_PER_RANK = 30
MAX_USEFUL_CORES = {"one sample": 160, "cohort": 800, "count": 800}
_MAX_USEFUL_BUILD_CORES = 8
_BUILD_MEMORY_FACTOR = 1.1
"""Building an index needs at least this many times its size in memory."""

# A job's time limit is its estimated time multiplied by this factor, plus these minutes.
_TIME_FACTOR = 1.5
_SPARE_MINUTES = 30
_UNLIMITED_MINUTES = 1 << 30
"""The stand-in for the time limit of a partition that has none."""


@dataclass(frozen=True)
class Work:
    """The facts about a run from which the size of its job is estimated."""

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
    """What a job asks SLURM for. Memory and scratch are in bytes for each node."""

    nodes: int
    tasks_per_node: int
    cpus_per_task: int
    memory: int
    scratch: int
    minutes: int


def size_of_run(work: Work, node: NodeKind, nodes: int | None) -> Size:
    """Return the size of a job of `call` or `count`. `nodes` is the number of nodes, if the user has chosen it."""
    is_call = work.kind != "count"
    is_batch = len(work.sample_bytes) > 1
    core_seconds = sum(work.sample_bytes) * CORE_SECONDS_PER_BYTE[work.kind]

    if not is_call:
        useful_cores = MAX_USEFUL_CORES["count"]
    elif is_batch:
        useful_cores = MAX_USEFUL_CORES["cohort"]
    else:
        useful_cores = MAX_USEFUL_CORES["one sample"]
    if not nodes:
        nodes_for_wanted_hours = math.ceil(core_seconds / 3600 / WANTED_HOURS / node.cores)
        nodes = max(1, min(nodes_for_wanted_hours, useful_cores // node.cores))
    useful_tasks = max(2, math.ceil(core_seconds / MIN_SECONDS_PER_RANK / nodes))
    tasks = max(1, min(node.cores // work.threads, useful_tasks))

    insertion = insertion_bytes(work.index_bytes, work.sample_bytes, work.is_pooled) if is_call else 0
    needs = Needs(work.index_bytes, tasks, work.has_jvms, has_second_pass=is_call, insertion=insertion)
    _check_memory(needs.least, node)
    memory = min(node.memory, needs.ample(is_batch) + GIB)

    teams = Teams.plan(work.sample_bytes, [tasks] * nodes, call_seconds, work.team_nodes)
    if is_call:
        two_largest_samples = sum(sorted(work.sample_bytes)[-2:])
        in_flight = SCRATCH_PER_INPUT_BYTE * two_largest_samples // teams.min_nodes
        scratch = work.genome_bases + work.index_bytes + in_flight
        index_loads = max(map(len, teams.samples))
    else:
        scratch = work.genome_bases + 2 * tasks * SCRATCH_BYTES_PER_RANK
        index_loads = 1

    serial_seconds = work.index_bytes * SERIAL_SECONDS_PER_INDEX_BYTE * index_loads
    seconds = core_seconds / (nodes * tasks * work.threads) + serial_seconds
    return Size(nodes, tasks, work.threads, memory, scratch, _limit_for(seconds, node))


def size_of_build(work: Work, node: NodeKind) -> Size:
    """Return the size of a job that builds an index: one task with all the cores of one node."""
    _check_memory(int(_BUILD_MEMORY_FACTOR * work.index_bytes), node)
    seconds = work.genome_bases * BUILD_CORE_SECONDS_PER_BASE / min(node.cores, _MAX_USEFUL_BUILD_CORES)
    memory = min(node.memory, 2 * work.index_bytes + 2 * GIB)
    scratch = 2 * work.genome_bases
    return Size(1, 1, node.cores, memory, scratch, _limit_for(seconds, node))


def _check_memory(least: int, node: NodeKind) -> None:
    """Refuse a job that needs more memory than a node has."""
    if least > node.memory:
        raise MpirnaError(
            f"The job needs {least / GIB:.0f} GiB on a node, and these have {node.memory / GIB:.0f}. Choose another "
            "--partition, or build a smaller index with 'mpirna index --sparse 2'."
        )


def _limit_for(seconds: float, node: NodeKind) -> int:
    """Return the time limit in minutes for a job of this estimated length, within what the partition allows."""
    minutes = math.ceil(_TIME_FACTOR * seconds / 60) + _SPARE_MINUTES
    return min(minutes, node.longest_minutes or _UNLIMITED_MINUTES)
