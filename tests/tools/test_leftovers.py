"""What a killed launcher's record is still good for."""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from mpirna.tools.node import leftovers, shared_memory
from mpirna.tools.node.leftovers import Record, clean_up_after_killed_jobs

KEY, IPC_CREAT_EXCL = 0x6D700000 + os.getpid(), 0o3000
LAUNCHER = """
import fcntl, pathlib, sys
from mpirna.tools.node import leftovers
def no_locks(*_):
    raise OSError({errno}, "")
if {errno}:
    fcntl.flock = no_locks
leftovers.records_folder = lambda: pathlib.Path("{folder}/records")
file = leftovers.RecordFile()
file.write(leftovers.Record(segments={{"{key}": None}}, folders=["{folder}/scratch"]))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def is_left(tmp_path, monkeypatch):
    """Whether a job's segment and its scratch are still there."""
    for name in ("records", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.setattr(leftovers, "records_folder", lambda: tmp_path / "records")
    monkeypatch.delenv("MPIRNA_RECORDS", raising=False)
    segment = ctypes.CDLL(None).shmget(KEY, 1, IPC_CREAT_EXCL | 0o600)
    yield lambda: (shared_memory.ids_of([KEY]) == [segment], (tmp_path / "scratch").exists())
    shared_memory.remove([KEY], segment)


@contextmanager
def killed_afterwards(folder, errno=0):
    program = LAUNCHER.format(folder=folder, key=KEY, errno=errno)
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        assert launcher.stdout.readline()
        yield
        launcher.kill()


def test_a_record_outlasts_a_private_tmp(is_left, tmp_path):
    others = [segment for segment in shared_memory.segments() if segment.key != KEY]
    with killed_afterwards(tmp_path):
        next((tmp_path / "records").iterdir()).unlink()
        list(clean_up_after_killed_jobs())
        assert is_left() == (True, True)
    list(clean_up_after_killed_jobs())
    assert is_left() == (False, False)
    assert set(shared_memory.segments()) <= set(others)


@pytest.mark.parametrize("errno", [37, 38], ids=["ENOLCK", "ENOSYS"])
def test_without_locks_a_job_is_known_by_its_process(is_left, errno, tmp_path, monkeypatch):
    monkeypatch.setenv("MPIRNA_RECORDS", str(tmp_path / "records"))
    with killed_afterwards(tmp_path, errno):
        list(clean_up_after_killed_jobs())
        assert is_left() == (True, True)
    with monkeypatch.context() as patch:
        patch.setattr(leftovers, "_namespaces", lambda: ["another node", "ipc", "pid"])
        list(clean_up_after_killed_jobs())
        assert is_left() == (True, True)
    list(clean_up_after_killed_jobs())
    assert is_left() == (False, False)
    assert not list((tmp_path / "records").iterdir())


def test_a_record_of_the_first_release_is_found(is_left, tmp_path):
    fields = {"namespaces": Record().namespaces, "children": {}, "segments": {KEY: None}}
    fields |= {"format_version": 1, "folders": [str(tmp_path / "scratch")]}
    (tmp_path / f"records/{'0' * 32}.json").write_text(json.dumps(fields) + "  ")
    list(clean_up_after_killed_jobs())
    assert is_left() == (False, False)
