"""Running GATK's and Picard's tools on this rank: in one JVM that stays alive, or through a wrapper."""

import json
import os
import sys
from pathlib import Path

from mpirna.tools.gatk_program import GatkProgram, Java
from mpirna.tools.launcher import Child, Launcher, is_readable


class Jvm:
    def __init__(self, program: GatkProgram, launcher: Launcher, scratch: Path, log: Path, threads: int) -> None:
        self.stays_alive = program.java is not None
        self._program, self._launcher, self._scratch, self._log = program, launcher, scratch, log
        # Left alone, each JVM would size its heap and its threads for the whole node.
        self._options = [
            "-Xmx2g",
            "-XX:+UseSerialGC",
            f"-XX:ActiveProcessorCount={threads}",
            "-XX:-UsePerfData",
        ]
        self._options += ["-Dsamjdk.use_async_io_write_samtools=false", "-Dsamjdk.compression_level=1"]
        # GATK makes this path absolute and then a URI, which breaks if it holds a space.
        self._options += ["-Djava.io.tmpdir=/proc/self/cwd", "-XX:+UseTransparentHugePages"]
        self._options += os.environ.get("MPIRNA_JAVA_OPTIONS", "").split()
        self._child: Child | None = None
        self._busy = False

    def run(self, tool: str, *arguments: str | Path) -> str:
        """Run a tool, and return what it printed."""
        self._launcher.wait(self.is_idle)
        child = self.submit(tool, *arguments)
        self._launcher.wait(self.is_idle)
        return child.output()

    def submit(self, tool: str, *arguments: str | Path) -> Child:
        """Start a tool on the idle JVM. It runs in the rank's scratch folder, where it also spills."""
        command = [tool, *(_relative(word, self._scratch) for word in arguments)]
        if java := self._program.java:
            self._child = self._child or self._start(java)
            self._child.begin_task(f"GATK {tool}")
            os.write(self._requests, json.dumps(command).encode() + b"\n")
        else:
            wrapper = [str(self._program.path), "--java-options", " ".join(self._options), *command]
            self._child = self._launcher.start(f"GATK {tool}", wrapper, self._log, cwd=self._scratch)
        self._busy = True
        return self._child

    def is_idle(self) -> bool:
        """Raises if the last tool failed."""
        if self._child and self._busy:
            if not self.stays_alive:
                self._busy = not self._child.has_finished()
            elif is_readable(self._answers) and (answer := os.read(self._answers, 2)):
                self._busy = False
                if answer != b"1\n":
                    raise self._child.failure(f"{self._child.name} failed")
            elif self._child.has_finished():
                raise self._child.failure(f"{self._child.name} ended its JVM")
        return not self._busy

    def _start(self, java: Java) -> Child:
        # This end of the requests stays open too, so that writing to a dead JVM is no error of its own.
        requests, self._requests = os.pipe()
        self._answers, answers = os.pipe()
        command = [sys.executable, "-P", "-m", "mpirna.tools.jvm_process", str(java.library)]
        command += [os.pathsep.join(map(str, self._program.class_path)), *self._options]
        return self._launcher.start(
            "GATK", command, self._log, cwd=self._scratch, stdin=os.dup(requests), stdout=answers
        )


def _relative(word: str | Path, folder: Path) -> str:
    """GATK reads paths as URIs. Ours are all on scratch, and relative ones hold none of the user's text."""
    return os.path.relpath(word, folder) if isinstance(word, Path) else word
