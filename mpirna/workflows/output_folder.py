"""The output folder: who may write it, and how results get their names there."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats.files import atomic, refreshed
from mpirna.formats.locations import check_is_folder_address, is_remote
from mpirna.workflows.job import Job
from mpirna.workflows.lease import Lease
from mpirna.workflows.mirror import Mirror
from mpirna.workflows.options import ReadOptions


class OutputFolder:
    """A dry run only checks that it could be written."""

    def __init__(self, options: ReadOptions, command: str, job: Job) -> None:
        check_is_folder_address("--out", options.out)
        self.path, self._given, self.command, self._job = options.local_out.resolve(), options.out, command, job
        self.state, self.local = self.path / ".mpirna", job.rank_scratch
        """For checkpoints; and for HDF5, which needs file locks that shared file systems may lack."""
        self.staging = job.rank_scratch
        """Results wait here until they are whole. It goes when the job ends."""
        self._mirror: Mirror | None = None
        job.world.once(self._check)
        if options.dry_run:
            return
        self.staging = job.world.once(lambda: self._open(options.force))
        job.launcher.remove_at_exit(self.staging)
        if not refreshed(self.staging).exists():
            flag = "--work-dir" if is_remote(options.out) else "--out"
            raise MpirnaError(f"{self.path}: not every node can see this folder. Put {flag} on a shared file system.")

    def plan(self, stage_shares: Mapping[str, float], sample_sizes: Mapping[str, int] | None = None) -> None:
        """The stages' expected shares of the run, in order. From here on messages also go to the log."""
        self._job.progress.plan(stage_shares, self.path / "logs" / "mpirna.log", sample_sizes)

    def publish(self, *names: str) -> None:
        """Give those of these files that the staging folder has their names, in place of all of an earlier run's."""
        for name in ("run.json", "report.html", *reversed(names)):
            (self.path / name).unlink(missing_ok=True)
        for name in (name for name in names if (self.staging / name).exists()):
            (self.staging / name).replace(self.path / name)

    def upload(self) -> None:
        """With --out s3://, what has been finished since the last time."""
        if is_remote(self._given):
            self._job.world.once(self._job.traced("upload", lambda: self._mirror.update() if self._mirror else None))

    def _check(self) -> None:
        signs = {
            self._given / "run.json": f'"command": "{self.command}"',
            refreshed(self.state / "command"): self.command,
        }
        for earlier, sign in signs.items():
            if earlier.is_file() and sign not in earlier.read_text(errors="replace"):
                raise MpirnaError(f"{self._given}: it is not from 'mpirna {self.command}'. Choose another --out.")
        nearest = next(filter(os.path.exists, (self.path, *self.path.parents)))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise MpirnaError(f"{nearest}: not a folder that you can write. Choose another --out.")

    def _beats(self) -> list[Path]:
        return [lease / "beat" for lease in self.state.glob("lease-*") if refreshed(lease / "beat").exists()]

    def _open(self, afresh: bool) -> Path:
        job = self._job
        lease = job.temporary_folder(self.state, "lease-", "--out")
        dead = Lease(lease / "beat", self._beats, self._given, job).dead
        for folder in filter(Path.is_dir, self.state.iterdir()):
            is_lease = folder.name.startswith("lease-")
            if folder / "beat" in dead or folder.name.startswith("staging-") or (afresh and not is_lease):
                shutil.rmtree(folder, ignore_errors=True)
        if afresh:
            (self.state / "cohort.json").unlink(missing_ok=True)
        with atomic(self.state / "command") as partial:
            partial.write_text(self.command)
        (self.path / "logs").mkdir(exist_ok=True)
        if is_remote(self._given):
            try:
                self._mirror = Mirror(self.path, self._given, job)
            except OSError as error:
                raise MpirnaError(
                    f"{self._given}: cannot write there ({error}). Check the bucket and the credentials."
                ) from error
        return job.temporary_folder(self.state, "staging-", "--out")
