"""The output folder, and the files in it that describe the run."""

import json
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from mpirna import __version__
from mpirna.errors import MpirnaError
from mpirna.formats.files import atomic
from mpirna.formats.locations import is_remote
from mpirna.parallel.world import library_version
from mpirna.report.trace import write_trace
from mpirna.workflows.entries import input_files
from mpirna.workflows.job import Job
from mpirna.workflows.lease import Lease
from mpirna.workflows.mirror import Mirror
from mpirna.workflows.options import ReadOptions
from mpirna.workflows.study import Study

RUN_FORMAT_VERSION = 1


class OutputFolder:
    def __init__(self, options: ReadOptions, command: str, job: Job) -> None:
        self.path, self._given, self._command, self._job = options.local_out.resolve(), options.out, command, job
        self.state, self.local = self.path / ".mpirna", job.rank_scratch
        """For checkpoints; and for HDF5, which needs file locks that shared file systems may lack."""
        self._mirror: Mirror | None = None
        self.staging = job.world.once(lambda: self._open(options.force))
        """Results wait here until they are whole. It goes when the job ends."""
        job.launcher.remove_at_exit(self.staging)
        if not self.staging.exists():
            flag = "--work-dir" if is_remote(options.out) else "--out"
            raise MpirnaError(f"{self.path}: not every node can see this folder. Put {flag} on a shared file system.")

    def plan(self, stage_shares: Mapping[str, float], sample_sizes: Mapping[str, int] | None = None) -> None:
        """The stages' expected shares of the run, in order. From here on messages also go to the log."""
        self._job.progress.plan(stage_shares, self.path / "logs" / "mpirna.log", sample_sizes)

    def publish(self, *names: str) -> None:
        """Give these files of the staging folder their names, in place of all of an earlier run's."""
        for name in reversed(names):
            (self.path / name).unlink(missing_ok=True)
        for name in names:
            (self.staging / name).replace(self.path / name)

    def upload(self) -> None:
        """With --out s3://, what has been finished since the last time."""
        if is_remote(self._given):
            self._job.world.once(self._job.traced("upload", lambda: self._mirror.update() if self._mirror else None))

    def _open(self, afresh: bool) -> Path:
        job, owner = self._job, self.state / "command"
        for earlier, sign in ((self._given / "run.json", f'"command": "{self._command}"'), (owner, self._command)):
            if earlier.is_file() and sign not in earlier.read_text(errors="replace"):
                raise MpirnaError(f"{self._given}: it is not from 'mpirna {self._command}'. Choose another --out.")
        lease = job.temporary_folder(self.state, "lease-", "--out")
        dead = Lease(lease / "beat", lambda: self.state.glob("lease-*/beat"), self._given, job).dead
        for folder in filter(Path.is_dir, self.state.iterdir()):
            is_lease = folder.name.startswith("lease-")
            if folder / "beat" in dead or folder.name.startswith("staging-") or (afresh and not is_lease):
                shutil.rmtree(folder, ignore_errors=True)
        if afresh:
            (self.state / "cohort.json").unlink(missing_ok=True)
        with atomic(owner) as partial:
            partial.write_text(self._command)
        (self.path / "logs").mkdir(exist_ok=True)
        if is_remote(self._given):
            try:
                self._mirror = Mirror(self.path, self._given, job)
            except OSError as error:
                raise MpirnaError(
                    f"{self._given}: cannot write there ({error}). Check the bucket and the credentials."
                ) from error
        return job.temporary_folder(self.state, "staging-", "--out")

    def write_run_files(self, description: Mapping[str, object]) -> None:
        """The tools' logs, trace.h5 and run.json. `description` is the command's part of run.json."""
        job, world = self._job, self._job.world
        names = world.combine({log.name for log in job.rank_scratch.glob("*.log")}, lambda ours, theirs: ours | theirs)
        for name in sorted(names):
            log = job.rank_scratch / name
            texts = world.gather(log.read_bytes() if log.exists() else b"")
            if any(texts):
                with atomic(self.path / "logs" / name) as partial:
                    partial.write_bytes(b"".join(b"== rank %d ==\n%b" % pair for pair in enumerate(texts)))
        tasks = [task for part in world.gather(job.trace.tasks) for task in part]
        cpu = sum(world.gather(job.meter.read(time.monotonic()).cpu))
        if not world.is_first:
            return
        node_of = {rank: number for number, ranks in enumerate(world.nodes) for rank in ranks}
        write_trace(job.rank_scratch / "trace.h5", tasks, [node_of[rank] for rank in range(world.size)])
        with atomic(self.path / "trace.h5") as partial:
            shutil.copyfile(job.rank_scratch / "trace.h5", partial)
        wall, memory = job.trace.now(), max(task.rank_memory + task.tool_memory for task in tasks)
        run = {"format_version": RUN_FORMAT_VERSION, "command": self._command, "mpirna": __version__}
        run |= {"mpi": library_version(), "ranks": world.size, "nodes": len(world.nodes), **description}
        run |= {"limits": vars(job.limits), "wall_seconds": round(wall, 1), "cpu_seconds": round(cpu, 1)}
        with atomic(self.path / "run.json") as partial:
            partial.write_text(json.dumps(run, indent=2, default=str) + "\n")
        if self._mirror:
            self._mirror.update()
        job.progress.say(
            f"Done in {wall:.0f} s on {world.size} rank{'s' * (world.size > 1)}: {cpu:.0f} CPU seconds, and up to "
            f"{memory / 2**30:.1f} GiB for a rank with its tools, beside the shared index"
        )


def describe_inputs(options: ReadOptions, study: Study, job: Job) -> list[dict[str, object]]:
    """For run.json, and so on the first rank alone."""
    files = [*input_files(options, study.entries), *filter(None, [options.samples])] * job.world.is_first
    return [{"path": f.absolute(), "bytes": f.stat().st_size, "modified": int(f.stat().st_mtime)} for f in files]
