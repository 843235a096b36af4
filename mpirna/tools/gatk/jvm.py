"""Running GATK's and Picard's tools on this rank: in one JVM that stays alive, or through a wrapper."""

import json
import os
import re
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.tools.gatk import pairhmm
from mpirna.tools.gatk.program import GatkProgram, Java
from mpirna.tools.launcher import Child, Launcher, ToolError, is_readable

HEAP_GIB = 2
# Every rank compiles GATK's code anew. These make that cheaper, and the compiled code is as fast as without them.
_COMPILER_OPTIONS = (
    # Most of the compiler's time would go into deep inlining.
    "-XX:MaxInlineLevel=6",
    "-XX:FreqInlineSize=100",
    "-XX:InlineSmallCode=1000",
    # Only code that is ten times as hot as usual gets the slow compiler.
    "-XX:Tier4InvocationThreshold=50000",
    "-XX:Tier4MinInvocationThreshold=6000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=400000",
    # GATK's loops follow pointers, and gain nothing from being reshaped.
    "-XX:LoopOptsCount=5",
    "-XX:LoopUnrollLimit=0",
    "-XX:-LoopUnswitching",
    "-XX:-PartialPeelLoop",
    "-XX:-UseLoopPredicate",
    "-XX:-UseSuperWord",
)
_TRIAL_VCF = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n1\t1\t.\tA\tC\t.\t.\t.\n"


@dataclass
class JvmTask:
    jvm: "Jvm"
    command: list[str]
    output: str | None = None
    """What it printed, once it is done."""
    has_crashed: bool = False

    def is_done(self) -> bool:
        """Raises if it failed, or a task before it."""
        self.jvm.is_idle()
        return self.output is not None

    def wait(self) -> str:
        self.jvm.launcher.wait(self.is_done)
        return self.output or ""


class Jvm:
    def __init__(
        self,
        program: GatkProgram,
        launcher: Launcher,
        scratch: Path,
        log: Path,
        threads: int,
        has_our_pairhmm: bool = False,
    ) -> None:
        self.stays_alive = program.java is not None
        self.has_our_pairhmm = has_our_pairhmm
        self.launcher = launcher
        self._program, self._scratch, self._log = program, scratch, log
        # Left alone, each JVM would size its heap and its threads for the whole node.
        self._options = [f"-Xmx{HEAP_GIB}g", "-XX:+UseSerialGC", f"-XX:ActiveProcessorCount={threads}"]
        self._options += ["-Dsamjdk.use_async_io_write_samtools=false", "-Dsamjdk.compression_level=1"]
        # GATK makes this path absolute and then a URI, which breaks if it holds a space.
        self._options += ["-Djava.io.tmpdir=/proc/self/cwd", "-XX:+UseTransparentHugePages", "-XX:-UsePerfData"]
        self._options += ["-XX:+ExitOnOutOfMemoryError", "-XX:-CreateCoredumpOnCrash", "-XX:MinHeapFreeRatio=15"]
        # A deep region's reads and graph then die young, and are never copied.
        self._options.append("-XX:NewSize=320m")
        self._options += _COMPILER_OPTIONS
        if threads == 1:
            # On one core, running slow code while its successor is being compiled only wastes time.
            self._options.append("-Xbatch")
        if has_our_pairhmm:
            self._options.append(pairhmm.offer_to_jvm(scratch))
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

    def start_trial(self) -> Callable[[], bool]:
        """A tiny task, run as all others will be. Returns whether it has passed yet, which raises if it failed."""
        vcf = self._scratch / "trial.vcf"
        vcf.write_text(_TRIAL_VCF)
        task = self.submit("IndexFeatureFile", "-I", vcf)
        problem = f"{self._program.path} fails on a trial task. " + (
            "Check the installation, --java and MPIRNA_JAVA_OPTIONS."
            if self.stays_alive
            else "A wrapper must take --java-options as GATK's launcher does, and run in the current folder on "
            "--scratch. Mend it, or name GATK's jar with --gatk."
        )

        def has_passed() -> bool:
            try:
                is_done = task.is_done()
            except ToolError as error:
                raise MpirnaError(f"{problem} {error}") from error
            if is_done and not Path(f"{vcf}.idx").exists():
                raise MpirnaError(f"{problem} It reported success, but wrote nothing.")
            return is_done

        return has_passed

    def relative(self, word: str | Path) -> str:
        """GATK reads paths as URIs. Ours are all on scratch, and relative ones hold none of the user's text."""
        return os.path.relpath(word, self._scratch) if isinstance(word, Path) else word

    def is_idle(self) -> bool:
        """Moves the queue on. Raises if a tool failed, or crashed for the second time."""
        if self._child and self._queue and self._has_ended_task(self._child):
            self._queue.popleft().output = self._child.output()
            if self._queue:
                self._begin(self._queue[0])
        return not self._queue

    def stop(self) -> None:
        """Free its memory. The next task starts it again."""
        self.launcher.wait(self.is_idle)
        if self.stays_alive and (child := self._child):
            self._forget()
            with suppress(ToolError):
                self.launcher.wait(child.has_finished)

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
        if self.stays_alive and is_readable(self._answers) and (answer := os.read(self._answers, 2)):
            self.launcher.check_room()
            if answer != b"1\n":
                raise child.failure(f"{child.name} failed")
            return True
        try:
            if child.has_finished() and self.stays_alive:
                raise child.failure(f"{child.name} ended its JVM")
            return child.has_finished()
        except ToolError as error:
            self._retry(self._queue[0], error, "OutOfMemoryError" in child.output())
            return False

    def _retry(self, task: JvmTask, error: ToolError, ran_out: bool) -> None:
        if task.has_crashed:
            raise error
        task.has_crashed = True
        if ran_out:
            number, unit = re.findall(r"-Xmx(\d+)(\w?)", " ".join(self._options))[-1]
            heap = max(2 * HEAP_GIB << 30, 2 * int(number) << 10 * " kmgt".index(unit.lower() or " "))
            self._options.append(f"-Xmx{heap >> 20}m")
        self.launcher.warn_of_retry(f"GATK {task.command[0]} ran out of heap, and gets more" if ran_out else error)
        if self.stays_alive:
            self._forget()
        self._begin(task)

    def _forget(self) -> None:
        """A JVM that is still alive ends when its requests do."""
        for fd in (self._requests, self._own_end, self._answers):
            os.close(fd)
        self._child = None

    def _start(self, java: Java) -> Child:
        # This end of the requests stays open too, so that writing to a dead JVM is no error of its own.
        self._own_end, self._requests = os.pipe()
        self._answers, answers = os.pipe()
        command = [sys.executable, "-P", "-m", "mpirna.tools.gatk.jvm_process", str(java.library)]
        command += [os.pathsep.join(map(str, self._program.class_path)), *self._options]
        return self.launcher.start(
            "GATK", command, self._log, cwd=self._scratch, stdin=os.dup(self._own_end), stdout=answers
        )
