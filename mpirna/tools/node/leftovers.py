"""The record of what a rank has made on its node, by which that is removed however the rank ends.

A launcher keeps its record locked, so one that can be locked is of a job that was killed outright. Where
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


def _namespaces() -> list[str]:
    """Process and segment numbers mean something else in another container, or after a reboot."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return [boot, *(os.readlink(f"/proc/self/ns/{kind}") for kind in ("ipc", "pid"))]


@dataclass
class Record:
    namespaces: list[str] = field(default_factory=_namespaces)
    children: dict[str, str] = field(default_factory=dict)
    """The time at which each started, by its process number. Each leads a process group."""
    segments: dict[str, int | None] = field(default_factory=dict)
    """Each key's id, once that is known. Another program could get the same key later."""
    folders: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, text: str | bytes) -> Self:
        """Raises ValueError for one that a full disk cut short, or that a later mpirna wrote."""
        fields = json.loads(text) if text else {"format_version": FORMAT_VERSION}
        if fields.pop("format_version") > FORMAT_VERSION:
            raise ValueError(text)
        return cls(**fields)

    def remove_all(self) -> Iterator[str]:
        """Says what it has removed."""
        if self.namespaces == _namespaces():
            for pid, started in self.children.items():
                if start_time_of(int(pid)) == started:
                    with suppress(ProcessLookupError):
                        os.killpg(int(pid), signal.SIGKILL)
                        yield f"process {pid}"
        if self.namespaces[:2] == _namespaces()[:2]:
            for key, known_id in self.segments.items():
                for segment in shared_memory.remove([int(key)], known_id):
                    yield f"shared memory segment {segment.id} ({segment.size / 2**30:.1f} GiB)"
        for folder in filter(os.path.exists, self.folders):
            shutil.rmtree(folder, ignore_errors=True)
            yield folder


class RecordFile:
    def __init__(self) -> None:
        draft = records_folder() / f"{uuid.uuid4().hex}.new"
        self._file = draft.open("w")
        # A folder that the user has chosen is one that lasts.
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
            os.pwrite(self._file.fileno(), text.ljust(os.fstat(self._file.fileno()).st_size), 0)

    def remove(self) -> None:
        if self._note:
            self._note.remove()
        self._path.unlink(missing_ok=True)


def _lock(file: IO[str]) -> bool:
    """False if there are no locks. Raises BlockingIOError if another has this one."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        if error.errno in NO_LOCKS:
            return False
        raise
    return True


def records_folder() -> Path:
    """Not under $TMPDIR or the home folder: the next job on the node must find it, and other nodes must not."""
    folder = Path(os.environ.get("MPIRNA_RECORDS") or f"/tmp/mpirna-records-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError(1, "others can write there. Name a private folder in MPIRNA_RECORDS", str(folder))
    return folder


def clean_up_after_killed_jobs() -> Iterator[str]:
    """Says what it has removed."""
    for path in records_folder().glob("*.json"):
        # A record that cannot be read must not stop every later job.
        with suppress(BlockingIOError, FileNotFoundError, ValueError), path.open() as file:
            if record := _if_abandoned(path, file):
                yield from record.remove_all()
                path.unlink()
    for text in take_abandoned_notes():
        with suppress(ValueError):
            yield from Record.parse(text).remove_all()


def _if_abandoned(path: Path, file: IO[str]) -> Record | None:
    here = _namespaces()
    if path.name.startswith(_UNLOCKED):
        _, pid, started, _ = path.name.split("-")
        record = Record.parse(file.read())
        return record if record.namespaces == here and start_time_of(int(pid)) != started else None
    if not _lock(file):
        return None
    record = Record.parse(file.read())
    return record if record.namespaces[0] != here[0] or record.namespaces == here else None


def start_time_of(pid: int) -> str:
    """Empty if there is no such process."""
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[19].decode()
    return ""
