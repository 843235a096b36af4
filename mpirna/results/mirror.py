"""`--out s3://`: the run writes a folder on disk, and finished files are uploaded from there."""

import re
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from mpirna.formats.files import atomic
from mpirna.formats.locations import upload
from mpirna.formats.state.uploads import read_uploads, write_uploads
from mpirna.results.lease import Lease
from mpirna.runtime.job import Job

UPLOADS = "uploaded.json"


class Mirror:
    """For the first rank. S3 gives an object its name only when it is whole."""

    def __init__(self, local: Path, remote: Path, merged: Collection[str], suffixes: Collection[str], job: Job) -> None:
        """Of the files that are there already, it removes only `merged` outputs and samples' with these `suffixes`."""
        self._merged, self._suffixes = merged, suffixes
        self._local, self._remote, self._job = local, remote, job
        self._manifest, leases = local / ".mpirna" / UPLOADS, remote / ".mpirna" / "leases"
        # The job that holds the working folder's lease is the only one that could use its name here.
        name = local / ".mpirna" / "lease-name"
        if not (name.exists() and re.fullmatch(rb"[0-9a-f]{32}", name.read_bytes())):
            with atomic(name) as partial:
                partial.write_text(uuid.uuid4().hex)
        for path in Lease(leases / name.read_text(), lambda: leases.glob("*"), remote, job).dead:
            path.unlink(missing_ok=True)

    def update(self) -> None:
        self._job.world.wait_for(self._update)

    def _update(self) -> None:
        uploaded = read_uploads(self._manifest)
        files = {str(path.relative_to(self._local)): _stamp(path) for path in self._results()}
        present = {str(path.relative_to(self._remote)) for path in self._remote.glob("**/*")}
        current = {name for name, stamp in files.items() if uploaded.get(name) == stamp and name in present}
        # Old results go first, so that none lies beside a new one.
        samples = {Path(*Path(name).parts[:2]) for name in files.keys() - current if name.startswith("samples/")}
        own = (f"{at}/{end if '/' in end else f'{at.name}.{end}'}" for at in samples for end in self._suffixes)
        ours = [*self._merged, *own]
        for name in (present & {*ours, *uploaded}) - current if files.keys() != current else ():
            (self._remote / name).unlink(missing_ok=True)
        for name in sorted(files.keys() - current, key=lambda name: (name == "run.json", "/" not in name, name)):
            upload(self._local / name, self._remote / name)
        write_uploads(self._manifest, files)

    def _results(self) -> Iterator[Path]:
        is_finished = (self._local / "run.json").exists()
        merged = ["[!.]*", "logs/[!.]*", "logs/star/*", "cellsnp/*", "multiqc/*"] if is_finished else []
        patterns = ["samples/*/*", "samples/*/*/*", *merged]
        return (path for pattern in patterns for path in self._local.glob(pattern) if path.is_file())


def _stamp(path: Path) -> list[int]:
    return [path.stat().st_size, path.stat().st_mtime_ns]
