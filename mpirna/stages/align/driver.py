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
    """The chunks' alignments, in batches of whole templates. `read_files` then gets the call's folder."""
    with ExitStack() as last_task:

        def fed(first: Reads) -> Iterator[Reads]:
            yield from chain([first], chunks)
            last_task.enter_context(job.trace.task(task, "end"))

        # A rank that gets no chunk starts no aligner.
        if first := next(chunks, None):
            try:
                yield from unstamped(aligner.align(fed(first), call), groups)
            except ValueError as error:
                raise MpirnaError(f"{aligner.path}: its output cannot be used ({error}).") from error
            read_files(call.folder)
    shutil.rmtree(call.folder)


@contextmanager
def crashing_together(chunks: Iterator[object], job: Job) -> Iterator[None]:
    """If the aligner crashes on any rank, the pass ends in order, and all ranks raise MapperError."""
    crashes = []
    try:
        yield
    except MapperError as error:
        crashes.append(str(error))
        deque(chunks, maxlen=0)
    if crashes := job.world.combine(crashes, operator.add):
        raise MapperError(crashes[0])
