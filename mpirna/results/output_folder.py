"""The output folder: who may write it, which names a run may take there, and where results wait."""

import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mpirna.errors import MpirnaError, Problems
from mpirna.formats.files import atomic, refreshed
from mpirna.formats.remote.locations import check_is_folder_address
from mpirna.formats.state.journal import Journal
from mpirna.formats.state.ledger import FileRecord, Ledger
from mpirna.formats.state.marker_stores import MarkerFiles, MarkerStore
from mpirna.inputs.sample import Sample
from mpirna.inputs.setup import RunSetup
from mpirna.options.common import ReadOptions
from mpirna.report.progress import some_names
from mpirna.results import known_inputs, upgrade
from mpirna.results.checkpoints import Destination
from mpirna.results.custodian import LEDGER, SET_ASIDE, Custodian
from mpirna.results.known_inputs import KnownInputs
from mpirna.results.lease import Lease
from mpirna.results.mirror import LEASE_NAME, UPLOADS, Mirror
from mpirna.results.names import ALWAYS_WRITTEN, PARAMS, PREVIOUS, STAR_LOGS, result_name, tool_log_name
from mpirna.runtime.job import Job

_KEPT_BY_FORCE = (LEDGER, SET_ASIDE, known_inputs.RECORD, UPLOADS, LEASE_NAME, "command")


