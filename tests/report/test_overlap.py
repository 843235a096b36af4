from pytest import approx

from benchmarks.overlap import without_overlap
from mpirna.report.timeline import stage_seconds
from mpirna.report.trace import Task


def test_tasks_share_only_the_time_in_which_they_overlap_on_one_rank():
    tasks = [
        Task("join BAM", "", 0, 0, 6, cpu=6),
        Task("call", "other rank", 1, 1, 9, cpu=4),
        Task("call", "beside the join", 0, 2, 8, cpu=3),
        Task("send index", "takes no time", 0, 3, 3),
        Task("filter", "after a gap", 0, 10, 11, cpu=1),
    ]
    own = without_overlap(tasks)
    assert [task.end - task.start for task in own] == approx([4, 8, 4, 0, 1])
    assert [task.cpu for task in own] == approx([4, 4, 2, 0, 1])


def test_the_reports_totals_count_no_moment_twice():
    tasks = [Task("align", "", 0, 0, 10), Task("align", "", 1, 0, 3), Task("count", "within", 0, 2, 6)]
    assert stage_seconds(tasks) == [("align", 2, 11, 8), ("count", 1, 2, 2)]
