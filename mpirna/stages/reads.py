"""Scatter: readers send chunks of FASTQ to ranks as they ask, and the receivers check and prepare them."""

import operator
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.fastq import Chunk, Reads
from mpirna.formats.fastq._umis import take_umis
from mpirna.formats.fastq.mates import rewritten_reads
from mpirna.options.common import ReadOptions
from mpirna.parallel.ranks import do_nothing
from mpirna.parallel.scatter import Scatter
from mpirna.runtime.job import Job

Arriving = Iterator[tuple[Chunk, Reads]]


class ReadStep(Protocol):
    """What happens to a chunk before alignment. It treats each read alone, and may change and drop reads."""

    label: str
    """What a message calls it."""

    def rewrite(self, mates: list[bytes]) -> list[bytes]:
        """From the FASTQ text of each mate to the new one."""


def read_steps(options: ReadOptions, job: Job) -> list[ReadStep]:
    steps: list[ReadStep] = [TakeUmis(options.umi_patterns)] if options.takes_umis else []
    return [*steps, UserScript(options.preprocess, job)] if options.preprocess else steps


class TakeUmis:
    label = "--umi-pattern"

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = [pattern.encode() for pattern in patterns]

    def rewrite(self, mates: list[bytes]) -> list[bytes]:
        return take_umis(mates, self._patterns)


class UserScript:
    def __init__(self, script: Path, job: Job) -> None:
        self.label, self._script, self._job = f"--preprocess {script}", script.absolute(), job

    def rewrite(self, mates: list[bytes]) -> list[bytes]:
        with tempfile.TemporaryDirectory(dir=self._job.rank_scratch) as folder:
            files = [Path(folder, f"reads_{mate + 1}.fastq") for mate in range(len(mates))]
            for file, data in zip(files, mates, strict=True):
                file.write_bytes(data)
            command = [str(self._script), *(file.name for file in files)]
            self._job.launcher.run("it", command, self._job.log_of("preprocess"), cwd=Path(folder))
            if not all(map(Path.is_file, files)):
                raise MpirnaError("it removed a file. It must rewrite its files in place.")
            return [file.read_bytes() for file in files]


class ReadScatter:
    def __init__(self, options: ReadOptions, goes_past_faults: bool, job: Job) -> None:
        self.steps, self._goes_past_faults, self._job = read_steps(options, job), goes_past_faults, job
        self.faults: list[tuple[int, str]] = []
        """The last scatter's bad chunks, each by its first template and its message, in order, on every rank."""

    @contextmanager
    def scatter(
        self,
        task: str,
        source: Iterator[Chunk],
        readers: int,
        name: Callable[[Chunk], str],
        between_chunks: Callable[[], None] = do_nothing,
    ) -> Iterator[Arriving]:
        """This rank's share of the chunks that the first `readers` ranks read, each as a task. Collective."""
        job, faults, account = self._job, list[tuple[int, str]](), np.zeros(2, np.int64)

        def counted() -> Iterator[Chunk]:
            for chunk in source:
                account[0] += chunk.count
                yield chunk

        def arriving() -> Arriving:
            for chunk in scatter:
                try:
                    reads = self._prepared(chunk)
                except MpirnaError as error:
                    faults.append((chunk.first_template, str(error)))
                    if not self._goes_past_faults:
                        scatter.stop()
                    continue
                account[1] += reads.count + reads.dropped
                job.progress.update(task, chunk.progress)
                with job.trace.task(task, name(chunk)) as traced:
                    traced.size = reads.count
                    yield chunk, reads
                between_chunks()

        with Scatter(job.world, counted(), readers, job.roles.aligns) as scatter:
            yield arriving()
        # After one bad record every later chunk may look bad too, so the ranks agree on which is the first.
        self.faults = sorted(job.world.combine(faults, operator.add))
        if not self.faults:
            read, received = job.world.combine(account, np.add).tolist()
            check_balance(f"the scatter for {task}", {"reads were read": read, "received or dropped": received})

    def _prepared(self, chunk: Chunk) -> Reads:
        given = chunk.checked(stamped=not self.steps)
        if not (self.steps and given.count):
            return given
        with self._job.trace.task("preprocess") as task:
            task.size, mates = given.count, given.mates
            try:
                for step in self.steps:
                    mates = step.rewrite(mates)
                return rewritten_reads(chunk, given, mates)
            except MpirnaError as error:
                raise MpirnaError(f"{step.label}, from {chunk.place_of(0)}: {error}") from error
