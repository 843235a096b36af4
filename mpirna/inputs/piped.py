"""Samples that come through pipes."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from mpirna.formats.pipes import copy_pipe
from mpirna.formats.samples.sheet import SampleEntry
from mpirna.runtime.job import Job


def with_pipes_copied(entries: list[SampleEntry], staging: Path, job: Job) -> list[SampleEntry]:
    """Copy each pipe to a file in `staging`, and return the entries, changed to name those files.

    Only one rank calls this. It reads all pipes at once, since one program may write several in turn.
    """
    pipes = dict.fromkeys(file for entry in entries for file in entry.files if file.is_fifo())
    file_of_pipe = {pipe: staging / f"pipe{number}.copy" for number, pipe in enumerate(pipes)}
    if not file_of_pipe:
        return entries

    job.progress.say(f"Reading {', '.join(map(str, pipes))} to the end")
    copying = {
        file: job.world.monitor.in_background(partial(copy_pipe, pipe, file, job.limits.silence_seconds))
        for pipe, file in file_of_pipe.items()
    }
    job.world.wait_until(lambda: all(copy.done() for copy in copying.values()))

    for entry in entries:
        entry.lanes = [
            replace(lane, files=tuple(file_of_pipe.get(path, path) for path in lane.files)) for lane in entry.lanes
        ]
        entry.copies = {file: copying[file].result() for file in entry.files if file in copying}
    return entries
