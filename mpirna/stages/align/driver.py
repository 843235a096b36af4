"""The one way to run an aligner: a call on each rank, fed chunk by chunk."""

import operator
import shutil
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.bam import ReadGroup
from mpirna.formats.fastq import Reads, unstamped
from mpirna.formats.records import Records
from mpirna.runtime.job import Job
from mpirna.tools.aligner import Aligner, AlignerCall
from mpirna.tools.star_mapper import MapperError


def align(
    aligner: Aligner,
    call: AlignerCall,
    chunks: Iterator[Reads],
    groups: Sequence[ReadGroup],
    read_files: Callable[[Path], None],
    task: str,
    job: Job,
) -> Iterator[Records]:
    """Yield the chunks' alignments, in batches of whole templates.

    When the aligner has ended, `read_files` gets the call's folder, which is then removed.
    """
    with ExitStack() as last_task:

        def all_chunks(first: Reads) -> Iterator[Reads]:
            yield from chain([first], chunks)
            # What the aligner does after its last chunk is a task of its own in the trace.
            last_task.enter_context(job.trace.task(task, "end"))

        first = next(chunks, None)
        # A rank that gets no chunk starts no aligner.
        if first:
            try:
                yield from unstamped(aligner.align(all_chunks(first), call), groups)
            except ValueError as error:
                raise MpirnaError(f"{aligner.path}: its output cannot be used ({error}).") from error
            read_files(call.folder)
    shutil.rmtree(call.folder)


@contextmanager
def crashing_together(chunks: Iterator[object], job: Job) -> Iterator[None]:
    """Make all ranks raise MapperError if the aligner crashes on any of them. Collective."""
    crashes = []
    try:
        yield
    except MapperError as error:
        crashes.append(str(error))
        # This rank goes on taking chunks and discards them, so that the pass ends in order.
        deque(chunks, maxlen=0)
    all_crashes = job.world.combine(crashes, operator.add)
    if all_crashes:
        raise MapperError(all_crashes[0])
