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
    """It keeps the bucket in step with the working folder. For the first rank.

    No staging is needed there, since S3 gives an object its name only when it is whole.
    """

    def __init__(self, local: Path, remote: Path, command: str, custodian: Custodian, job: Job) -> None:
        self._local = local
        self._remote = remote
        self._custodian = custodian
        self._job = job
        self.samples: Collection[str] = ()
        """The samples whose results the working folder has in full, even where that is none."""
        self._manifest = local / ".mpirna" / UPLOADS
        self._remote_manifest = remote / ".mpirna" / UPLOADS
        self._ours = set(read_uploads(self._remote_manifest))
        """The names of the objects that mpirna wrote."""
        self._is_from_earlier_release = not self._ours
        self._earlier_run = upgrade.recorded_run(remote) if self._is_from_earlier_release else {}
        if self._is_from_earlier_release:
            self._ours.update(read_uploads(self._manifest))
            self._ours.update(
                upgrade.results_without_ledger(self._present(), command, self._earlier_run, local / ".mpirna")
            )

    def take_lease(self) -> None:
        """Make sure that no other job writes to this folder of the bucket, and remove the leases of dead ones."""
        # The job that holds the working folder's lease is the only one that could use its name here.
        name_file = self._local / ".mpirna" / LEASE_NAME
        has_valid_name = name_file.exists() and re.fullmatch(rb"[0-9a-f]{32}", name_file.read_bytes())
        if not has_valid_name:
            with atomic(name_file) as partial:
                partial.write_text(uuid.uuid4().hex)
        leases = self._remote / ".mpirna" / "leases"
        lease = Lease(leases / name_file.read_text(), lambda: leases.glob("*"), self._remote, self._job)
        for path in lease.dead:
            path.unlink(missing_ok=True)

    def strangers(self, names: Iterable[str]) -> set[str]:
        """Return those of the names under which the bucket has an object that mpirna did not write."""
        return self._present().intersection(names) - self._ours

    def update(self) -> None:
        """Upload the results that the bucket lacks. Until run.json is written, only the samples' results go."""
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
        old = (old | new) & present
        old = old.difference(current, self._custodian.inputs)
        self._clear(sorted(old), uploaded)

        self._ours = (self._ours - old) | new
        self._remote_manifest.write_text(uploads_text({name: stamps.get(name, []) for name in sorted(self._ours)}))
        # Files in folders go first, then the merged outputs, and run.json last.
        for name in sorted(new, key=lambda name: (name == "run.json", "/" not in name, name)):
            upload(self._local / name, self._remote / name)
        with atomic(self._manifest) as partial:
            partial.write_text(uploads_text({name: stamps[name] for name in current | new}))

    def _clear(self, old: Iterable[str], uploaded: dict[str, list[int]]) -> None:
        """Remove the old objects that have a successor, and move the others to `previous`."""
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
        """Tell whether the object is as it was uploaded, and its file on disk has given way to a successor."""
        if name not in uploaded:
            return False
        uploaded_size = uploaded[name][0]
        if (self._remote / name).stat().st_size != uploaded_size:
            return False
        if name == OWN_LOG:
            return True
        removed = self._custodian.succeeded.get(name)
        return bool(removed and [removed.size, removed.modified] == uploaded[name])

    def _remove_secrets(self, name: str) -> None:
        """Replace an object of an earlier release with a copy that has no secrets."""
        copy = self._job.rank_scratch / Path(name).name
        copy.write_bytes((self._remote / name).read_bytes())
        upgrade.remove_secrets_from(copy, self._earlier_run)
        upload(copy, self._remote / name)
        copy.unlink()

    @cached_property
    def _previous(self) -> Path:
        return unused_folder_in(self._remote / PREVIOUS)

    def _present(self) -> set[str]:
        """Return the names of all objects in the remote folder."""
        return {str(path.relative_to(self._remote)) for path in self._remote.glob("**/*")}


def _sample_of(name: str) -> str:
    """Return the sample to which a result belongs, or "" for a file of the whole run."""
    return name.split("/")[1] if name.startswith("samples/") else ""


def _stamp(path: Path) -> list[int]:
    """Return the file's size and time, by which a change since its upload is seen."""
    return [path.stat().st_size, path.stat().st_mtime_ns]
