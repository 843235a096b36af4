"""A shared file system that remembers failed look-ups and has no locks."""

import errno
import fcntl
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mpirna.formats.locks import try_lock
from tests.clusters.results import SMALL_STEPS, results_in
from tests.pipelines import mpirna, script
from tests.studies import rows_of, write_sheet

TWO_NODES = SMALL_STEPS | {"ranks_per_node": 1}


@pytest.fixture
def nfs(tmp_path):
    (tmp_path / "mount").mkdir()
    return {"PYTHONPATH": str(Path(__file__).with_name("nfs")), "MOCK_NFS": str(tmp_path)}


def without_index(jobs, *arguments):
    return [word for word in jobs.arguments(*arguments) if word not in ("--index", jobs.toy.index)]


def test_a_new_name_is_seen_only_once_it_is_refreshed(nfs, tmp_path):
    program = f"""
import os, pathlib
from mpirna.formats.files import refreshed
path = pathlib.Path("{tmp_path}/mount/a/b")
print(path.exists(), os.system(f"mkdir -p {{path}}"), path.exists(), refreshed(path).exists())"""
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | nfs) == b"False 0 False True\n"


def test_two_nodes_with_a_new_output_folder_and_index_cache(jobs, nfs, tmp_path):
    out, cache = tmp_path / "mount/new/out", tmp_path / "mount/cache"
    mpirna(2, *without_index(jobs, "call"), "--joint", "--out", out, "--index-cache", cache, limits=TWO_NODES, **nfs)
    assert results_in(out) == jobs.expected("call", "--joint")


@pytest.mark.thorough
def test_teams_pool_the_junctions_that_each_has_found(jobs, nfs, tmp_path):
    options, out = ["--junctions", "pooled", "--stop-after", "align"], tmp_path / "mount/out"
    mpirna(2, *jobs.arguments("call"), *options, "--team-nodes", 1, "--out", out, limits=TWO_NODES, **nfs)
    assert results_in(out) == jobs.expected("call", *options)


@pytest.mark.thorough
def test_two_nodes_count_reads_from_a_pipe(jobs, nfs, tmp_path):
    rows = [(name, [jobs.folder / f for f in files if f]) for name, *files in rows_of(jobs.folder / "count.csv")[1:]]
    os.mkfifo(pipe := tmp_path / "pipe")
    reads, rows[-1][1][0] = rows[-1][1][0], pipe
    write_sheet(tmp_path / "sheet", rows)
    out = tmp_path / "mount/out"
    with subprocess.Popen(["timeout", "120", "cp", reads, pipe]):
        mpirna(2, *jobs.arguments("count", tmp_path / "sheet"), "--out", out, limits=TWO_NODES, **nfs)
    assert results_in(out)["counts.csv"] == jobs.expected("count")["counts.csv"]


@pytest.mark.thorough
def test_two_jobs_build_one_index_at_once(jobs, nfs, tmp_path):
    meet = f'touch {tmp_path}/builder$$; until [ "$(ls {tmp_path}/builder* | wc -l)" = 2 ]; do sleep 0.1; done'
    star = script(tmp_path / "STAR", f'case "$*" in *genomeGenerate*) {meet};; esac\nexec STAR "$@"')
    arguments = [*without_index(jobs, "count"), "--star", star, "--index-cache", tmp_path / "mount/cache"]

    def run(name):
        mpirna(0, *arguments, "--out", tmp_path / "mount" / name, limits=SMALL_STEPS, MOCK_NFS_NODE=name, **nfs)
        return results_in(tmp_path / "mount" / name)

    assert list(ThreadPoolExecutor(2).map(run, "ab")) == [jobs.expected("count")] * 2
    folders = [path.name for path in (tmp_path / "mount/cache").iterdir() if path.is_dir()]
    assert sorted(name.partition("-")[0] for name in folders) == ["prepared", "star"]


@pytest.mark.parametrize(("code", "goes_on"), [(errno.ENOSYS, True), (errno.ENOLCK, True), (errno.EAGAIN, False)])
def test_only_a_lock_that_another_holds_is_waited_for(code, goes_on, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "lockf", refuse)
    assert try_lock(0) == goes_on
