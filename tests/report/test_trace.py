import pytest

from mpirna.errors import LostWorkError
from mpirna.formats.state.journal import Journal
from mpirna.report import trace
from mpirna.report.trace import Trace, read_trace, write_trace
from mpirna.report.usage import Usage


def test_tasks_that_waited_on_disk_are_all_written_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr(trace, "BATCH_TASKS", 3)
    monkeypatch.setattr(trace, "_ROWS_AT_ONCE", 7)
    traces = [Trace(rank, lambda: Usage(0, 1, 2), tmp_path) for rank in range(3)]
    for number in range(20):
        with traces[number % 2].task("outer", f"é{number}"):
            with traces[number % 2].task("inner", on_the_side=True):
                pass
            traces[number % 2].count(number)
    assert traces[0].stored > 10
    for own in traces:
        own.store()
    write_trace(tmp_path / "trace.h5", Journal(tmp_path), [20, 20, 0], [0, 0, 1])
    tasks = read_trace(tmp_path / "trace.h5")
    assert [task.start for task in tasks] == sorted(task.start for task in tasks)
    assert {(task.name, task.rank, task.size) for task in tasks if task.stage == "outer"} == {
        (f"é{n}", n % 2, n) for n in range(20)
    }
    assert [task.tool_memory for task in tasks] == [2] * 40
    with pytest.raises(LostWorkError, match="tasks of rank 2"):
        write_trace(tmp_path / "trace.h5", Journal(tmp_path), [20, 20, 1], [0, 0, 1])
