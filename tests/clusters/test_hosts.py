"""Ranks on two hosts that talk TCP, and hosts with little to offer."""

import mmap
import re
import subprocess
from pathlib import Path

import pytest

from mpirna.report.trace import read_trace
from tests.clusters.hosts import NAMES
from tests.clusters.results import SMALL_STEPS, results_in
from tests.pipelines import ROOT, eventually, script, thorough


def finish(hosts, sizes, *arguments, log, watch=lambda: None, **variables):
    job = hosts.start(sizes, *arguments, limits=SMALL_STEPS, log=log, **variables)
    assert eventually(lambda: watch() or job.poll() is not None, seconds=300)
    assert job.returncode == 0, log.read_text()
    return log.read_text()


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        ("call", (2, 2)),
        pytest.param("count", (1, 3), marks=pytest.mark.thorough),
        pytest.param("call", (1, 3), marks=pytest.mark.thorough),
        pytest.param("count", (2, 2), marks=pytest.mark.thorough),
    ],
)
def test_records_are_those_of_one_rank_with_one_index_per_host(jobs, hosts, command, sizes, tmp_path):
    seen = set()

    def watch():
        for name in NAMES:
            # A fourth digit marks a segment that has been removed, and is still attached.
            # STAR's counter and the segment with which Open MPI tries shared memory are no larger than a page.
            modes = [mode for size, mode in hosts.segments(name) if size > mmap.PAGESIZE and len(mode) == 3]
            seen.add((name, *sorted(modes)))

    finish(hosts, sizes, *jobs.arguments(command), "--out", tmp_path / "out", log=tmp_path / "log", watch=watch)
    assert results_in(tmp_path / "out") == jobs.expected(command)
    assert seen == {(name, *modes) for name in NAMES for modes in ([], ["600"])}
    assert {task.rank for task in read_trace(tmp_path / "out/trace.h5")} == set(range(4))
    assert eventually(lambda: not hosts.leftovers())


def test_doctor_checks_each_host_and_measures_the_network(hosts, tmp_path):
    report = finish(hosts, (1, 2), "doctor", log=tmp_path / "log")
    assert all(len(re.findall(rf"ok +{name}: STAR: 2\.7", report)) == 1 for name in NAMES)
    assert float(re.search(r"Network from hosta to hostb: (\S+) GB/s", report)[1]) > 0


@pytest.mark.parametrize("command", [thorough("call"), "count"])
def test_no_shared_memory_no_network_and_a_read_only_home(jobs, hosts, command, tmp_path):
    hosts.run(NAMES[0], "sh", "-ec", "echo 4096 > /proc/sys/kernel/shmmax; ip link delete eth0")
    hosts.run(NAMES[0], "mount", "--bind", "-o", "ro", Path.home(), Path.home())
    hosts.run(NAMES[0], "mount", "--bind", "-o", "ro", ROOT, ROOT)
    assert subprocess.run([*hosts.enter(NAMES[0]), "test", "-w", Path.home()]).returncode
    spy = script(tmp_path / "STAR", f'echo "$*" >> {tmp_path}/calls\nexec STAR "$@"')
    arguments = [*jobs.arguments(command), "--star", spy, "--out", tmp_path / "out"]
    assert "each node runs one STAR" in finish(hosts, (2, 0), *arguments, log=tmp_path / "log")
    assert results_in(tmp_path / "out") == jobs.expected(command)
    threads = re.findall(r"--genomeLoad (\w+) .*--runThreadN (\d+)", (tmp_path / "calls").read_text())
    assert {(load, int(count) > 1) for load, count in threads} == {("NoSharedMemory", True)}
    assert {t.rank for t in read_trace(tmp_path / "out/trace.h5") if t.stage.startswith(("pass", "align"))} == {0}
