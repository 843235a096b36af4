"""The record of what a rank has made on its node, by which that is removed however the rank ends.

A launcher keeps its record locked, so a record that can be locked was left by a job that was killed outright. Where
there are no locks, the record's name says which process to look for. A copy in shared memory outlasts a private /tmp.
"""

import fcntl
import json
import os
import shutil
import signal
import stat
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Self

from mpirna.formats.locks import NO_LOCKS
from mpirna.tools.node import shared_memory
from mpirna.tools.node.ipc_notes import Note, take_abandoned_notes

FORMAT_VERSION = 1
_UNLOCKED = "unlocked"
_START_TIME_FIELD = 19
"""The index of a process's start time among the fields of /proc/PID/stat that follow its name."""


def _namespaces() -> list[str]:
    """Return the ids of this boot, of the IPC namespace and of the PID namespace, in that order.

    Process and segment numbers mean something else in another container, or after a reboot.
    """
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return [boot, *(os.readlink(f"/proc/self/ns/{kind}") for kind in ("ipc", "pid"))]


@dataclass
class Record:
    """The processes, shared memory segments and folders that must be removed when a rank ends."""

    namespaces: list[str] = field(default_factory=_namespaces)
    children: dict[str, str] = field(default_factory=dict)
    """The time at which each child started, by its process number. Each leads a process group."""
    segments: dict[str, int | None] = field(default_factory=dict)
    """Each segment's id by its key, or None until the id is known. Another program could get the same key later."""
    folders: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Read a record from JSON. Raise ValueError if a full disk cut it short, or if a later mpirna wrote it."""
        fields = json.loads(text) if text else {"format_version": FORMAT_VERSION}
        if fields.pop("format_version") > FORMAT_VERSION:
            raise ValueError(text)
        return cls(**fields)

    def remove_all(self) -> Iterator[str]:
        """Remove all that the record names, and yield a description of each thing that was removed."""
        if self.namespaces == _namespaces():
            for pid, started in self.children.items():
                if start_time_of(int(pid)) == started:
                    with suppress(ProcessLookupError):
                        os.killpg(int(pid), signal.SIGKILL)
                        yield f"process {pid}"
        # For segments, only the boot and the IPC namespace have to match.
        if self.namespaces[:2] == _namespaces()[:2]:
            for key, known_id in self.segments.items():
                for segment in shared_memory.remove([int(key)], known_id):
                    yield f"shared memory segment {segment.id} ({segment.size / 2**30:.1f} GiB)"
        for folder in filter(os.path.exists, self.folders):
            shutil.rmtree(folder, ignore_errors=True)
            yield folder


class RecordFile:
    """The saved copies of a launcher's record: a locked file, and a note in shared memory."""

    def __init__(self) -> None:
        draft = records_folder() / f"{uuid.uuid4().hex}.new"
        self._file = draft.open("w")
        # A folder that the user has chosen is one that lasts, so it needs no note.
        self._note = None if os.environ.get("MPIRNA_RECORDS") else Note()
        owner = "" if _lock(self._file) else f"{_UNLOCKED}-{os.getpid()}-{start_time_of(os.getpid())}-"
        self.write(Record())
        self._path = draft.rename(draft.with_name(f"{owner}{draft.stem}.json"))

    def write(self, record: Record) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **asdict(record)}).encode()
        if self._note:
            self._note.write(text)
        # A full disk must not stop the launcher, which has its own copy.
        with suppress(OSError):
            fd = self._file.fileno()
            # The padding overwrites the end of an earlier, longer record.
            padded = text.ljust(os.fstat(fd).st_size)
            os.pwrite(fd, padded, 0)

    def remove(self) -> None:
        if self._note:
            self._note.remove()
        self._path.unlink(missing_ok=True)


def _lock(file: IO[str]) -> bool:
    """Lock the file, and return False if its file system has no locks. Raise BlockingIOError if it is locked."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in NO_LOCKS:
            return False
        raise
    return True


def records_folder() -> Path:
    """Return the private folder for this user's records, making it if need be.

    It is not under $TMPDIR or the home folder: the next job on the node must find it, and other nodes must not.
    """
    folder = Path(os.environ.get("MPIRNA_RECORDS") or f"/tmp/mpirna-records-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(1, "others can write there. Name a private folder in MPIRNA_RECORDS", str(folder))
    return folder


def clean_up_after_killed_jobs() -> Iterator[str]:
    """Remove what this user's killed jobs left on the node, and yield a description of each thing that was removed."""
    for path in records_folder().glob("*.json"):
        # A record that cannot be read must not stop every later job.
        with suppress(BlockingIOError, FileNotFoundError, ValueError), path.open() as file:
            record = _read_if_abandoned(path, file)
            if record:
                yield from record.remove_all()
                path.unlink()
    for text in take_abandoned_notes():
        with suppress(ValueError):
            yield from Record.parse(text).remove_all()


def _read_if_abandoned(path: Path, file: IO[str]) -> Record | None:
    """Return the record in this file if its launcher has died and this process can clean up after it."""
    here = _namespaces()
    if path.name.startswith(_UNLOCKED):
        _, pid, started, _ = path.name.split("-")
        record = Record.parse(file.read())
        has_died = record.namespaces == here and start_time_of(int(pid)) != started
        return record if has_died else None
    if not _lock(file):
        return None
    record = Record.parse(file.read())
    is_from_another_boot = record.namespaces[0] != here[0]
    return record if is_from_another_boot or record.namespaces == here else None


def start_time_of(pid: int) -> str:
    """Return the time at which a process started, or an empty string if there is no such process."""
    with suppress(FileNotFoundError, ProcessLookupError):
        # The process's name is in brackets, and may itself hold spaces and brackets.
        after_name = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2]
        return after_name.split()[_START_TIME_FIELD].decode()
    return ""
