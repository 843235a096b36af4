"""The samples and files that a command line names. None of this needs MPI."""

import os
from collections.abc import Iterable
from pathlib import Path

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.files import unreadable
from mpirna.formats.locations import is_remote
from mpirna.formats.sample_sheet import LaneEntry, SampleEntry, read_sample_sheet
from mpirna.workflows.options import ReadOptions


def read_entries(options: ReadOptions, problems: Problems) -> list[SampleEntry]:
    """It also checks that all input files are there."""
    lane = LaneEntry((options.bam,), is_aligned=True) if options.bam else LaneEntry(tuple(options.reads))
    entries = [SampleEntry(options.sample, [lane])] * bool(lane.files)
    if options.samples:
        with problems.noting():
            entries = read_sample_sheet(options.samples, problems)
    check_inputs(input_files(options, entries), options.preprocess, problems)
    return entries


def input_files(options: ReadOptions, entries: list[SampleEntry]) -> list[Path]:
    return [*options.reference_files(), *(file for entry in entries for file in entry.files), *options.other_files()]


def check_inputs(files: Iterable[Path], script: Path | None, problems: Problems) -> None:
    """That the files are there to be read. What they hold is checked later."""
    for path in files:
        with problems.noting():
            try:
                if is_remote(path):
                    path.open("rb").close()
                else:
                    os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
            except OSError as error:
                raise unreadable(path, error) from error
    check_script("--preprocess", script, problems)


def check_script(flag: str, script: Path | None, problems: Problems) -> None:
    if script and not (script.is_file() and os.access(script, os.X_OK)):
        problems.append(MpirnaError(f"{flag} {script}: not an executable file. Check the path, or chmod +x it."))
