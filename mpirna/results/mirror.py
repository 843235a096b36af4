"""`--out s3://`: the run writes a folder on disk, and finished files are uploaded from there.

The bucket has a list of the objects that mpirna wrote. One of those is removed only if the folder on disk has seen its
successor, and otherwise moves to `previous` in the bucket. All other objects are left alone.
"""

import re
import uuid
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from mpirna.formats.files import atomic
from mpirna.formats.remote.locations import move_object, upload
from mpirna.formats.state.uploads import read_uploads, uploads_text
from mpirna.report.progress import some_names
from mpirna.results import upgrade
from mpirna.results.custodian import Custodian, unused_folder_in
from mpirna.results.lease import Lease
from mpirna.results.names import OWN_LOG, PREVIOUS
from mpirna.runtime.job import Job

UPLOADS = "uploaded.json"
LEASE_NAME = "lease-name"


class Mirror:
    """For the first rank. S3 gives an object its name only when it is whole."""

    def __init__(self, local: Path, remote: Path, command: str, custodian: Custodian, job: Job) -> None:
        self._local = local
        self._remote = remote
        self._custodian = custodian
        self._job = job
        self.samples: Collection[str] = ()
        """The samples whose results the working folder has in full, even where that is none."""
        self._manifest = local / ".mpirna" / UPLOADS
        self._remote_manifest = remote / ".mpirna" / UPLOADS
        self._ours = {*read_uploads(self._remote_manifest)}
        self._is_from_earlier_release = not self._ours
        self._earlier_run = upgrade.recorded_run(remote) if self._is_from_earlier_release else {}
        if self._is_from_earlier_release:
            self._ours.update(read_uploads(self._manifest))
            self._ours.update(
                upgrade.results_without_ledger(self._present(), command, self._earlier_run, local / ".mpirna")
            )

    def take_lease(self) -> None:
        # The job that holds the working folder's lease is the only one that could use its name here.
        name = self._local / ".mpirna" / LEASE_NAME
        if not (name.exists() and re.fullmatch(rb"[0-9a-f]{32}", name.read_bytes())):
            with atomic(name) as partial:
                partial.write_text(uuid.uuid4().hex)
        leases = self._remote / ".mpirna" / "leases"
        for path in Lease(leases / name.read_text(), lambda: leases.glob("*"), self._remote, self._job).dead:
            path.unlink(missing_ok=True)

    def strangers(self, names: Iterable[str]) -> set[str]:
        """Return those of the names that an object of someone else's has."""
        return self._present().intersection(names) - self._ours

    def update(self) -> None:
        self._job.world.wait_for(self._update)

    def _update(self) -> None:
        uploaded = read_uploads(self._manifest)
        present = self._present()
        results = [*filter(self._custodian.is_ours, self._custodian.ledger.names()), OWN_LOG]
        stamps = {name: _stamp(self._local / name) for name in results if (self._local / name).exists()}
        current = {name for name, stamp in stamps.items() if uploaded.get(name) == stamp and name in present}
        is_finished = "run.json" in stamps
        new = {name for name in stamps.keys() - current if is_finished or name.startswith("samples/")}
        if not new:
            return

        # Old results go first, so that none lies beside a new one.
        renewed_samples = {*map(_sample_of, new), *self.samples}
        old = {name for name in self._ours if name in uploaded or _sample_of(name) in {"", *renewed_samples}}
        old = (old | new).intersection(present).difference(current, self._custodian.inputs)
        self._clear(sorted(old), uploaded)

        self._ours = (self._ours - old) | new
        self._remote_manifest.write_text(uploads_text({name: stamps.get(name, []) for name in sorted(self._ours)}))
        for name in sorted(new, key=lambda name: (name == "run.json", "/" not in name, name)):
            upload(self._local / name, self._remote / name)
        with atomic(self._manifest) as partial:
            partial.write_text(uploads_text({name: stamps[name] for name in current | new}))

    def _clear(self, old: Iterable[str], uploaded: dict[str, list[int]]) -> None:
        moved = []
        for name in old:
            remote = self._remote / name
            if self._has_successor(name, uploaded):
                remote.unlink(missing_ok=True)
                continue
            if self._is_from_earlier_release and upgrade.may_hold_secrets(name):
                self._remove_secrets(name)
            move_object(remote, self._previous / name)
            moved.append(name)
        if moved:
            self._job.progress.say(f"Moved {len(moved):,} earlier file(s) to {self._previous}: {some_names(moved)}")

    def _has_successor(self, name: str, uploaded: dict[str, list[int]]) -> bool:
        if name not in uploaded or (self._remote / name).stat().st_size != uploaded[name][0]:
            return False
        removed = self._custodian.succeeded.get(name)
        return name == OWN_LOG or bool(removed and [removed.size, removed.modified] == uploaded[name])

    def _remove_secrets(self, name: str) -> None:
        copy = self._job.rank_scratch / Path(name).name
        copy.write_bytes((self._remote / name).read_bytes())
        upgrade.remove_secrets_from(copy, self._earlier_run)
        upload(copy, self._remote / name)
        copy.unlink()

    @cached_property
    def _previous(self) -> Path:
        return unused_folder_in(self._remote / PREVIOUS)

    def _present(self) -> set[str]:
        return {str(path.relative_to(self._remote)) for path in self._remote.glob("**/*")}


def _sample_of(name: str) -> str:
    return name.split("/")[1] if name.startswith("samples/") else ""


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]
