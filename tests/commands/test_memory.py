import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpirna.errors import MpirnaError
from mpirna.runtime.memory import (
    GIB,
    IDLE_RANK_BYTES,
    JVM_BYTES,
    WORKING_RANK_BYTES,
    MemoryPlan,
    Needs,
    insertion_bytes,
)
from mpirna.tools.node.machine import memory_limit

HUMAN = Needs(index=32 * 10**9, ranks=20, insertion=insertion_bytes(32 * 10**9, [25 * 10**9], is_pooled=False))


def test_a_human_index_with_20_ranks_on_64_gb_makes_room_for_calling():
    plan = MemoryPlan.of(HUMAN, 64 * 10**9)
    assert (plan.workers, plan.jvms, plan.jvms_beside_index, plan.keeps_index) == (20, 19, 5, False)


def test_on_80_gb_it_stays_between_samples():
    plan = MemoryPlan.of(HUMAN, 80 * 10**9)
    assert (plan.workers, plan.jvms, plan.jvms_beside_index, plan.keeps_index) == (20, 20, 11, True)


@given(st.integers(0, 40), st.integers(1, 128), st.integers(0, 50), st.integers(1, 300), st.booleans())
def test_a_plan_fits_and_is_refused_only_if_one_rank_cannot(index, ranks, scratch, available, is_batch):
    needs, available = Needs(index * GIB, ranks, scratch=scratch * GIB, insertion=index * GIB // 10), available * GIB

    def used(workers, jvms, indexes):
        return (
            indexes
            + needs.scratch
            + workers * WORKING_RANK_BYTES
            + (ranks - workers) * IDLE_RANK_BYTES
            + jvms * JVM_BYTES
        )

    if used(1, 1, needs.index + needs.insertion) > available:
        with pytest.raises(MpirnaError, match="--sparse"):
            MemoryPlan.of(needs, available)
        return
    plan = MemoryPlan.of(needs, available)
    assert 1 <= plan.jvms_beside_index <= plan.jvms <= plan.workers <= ranks
    assert used(plan.workers, plan.jvms, 0) <= available
    assert used(plan.workers, plan.jvms_beside_index, needs.index + needs.insertion) <= available
    assert available < needs.ample(is_batch) or plan.jvms == ranks


@pytest.mark.parametrize(
    ("line", "folder", "name"),
    [("0::/job/step/task", ".", "memory.max"), ("4:memory:/job/step/task", "memory", "memory.limit_in_bytes")],
)
def test_the_lowest_limit_of_the_cgroups_above_counts(tmp_path, line, folder, name):
    (tmp_path / "cgroup").write_text(f"3:cpu:/other\n{line}\n")
    (tmp_path / folder / "job/step/task").mkdir(parents=True)
    for group, limit in {"job": "1000\n", "job/step": "5000\n", "job/step/task": "max\n"}.items():
        (tmp_path / folder / group / name).write_text(limit)
    assert memory_limit(tmp_path / "cgroup", tmp_path) == 1000
