"""Reads on their way to an aligner: scattered, checked, and pre-processed by the user's script."""

import operator
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.fastq import Chunk, Reads
from mpirna.formats.mates import rewritten_reads
from mpirna.parallel.scatter import Scatter
from mpirna.workflows.job import Job


@dataclass
class Intake:
    job: Job
    script: Path | None
    keep_going: bool = False
    """Whether the other chunks are still wanted after a bad one."""
    faults: list[tuple[int, str]] = field(default_factory=list)
    """Each bad chunk's first template and message, in order, on every rank."""

    @contextmanager
    def scattered(self, source: Iterator[Chunk], readers: int = 1) -> Iterator[Iterator[tuple[Chunk, Reads]]]:
        """This rank's share of the chunks that the first `readers` ranks read."""
        faults: list[tuple[int, str]] = []
        account = np.zeros(2, np.int64)

        def counted_chunks() -> Iterator[Chunk]:
            for chunk in source:
                account[0] += chunk.count
                yield chunk

        def good_chunks() -> Iterator[tuple[Chunk, Reads]]:
            for chunk in scatter:
                try:
                    reads = self._preprocessed(chunk, self.script) if self.script else chunk.checked()
                except MpirnaError as error:
                    faults.append((chunk.first_template, str(error)))
                    if not self.keep_going:
                        scatter.stop()
                else:
                    account[1] += reads.count + reads.dropped
                    yield chunk, reads

        with Scatter(self.job.world, counted_chunks(), readers, self.job.roles.aligns) as scatter:
            yield good_chunks()
        # After one bad record every later chunk may look bad too, so the ranks agree on the first fault.
        if faults := self.job.world.combine(faults, operator.add):
            self.faults += sorted(faults)
        else:
            read, received = self.job.world.combine(account, np.add).tolist()
            check_balance("scatter", {"reads were read": read, "received or dropped": received})

    def _preprocessed(self, chunk: Chunk, script: Path) -> Reads:
        given, job = chunk.checked(stamped=False), self.job
        if not given.count:
            return given
        with job.trace.task("preprocess") as task, tempfile.TemporaryDirectory(dir=job.rank_scratch) as folder:
            task.size = given.count
            files = [Path(folder, f"reads_{mate + 1}.fastq") for mate in range(len(given.mates))]
            for file, data in zip(files, given.mates, strict=True):
                file.write_bytes(data)
            try:
                command = [str(script.absolute()), *(file.name for file in files)]
                job.launcher.run("it", command, job.log_of("preprocess"), cwd=Path(folder))
                if not all(map(Path.is_file, files)):
                    raise MpirnaError("it removed a file. It must rewrite its files in place.")
                return rewritten_reads(chunk, given, [file.read_bytes() for file in files])
            except MpirnaError as error:
                raise MpirnaError(f"--preprocess {script}, from {chunk.place_of(0)}: {error}") from error
