"""What this rank takes part in, as its node's memory allows."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mpirna.parallel.backlog import Backlog
from mpirna.parallel.world import World
from mpirna.report.progress import Progress
from mpirna.runtime.memory import GIB, WORKING_RANK_BYTES, MemoryPlan, Needs, gib
from mpirna.tools.aligner import Aligner
from mpirna.tools.gatk.jvm import Jvm
from mpirna.tools.node.machine import is_in_memory, memory_limit


class Roles:
    """Until there is a plan, every rank does everything."""

    def __init__(self, world: World, backlog: Backlog, progress: Progress, scratch: Path) -> None:
        self._world, self._backlog, self._progress, self._scratch = world, backlog, progress, scratch
        self._plan = MemoryPlan(world.node.size, world.node.size, world.node.size)
        self.jvm: Jvm | None = None
        self.keeps_index, self.room_for_index = True, memory_limit()
        self.aligns = True
        self.summary: list[str] = []
        """The plan for this node, in words."""

    @property
    def works(self) -> bool:
        return self._world.node.rank < self._plan.workers

    @property
    def runs_jvm(self) -> bool:
        return self._backlog.takes_part

    def plan_for(self, needs: Needs, granted: int | None) -> MemoryPlan:
        """Refuses a job that cannot fit. `needs.scratch` is counted only if scratch is in memory."""
        return self._world.node.once(lambda: MemoryPlan.of(self._in_memory(needs), granted or memory_limit()))

    def assign(self, needs: Needs, granted: int | None, aligner: Aligner | None, is_batch: bool = False) -> None:
        world, node = self._world, self._world.node
        self._plan = plan = self.plan_for(needs, granted)
        self.room_for_index = (granted or memory_limit()) - plan.workers * WORKING_RANK_BYTES
        self.keeps_index = all(world.allgather(plan.keeps_index))
        self.aligns, self._backlog.takes_part = self.works, node.rank < plan.jvms
        self.summary = self._described(needs, plan, granted or memory_limit(), is_batch)
        if plan.workers < node.size or (needs.has_jvms and plan.jvms < node.size):
            jvms = f", and {plan.jvms} run GATK at once" if needs.has_jvms else ""
            self._progress.warn(
                f"memory is short, so {plan.workers} of a node's {node.size} ranks work{jvms}. "
                f"All could with {self._in_memory(needs).ample(is_batch) / GIB:.0f} GiB."
            )
        if aligner and not node.once(lambda: aligner.can_share(needs.index)):
            self._progress.warn(
                f"shared memory is not allowed, so each node runs one {aligner.program} with all its cores."
            )
            aligner.work_alone(node.cores)
            self.aligns = node.is_first

    def _in_memory(self, needs: Needs) -> Needs:
        return needs if is_in_memory(self._scratch) else replace(needs, scratch=0)

    def _described(self, needs: Needs, plan: MemoryPlan, available: int, is_batch: bool) -> list[str]:
        counted, jvms = self._in_memory(needs), f", and {plan.jvms} run GATK at once" if needs.has_jvms else ""
        return [
            f"Memory: a node needs at least {gib(counted.least)}, and {gib(counted.ample(is_batch))} for full speed. "
            f"It has {gib(available)}, so {plan.workers} of its {needs.ranks} rank(s) work{jvms}",
            f"Scratch: a node needs up to {gib(needs.scratch)} in {self._scratch.parent}, "
            f"where {gib(shutil.disk_usage(self._scratch).free)} are free",
        ]

    @contextmanager
    def beside_index(self) -> Iterator[None]:
        """JVMs for which there is no room end first."""
        node = self._world.node
        self._backlog.takes_part = node.rank < self._plan.jvms_beside_index
        if self.jvm and not self.runs_jvm:
            node.wait_until(self._backlog.is_idle)
            self.jvm.stop()
        node.barrier()
        yield
        self._backlog.takes_part = node.rank < self._plan.jvms
