"""Running GATK's and Picard's tools on this rank: in one JVM that stays alive, or through a wrapper.

The protocol between the rank and a JVM that stays alive is written out in `jvm_process`.
"""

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
_BYTES_PER_HEAP_UNIT = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
_SUCCESS = b"1\n"
"""The JVM's answer for a tool that has succeeded."""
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
    """One run of a tool, which is queued, running or done."""

    jvm: "Jvm"
    command: list[str]
    output: str | None = None
    """What the tool printed, once it is done."""
    has_crashed: bool = False

    def is_done(self) -> bool:
        """Move the queue on, and tell whether this task is done. Raise an error if it or a task before it failed."""
        self.jvm.is_idle()
        return self.output is not None

    def wait(self) -> str:
        """Wait until the task is done, and return what it printed."""
        self.jvm.launcher.wait(self.is_done)
        return self.output or ""


class Jvm:
    """A queue of GATK's and Picard's tools, which run one after another. A tool that crashes is tried once more."""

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
        self._program = program
        self._scratch = scratch
        self._log = log
        # Left alone, each JVM would size its heap and its threads for the whole node.
        self._options = [f"-Xmx{HEAP_GIB}g", "-XX:+UseSerialGC", f"-XX:ActiveProcessorCount={threads}"]
        self._options += ["-Dsamjdk.use_async_io_write_samtools=false", "-Dsamjdk.compression_level=1"]
        # GATK makes this path absolute and then a URI, which breaks if it holds a space.
        self._options.append("-Djava.io.tmpdir=/proc/self/cwd")
        self._options += ["-XX:+UseTransparentHugePages", "-XX:-UsePerfData"]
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
        """Start a tiny task that runs as all others will, and return a function that tells whether it has passed yet.

        That function raises MpirnaError if the task has failed.
        """
        vcf = self._scratch / "trial.vcf"
        vcf.write_text(_TRIAL_VCF)
        task = self.submit("IndexFeatureFile", "-I", vcf)
        if self.stays_alive:
            advice = "Check the installation, --java and MPIRNA_JAVA_OPTIONS."
        else:
            advice = (
                "A wrapper must take --java-options as GATK's launcher does, and run in the current folder on "
                "--scratch. Mend it, or name GATK's jar with --gatk."
            )
        problem = f"{self._program.path} fails on a trial task. {advice}"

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
        """Return a path relative to scratch, or any other word as it is.

        GATK reads paths as URIs. Ours are all on scratch, and relative ones hold none of the user's text.
        """
        return os.path.relpath(word, self._scratch) if isinstance(word, Path) else word

    def is_idle(self) -> bool:
        """Move the queue on, and tell whether it is empty. Raise ToolError if a tool failed, or crashed twice."""
        if self._child and self._queue and self._has_ended_task(self._child):
            output = self._child.output()
            finished = self._queue.popleft()
            finished.output = output
            if self._queue:
                self._begin(self._queue[0])
        return not self._queue

    def stop(self) -> None:
        """Finish the queue, and end the JVM to free its memory. The next task starts it again."""
        self.launcher.wait(self.is_idle)
        child = self._child
        if self.stays_alive and child:
            self._disconnect()
            with suppress(ToolError):
                self.launcher.wait(child.has_finished)

    def _begin(self, task: JvmTask) -> None:
        """Send the task to the JVM, which is started if need be, or start the wrapper for it."""
        name = f"GATK {task.command[0]}"
        java = self._program.java
        if java:
            self._child = self._child or self._start(java)
            self._child.begin_task(name)
            with os.fdopen(self._requests, "w", closefd=False) as requests:
                print(json.dumps(task.command), file=requests)
        else:
            wrapper = [str(self._program.path), "--java-options", " ".join(self._options), *task.command]
            self._child = self.launcher.start(name, wrapper, self._log, cwd=self._scratch)

    def _has_ended_task(self, child: Child) -> bool:
        """Tell whether the running task has succeeded. If it has crashed for the first time, start it again."""
        if self.stays_alive and is_readable(self._answers):
            # There is no answer if the JVM has died.
            answer = os.read(self._answers, len(_SUCCESS))
            if answer:
                self.launcher.check_room()
                if answer != _SUCCESS:
                    raise child.failure(f"{child.name} failed")
                return True
        try:
            has_finished = child.has_finished()
            if has_finished and self.stays_alive:
                raise child.failure(f"{child.name} ended its JVM")
            return has_finished
        except ToolError as error:
            self._retry(self._queue[0], error, "OutOfMemoryError" in child.output())
            return False

    def _retry(self, task: JvmTask, error: ToolError, ran_out_of_heap: bool) -> None:
        """Start a task again after its first crash. After its second, raise the error."""
        if task.has_crashed:
            raise error
        task.has_crashed = True
        if ran_out_of_heap:
            self._double_heap()
            self.launcher.warn_of_retry(f"GATK {task.command[0]} ran out of heap, and gets more")
        else:
            self.launcher.warn_of_retry(error)
        if self.stays_alive:
            self._disconnect()
        self._begin(task)

    def _double_heap(self) -> None:
        """Give later JVMs twice the current heap, and at least twice the default one."""
        # Java goes by the last -Xmx, which may be the user's.
        number, unit = re.findall(r"-Xmx(\d+)(\w?)", " ".join(self._options))[-1]
        current_bytes = int(number) * _BYTES_PER_HEAP_UNIT[unit.lower()]
        heap_bytes = 2 * max(HEAP_GIB << 30, current_bytes)
        self._options.append(f"-Xmx{heap_bytes >> 20}m")

    def _disconnect(self) -> None:
        """Close the pipes to the JVM. One that is still alive ends when its requests do."""
        for fd in (self._requests, self._requests_reader, self._answers):
            os.close(fd)
        self._child = None

    def _start(self, java: Java) -> Child:
        """Start the JVM that stays alive, with a pipe for requests and one for answers."""
        # The reading end stays open here too, so that writing to a dead JVM does not raise a second error.
        self._requests_reader, self._requests = os.pipe()
        self._answers, answers_writer = os.pipe()
        class_path = os.pathsep.join(map(str, self._program.class_path))
        command = [sys.executable, "-P", "-m", "mpirna.tools.gatk.jvm_process", str(java.library), class_path]
        command += self._options
        return self.launcher.start(
            "GATK", command, self._log, cwd=self._scratch, stdin=os.dup(self._requests_reader), stdout=answers_writer
        )