class OutputFolder:
    """The folder of `--out`, which making this object opens for writing. A dry run only checks that it could."""

    def __init__(
        self, options: ReadOptions, command: str, suffixes: Collection[str], merged_outputs: Collection[str], job: Job
    ) -> None:
        """Check the folder, take its lease, and clear what dead jobs left. Collective.

        `suffixes` are those of all results that a sample can get, and `merged_outputs` all that a run can.
        """
        check_is_folder_address("--out", options.out)
        self.path = options.local_out.resolve()
        self.command = command
        self.suffixes = suffixes
        self.merged_outputs = merged_outputs
        self.state = self.path / ".mpirna"
        self.local = job.rank_scratch
        """A folder on this node for writing HDF5, which needs file locks that shared file systems may lack."""
        self.staging = job.rank_scratch
        """Results wait here until they are whole. It goes when the job ends."""
        self.custodian = Custodian(self.path, options.dry_run)
        self.inputs = KnownInputs()
        self.stale: list[str] = []
        """The merged outputs that are set aside before the first new result comes. The first rank settles them."""
        self.ignores_checkpoints = options.dry_run and options.force
        self._options = options
        self._given = options.out
        self._job = job
        self._ranks = job.world.size
        self._sources: Collection[str] = ()
        self._mirror: Mirror | None = None

        job.world.once(self._check)
        if options.dry_run:
            job.world.once(self._look)
            return
        self.staging = job.world.once(self._open)
        job.launcher.remove_at_exit(self.staging)
        job.writes_in(self.state, "--out")
        if not refreshed(self.staging).exists():
            flag = "--work-dir" if options.remote_out else "--out"
            raise MpirnaError(f"{self.path}: not every node can see this folder. Put {flag} on a shared file system.")
        job.progress.log_to(self.path / "logs" / "mpirna.log")

    def learn_inputs(self, setup: RunSetup[Any]) -> None:
        """Find the inputs that lie in the folder, and those that were replaced since the last run. Collective."""
        self.inputs = KnownInputs.find(setup, self.state / known_inputs.RECORD)
        self.custodian.inputs = self.inputs.names_in_out
        params = self._options.params
        if params and params.resolve() == self.path / PARAMS:
            # The same command must still find it after an interruption, so it stays until the new one replaces it.
            self.custodian.inputs |= {PARAMS}

    def claim(self, names: Iterable[str]) -> None:
        """Refuse the run if an output would land on an input, or on a file that mpirna did not write. Collective.

        `names` are those that the run gives beside the files of every run.
        """

        def check() -> None:
            logs = map(tool_log_name, self._options.tools_with_logs())
            claimed = list(dict.fromkeys([*ALWAYS_WRITTEN, *logs, *names]))
            Problems(map(MpirnaError, self._conflicts(claimed))).raise_any()

        self._job.world.once(check)

    def destination_of(self, sample: Sample, markers: MarkerStore | None = None) -> Destination:
        state = self.state / "samples" / sample.key
        results = self.path / "samples" / sample.name / sample.name
        return self._destination(sample.name, markers, state, results, self.staging / str(sample.number))

    def destination_of_cohort(self) -> Destination:
        return self._destination("the cohort", None, self.state, self.path / "cohort", self.staging / "cohort")

    def clear_stale(self) -> None:
        """Set the stale merged outputs aside."""
        self.custodian.set_aside(self.stale)
        self.stale = []

    def begin_tables(
        self, of_samples: Mapping[str, Collection[str]], merged: Collection[str], sources: set[str]
    ) -> None:
        """Set aside every result but these samples' files with these suffixes, and these `merged` outputs.

        Samples that are not listed keep all. The merged outputs that follow are made from the `sources`.
        """
        self._sources = sources
        if self._mirror:
            self._mirror.samples = list(of_samples)
        star_logs = (name for name in self.custodian.ledger.names() if name.startswith(f"{STAR_LOGS}/"))
        self.custodian.set_aside(name for name in (*self.merged_outputs, *star_logs) if name not in merged)
        for sample, kept in of_samples.items():
            self.custodian.set_aside(result_name(sample, suffix) for suffix in self.suffixes if suffix not in kept)

    def staged(self, name: str) -> Path:
        """Return where a merged output waits until it is published."""
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def publish(self, *names: str) -> None:
        """Give these merged outputs their names. Any that the staging folder lacks is skipped."""
        staged = {name: self.staging / name for name in names if (self.staging / name).exists()}
        self.custodian.publish(staged, self._sources)

    def publish_logs(self, names: Iterable[str]) -> None:
        """Publish these logs. A log is made from no input, so it always gives way to the next."""
        for name in names:
            self.custodian.publish({name: self.staging / name}, ())

    def tables(self) -> list[str]:
        """Return the merged outputs that are there, for run.json."""
        return [name for name in self.merged_outputs if self.custodian.is_ours(name)]

    def move_to_previous(self) -> None:
        """Move what was set aside and has no successor, and say so. For the first rank."""
        moved = self.custodian.move_to_previous()
        if moved:
            folder, names = moved
            self._job.progress.say(f"Moved {len(names):,} earlier file(s) to {folder}: {some_names(names)}")

    def upload(self) -> None:
        """With --out s3://, upload what has been finished since the last time. Collective.

        It does nothing while the ranks are split into teams, since the others are writing then.
        """

        def update_mirror() -> None:
            if self._mirror:
                self._mirror.update()

        if self._options.remote_out and self._job.world.size == self._ranks:
            self._job.world.once(self._job.traced("upload", update_mirror))

    def _conflicts(self, claimed: list[str]) -> Iterable[str]:
        """Yield a message for each file that is in the way of the claimed names or of their folders."""
        fix = "Move it, or choose another --out."
        remote_strangers = self._mirror.strangers(claimed) if self._mirror else []
        for name in claimed:
            is_strange = os.path.lexists(self.path / name) and not self.custodian.is_ours(name)
            if name in self.inputs.names_in_out and (self._given / name).exists():
                yield f"{self._given / name}: this run reads it, and would write a result by the same name. {fix}"
            elif is_strange or name in remote_strangers:
                file = self._options.local_out / name if is_strange else self._given / name
                yield f"{file}: mpirna did not write it, and a result would take its name. {fix}"
        folders = {parent for name in claimed for parent in Path(name).parents}
        folders.add(Path(PREVIOUS))
        for folder in sorted(folders):
            if os.path.lexists(self.path / folder) and not (self.path / folder).is_dir():
                yield f"{self._options.local_out / folder}: not a folder, and mpirna needs one by this name. {fix}"

    def _destination(
        self, name: str, markers: MarkerStore | None, state: Path, results: Path, staging: Path
    ) -> Destination:
        markers = markers or (MarkerStore() if self.ignores_checkpoints else MarkerFiles(state))
        on_first_rank = self._job.world.once
        return Destination(
            name, self.path, markers, state, results, staging, on_first_rank, self.clear_stale, self.custodian
        )

    def _check(self) -> None:
        """Refuse a folder that belongs to another command or program, or that cannot be written."""
        stored_command = _text_if_present(refreshed(self.state / "command"))
        record = _text_if_present(self._given / "run.json")
        # One of the two may be damaged. A run.json that names no command may also be another program's.
        commands = {stored_command, *re.findall(r'"command": "(\w+)"', record)} & {"call", "count"}
        if commands != {self.command} and (commands or record):
            raise MpirnaError(f"{self._given}: it is not from 'mpirna {self.command}'. Choose another --out.")
        nearest = next(path for path in (self.path, *self.path.parents) if os.path.exists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise MpirnaError(f"{nearest}: not a folder that you can write. Choose another --out.")

    def _look(self) -> None:
        """Learn what a real run would, and change nothing."""
        if not self.custodian.ledger.is_whole:
            self._adopt(self._results_without_ledger(), self.custodian.ledger)
        self._open_mirror()

    def _open(self) -> Path:
        """Take the lease, clear what earlier jobs left, and return this job's staging folder. For the first rank."""
        job = self._job
        lease = job.temporary_folder(self.state, "lease-", "--out")
        dead = Lease(lease / "beat", self._beats, self._given, job).dead
        self._open_ledger()
        self.move_to_previous()
        job.at_exit.callback(self._move_to_previous_if_possible)

        for path in self.state.iterdir():
            is_left_over = path / "beat" in dead or path.name.startswith("staging-")
            survives_force = path.name.startswith("lease-") or path.name in _KEPT_BY_FORCE
            if is_left_over or (self._options.force and not survives_force):
                _remove(path)
        with atomic(self.state / "command") as partial:
            partial.write_text(self.command)
        (self.path / "logs").mkdir(exist_ok=True)
        self._open_mirror()
        return job.temporary_folder(self.state, "staging-", "--out")

    def _open_ledger(self) -> None:
        """Compact the ledger. If it is missing or damaged, first fill it from the results that are there."""
        folder = self.state / LEDGER
        ledger = Ledger(folder)
        if not ledger.is_whole:
            results = self._results_without_ledger()
            upgrade.remove_secrets(self.path, results)
            Journal(folder).compact()
            self._adopt(results, Ledger(folder))
        folder.mkdir(exist_ok=True)
        Journal(folder).compact()

    def _results_without_ledger(self) -> list[str]:
        return upgrade.results_on_disk(self.path, self.command)

    def _adopt(self, results: Iterable[str], ledger: Ledger) -> None:
        """Enter in the ledger those of the results that it lacks."""
        ledger.add({name: FileRecord.of(self.path / name) for name in results if not ledger.get(name)})

    def _open_mirror(self) -> None:
        if not self._options.remote_out:
            return
        try:
            self._mirror = Mirror(self.path, self._given, self.command, self.custodian, self._job)
            if not self._options.dry_run:
                self._mirror.take_lease()
        except OSError as error:
            raise MpirnaError(
                f"{self._given}: cannot write there ({error}). Check the bucket and the credentials."
            ) from error

    def _move_to_previous_if_possible(self) -> None:
        """Move what was set aside, and ignore a failure such as a full disk. The next run then does it."""
        with suppress(OSError):
            self.move_to_previous()

    def _beats(self) -> list[Path]:
        """Return the heartbeat files of all jobs' leases."""
        return [lease / "beat" for lease in self.state.glob("lease-*") if refreshed(lease / "beat").exists()]


def _text_if_present(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
