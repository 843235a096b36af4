"""The files that describe a run: the tools' logs, trace.h5, report.html and run.json."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mpirna import __version__
from mpirna.formats.files import BLOCK_BYTES, refreshed
from mpirna.formats.remote.secrets import lines_without_secrets, values_without_secrets
from mpirna.formats.state.journal import Journal
from mpirna.formats.state.run_record import FORMAT_VERSION
from mpirna.inputs.entries import input_files
from mpirna.inputs.setup import RunSetup
from mpirna.inputs.study import Study
from mpirna.options.common import ReadOptions
from mpirna.parallel.world import library_version
from mpirna.report.page import write_report
from mpirna.report.trace import StoredTasks, write_trace
from mpirna.results.names import OWN_LOG, tool_log_name
from mpirna.results.output_folder import OutputFolder
from mpirna.runtime.job import Job


def write_run_files(
    samples: Mapping[str, Mapping[str, object]], methods: str, setup: RunSetup[Any], out: OutputFolder
) -> None:
    """Write them, with run.json last. Only the first rank's `samples` and `methods` count. Collective."""
    options, study, job, world = setup.options, setup.study, setup.job, setup.job.world
    own = {"tools": setup.versions, "index": setup.index_folder, "samples": samples, "methods": methods}
    parts, counts = _handed_in(out.staging, job)
    cpu, wall = sum(world.gather(job.cpu_seconds())), job.trace.now()
    warnings = [{"message": str(notice), **notice._asdict()} for notice in job.gather_warnings()]

    def write() -> None:
        node_of = {rank: number for number, ranks in enumerate(world.nodes) for rank in ranks}
        logs = join_logs(parts, out.staged(OWN_LOG).parent, world.size)
        out.publish_logs(map(tool_log_name, logs))
        write_trace(out.local / "trace.h5", Journal(parts), counts, [node_of[rank] for rank in range(world.size)])
        shutil.move(out.local / "trace.h5", out.staging)
        run: dict[str, object] = {"format_version": FORMAT_VERSION, "command": out.command, "mpirna": __version__}
        run |= {"mpi": library_version(), "ranks": world.size, "nodes": len(world.nodes), **own, "warnings": warnings}
        run |= {"options": options.recorded(), "inputs": _described_inputs(options, study), "limits": vars(job.limits)}
        run["tables"] = out.tables()
        run |= {"wall_seconds": round(wall, 1), "cpu_seconds": round(cpu, 1)}
        text = json.dumps(values_without_secrets(run), indent=2, default=str)
        (out.staging / "run.json").write_text(f"{text}\n")
        write_report(
            json.loads(text), out.path / "qc.csv", StoredTasks(out.staging / "trace.h5"), out.staging / "report.html"
        )
        out.publish("trace.h5", "report.html", "run.json")
        out.move_to_previous()

    world.once(write)
    out.upload()
    memory = world.combine(job.trace.most_memory, max)
    job.progress.say(
        f"Done in {wall:.0f} s on {world.size} rank{'s' if world.size > 1 else ''}: {cpu:.0f} CPU seconds, and up to "
        f"{memory / 2**30:.1f} GiB for a rank with its tools, beside the shared index. "
        f"See {options.out / 'report.html'}"
    )


def _handed_in(staging: Path, job: Job) -> tuple[Path, list[int]]:
    """A folder with copies of all ranks' logs and tasks, and how many tasks each has. Collective."""
    folder, rank = staging / "ranks", job.world.rank
    job.world.once(folder.mkdir)
    job.trace.store()
    for file in (*job.rank_scratch.glob("*.log"), *job.trace.folder.glob("*")):
        if file.stat().st_size:
            shutil.copyfile(file, refreshed(folder / f"{rank}.{file.name}"))
    return folder, job.world.gather(job.trace.stored)


def join_logs(parts: Path, folder: Path, ranks: int) -> set[str]:
    """Write one log for each tool into the folder, and return the tools. A tool may repeat an address's secrets."""
    there = {path.name for path in refreshed(parts / "log").parent.glob("*.log")}
    tools = {name.partition(".")[2].removesuffix(".log") for name in there}
    for tool in tools:
        with (folder / f"{tool}.log").open("wb") as out:
            for rank in range(ranks):
                out.write(b"== rank %d ==\n" % rank)
                if f"{rank}.{tool}.log" in there:
                    with (parts / f"{rank}.{tool}.log").open("rb") as log:
                        while lines := log.read(BLOCK_BYTES) + log.readline(BLOCK_BYTES):
                            out.write(lines_without_secrets(lines))
    return tools


def _described_inputs(options: ReadOptions, study: Study) -> list[dict[str, object]]:
    copies = {file: copy for entry in study.entries for file, copy in entry.copies.items()}
    archived = {file: seen for entry in study.entries for file, seen in entry.archived.items()}
    return [
        archived[file] | {"modified": int(archived[file]["modified"])}
        if file in archived
        else {"path": copies[file].pipe, **copies[file].identity()}
        if file in copies
        else {"path": file.absolute(), "bytes": file.stat().st_size, "modified": int(file.stat().st_mtime)}
        for file in [*input_files(options, study.entries), *filter(None, [options.samples])]
    ]
