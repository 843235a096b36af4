"""Running GATK's and Picard's tools on this rank: in one JVM that stays alive, or through a wrapper."""

import json
import os
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from mpirna.tools.gatk_program import GatkProgram, Java
from mpirna.tools.launcher import Child, Launcher, is_readable

HEAP_GIB = 2


@dataclass
class JvmTask:
    jvm: "Jvm"
    command: list[str]
    output: str | None = None
    """What it printed, once it is done."""

    def is_done(self) -> bool:
        """Raises if it failed, or a task before it."""
        self.jvm.is_idle()
        return self.output is not None

    def wait(self) -> str:
        self.jvm.launcher.wait(self.is_done)
        return self.output or ""


class Jvm:
    def __init__(self, program: GatkProgram, launcher: Launcher, scratch: Path, log: Path, threads: int) -> None:
        self.stays_alive, self.launcher = program.java is not None, launcher
        self._program, self._scratch, self._log = program, scratch, log
        # Left alone, each JVM would size its heap and its threads for the whole node.
        self._options = [f"-Xmx{HEAP_GIB}g", "-XX:+UseSerialGC", f"-XX:ActiveProcessorCount={threads}"]
        self._options += ["-Dsamjdk.use_async_io_write_samtools=false", "-Dsamjdk.compression_level=1"]
        # GATK makes this path absolute and then a URI, which breaks if it holds a space.
        self._options += ["-Djava.io.tmpdir=/proc/self/cwd", "-XX:+UseTransparentHugePages", "-XX:-UsePerfData"]
        self._options += os.environ.get("MPIRNA_JAVA_OPTIONS", "").split()
        self._child: Child | None = None
        self._queue: deque[JvmTask] = deque()

    @property
    def has_started(self) -> bool:
        return self._child is not None

    def run(self, tool: str, *arguments: str | Path) -> str:
        """Run a tool, and return what it printed."""
        return self.submit(tool, *arguments).wait()

    def submit(self, tool: str, *arguments: str | Path) -> JvmTask:
        """Queue a tool. It runs in the rank's scratch folder, where it also spills."""
        task = JvmTask(self, [tool, *map(self.relative, arguments)])
        self._queue.append(task)
        if len(self._queue) == 1:
            self._begin(task)
        return task

    def relative(self, word: str | Path) -> str:
        """GATK reads paths as URIs. Ours are all on scratch, and relative ones hold none of the user's text."""
        return os.path.relpath(word, self._scratch) if isinstance(word, Path) else word

    def is_idle(self) -> bool:
        """Moves the queue on. Raises if a tool failed."""
        if self._child and self._queue and self._has_ended_task(self._child):
            self._queue.popleft().output = self._child.output()
            if self._queue:
                self._begin(self._queue[0])
        return not self._queue

    def _begin(self, task: JvmTask) -> None:
        name = f"GATK {task.command[0]}"
        if java := self._program.java:
            self._child = self._child or self._start(java)
            self._child.begin_task(name)
            with os.fdopen(self._requests, "w", closefd=False) as requests:
                print(json.dumps(task.command), file=requests)
        else:
            wrapper = [str(self._program.path), "--java-options", " ".join(self._options), *task.command]
            self._child = self.launcher.start(name, wrapper, self._log, cwd=self._scratch)

    def _has_ended_task(self, child: Child) -> bool:
        if not self.stays_alive:
            return child.has_finished()
        if is_readable(self._answers) and (answer := os.read(self._answers, 2)):
            if answer != b"1\n":
                raise child.failure(f"{child.name} failed")
            return True
        if child.has_finished():
            raise child.failure(f"{child.name} ended its JVM")
        return False

    def _start(self, java: Java) -> Child:
        # This end of the requests stays open too, so that writing to a dead JVM is no error of its own.
        requests, self._requests = os.pipe()
        self._answers, answers = os.pipe()
        command = [sys.executable, "-P", "-m", "mpirna.tools.jvm_process", str(java.library)]
        command += [os.pathsep.join(map(str, self._program.class_path)), *self._options]
        return self.launcher.start(
            "GATK", command, self._log, cwd=self._scratch, stdin=os.dup(requests), stdout=answers
        )
