"""The files that describe a run: the tools' logs, trace.h5, params.toml, report.html and run.json."""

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
from mpirna.options.params import params_text
from mpirna.parallel.world import library_version
from mpirna.report.page import write_report
from mpirna.report.trace import StoredTasks, write_trace
from mpirna.results.names import OWN_LOG, PARAMS, tool_log_name
from mpirna.results.output_folder import OutputFolder
from mpirna.runtime.job import Job


def write_run_files(
    samples: Mapping[str, Mapping[str, object]], methods: str, setup: RunSetup[Any], out: OutputFolder
) -> None:
    """Write the files that describe the run, and publish run.json last. Collective.

    Only the first rank's `samples` and `methods` count.
    """
    options = setup.options
    job = setup.job
    world = job.world
    # All ranks ask the setup for these, since a property of it may be collective.
    versions = setup.versions
    index_folder = setup.index_folder
    parts, task_counts = _collect_logs_and_tasks(out.staging, job)
    cpu = sum(world.gather(job.cpu_seconds()))
    wall = job.trace.now()
    warnings = [{"message": str(notice), **notice._asdict()} for notice in job.gather_warnings()]

    def write() -> None:
        logs = join_logs(parts, out.staged(OWN_LOG).parent, world.size)
        out.publish_logs(map(tool_log_name, logs))

        node_of = {rank: number for number, ranks in enumerate(world.nodes) for rank in ranks}
        write_trace(out.local / "trace.h5", Journal(parts), task_counts, [node_of[rank] for rank in range(world.size)])
        shutil.move(out.local / "trace.h5", out.staging)

        run: dict[str, object] = {
            "format_version": FORMAT_VERSION,
            "command": out.command,
            "mpirna": __version__,
            "mpi": library_version(),
            "ranks": world.size,
            "nodes": len(world.nodes),
            "tools": versions,
            "index": index_folder,
            "samples": samples,
            "methods": methods,
            "warnings": warnings,
            "options": options.recorded(),
            "inputs": _described_inputs(options, setup.study),
            "limits": vars(job.limits),
            "tables": out.tables(),
            "wall_seconds": round(wall, 1),
            "cpu_seconds": round(cpu, 1),
        }
        text = json.dumps(values_without_secrets(run), indent=2, default=str)
        (out.staging / "run.json").write_text(f"{text}\n")

        tasks = StoredTasks(out.staging / "trace.h5")
        write_report(json.loads(text), out.path / "qc.csv", tasks, out.staging / "report.html")
        # A path need not be UTF-8.
        (out.staging / PARAMS).write_text(params_text(options, out.command), encoding="utf-8", errors="replace")
        out.publish(PARAMS)
        out.publish("trace.h5", "report.html", "run.json")
        out.move_to_previous()

    world.once(write)
    out.upload()
    memory = world.combine(job.trace.peak_memory, max)
    job.progress.say(
        f"Done in {wall:.0f} s on {world.size} rank{'s' if world.size > 1 else ''}: {cpu:.0f} CPU seconds, and up to "
        f"{memory / 2**30:.1f} GiB for a rank with its tools, beside the shared index. "
        f"See {options.out / 'report.html'}"
    )


def _collect_logs_and_tasks(staging: Path, job: Job) -> tuple[Path, list[int]]:
    """Copy all ranks' logs and tasks into one folder. Return it, and each rank's number of tasks. Collective."""
    folder = staging / "ranks"
    rank = job.world.rank
    job.world.once(folder.mkdir)
    job.trace.store()
    for file in (*job.rank_scratch.glob("*.log"), *job.trace.folder.glob("*")):
        if file.stat().st_size:
            shutil.copyfile(file, refreshed(folder / f"{rank}.{file.name}"))
    return folder, job.world.gather(job.trace.stored)


def join_logs(parts: Path, folder: Path, ranks: int) -> set[str]:
    """Join the ranks' logs in `parts` into one log for each tool in `folder`, and return the tools.

    Secrets are taken out, since a tool may repeat those of an address.
    """
    present = {path.name for path in refreshed(parts / "log").parent.glob("*.log")}
    # A rank's log is named RANK.TOOL.log.
    tools = {name.partition(".")[2].removesuffix(".log") for name in present}
    for tool in tools:
        with (folder / f"{tool}.log").open("wb") as out:
            for rank in range(ranks):
                out.write(b"== rank %d ==\n" % rank)
                if f"{rank}.{tool}.log" in present:
                    with (parts / f"{rank}.{tool}.log").open("rb") as log:
                        # Each block is read on to the end of its line, so that no secret is cut in two.
                        while lines := log.read(BLOCK_BYTES) + log.readline(BLOCK_BYTES):
                            out.write(lines_without_secrets(lines))
    return tools


def _described_inputs(options: ReadOptions, study: Study) -> list[dict[str, object]]:
    """Return run.json's entry for each input file."""
    copies = {file: copy for entry in study.entries for file, copy in entry.copies.items()}
    archived = {file: seen for entry in study.entries for file, seen in entry.archived.items()}

    def described(file: Path) -> dict[str, object]:
        if file in archived:
            return archived[file] | {"modified": int(archived[file]["modified"])}
        if file in copies:
            return {"path": copies[file].pipe, **copies[file].identity()}
        return {"path": file.absolute(), "bytes": file.stat().st_size, "modified": int(file.stat().st_mtime)}

    files = list(input_files(options, study.entries))
    if options.samples:
        files.append(options.samples)
    return [described(file) for file in files]
