"""The output folder: who may write it, and how results get their names there."""

import csv
import json
import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mpirna.errors import MpirnaError
from mpirna.formats import cellsnp
from mpirna.formats.files import atomic, refreshed
from mpirna.formats.locations import check_is_folder_address, is_remote
from mpirna.formats.state.marker_stores import MarkerFiles, MarkerStore
from mpirna.formats.state.markers import Marker
from mpirna.formats.tables import read_qc_csv
from mpirna.inputs.sample import Sample
from mpirna.options.common import ReadOptions
from mpirna.report.multiqc import SECTIONS
from mpirna.results.checkpoints import Place
from mpirna.results.lease import Lease
from mpirna.results.mirror import UPLOADS, Mirror
from mpirna.runtime.job import Job

COHORT_FILES = ("cohort.vcf.gz", "cohort.vcf.gz.tbi", "cohort.vcf.gz.csi")
CELL_SUMMARY = "cells_mqc.json"
VARIANT_TABLE, IDENTITY_TABLE, QC_STORE = "variants.tsv", "identity.csv", "qc.h5"
GENE_TABLES = ("counts.h5ad", "counts.summary", "tpm.csv", "genes.csv", "samples.csv", "counts.csv")
LIBRARY_FILES = (QC_STORE, *(f"multiqc/{name}_mqc.json" for name in SECTIONS))
MERGED_OUTPUTS = (
    *("run.json", "report.html", "qc.csv", *GENE_TABLES[::-1], "exon_counts.csv", VARIANT_TABLE, IDENTITY_TABLE),
    *(CELL_SUMMARY, *COHORT_FILES, *cellsnp.FILES, *LIBRARY_FILES),
)
_COMMON_NAMES = ("tpm.csv", "genes.csv", "samples.csv", VARIANT_TABLE, IDENTITY_TABLE)
"""Users may have files of their own by these names in the folder, such as the sheet, or edit ours. Those stay."""


class OutputFolder:
    """A dry run only checks that it could be written."""

    def __init__(self, options: ReadOptions, command: str, suffixes: Collection[str], job: Job) -> None:
        """`suffixes` are those of all results that the command can give a sample."""
        check_is_folder_address("--out", options.out)
        self.path, self._given, self.command, self._job = options.local_out.resolve(), options.out, command, job
        self.state, self.local = self.path / ".mpirna", job.rank_scratch
        """For checkpoints; and for HDF5, which needs file locks that shared file systems may lack."""
        self.staging = job.rank_scratch
        """Results wait here until they are whole. It goes when the job ends."""
        self.stale: list[str] = []
        """The merged outputs that go before the first new result comes. The first rank settles them."""
        self.ignores_checkpoints, self._suffixes = options.dry_run and options.force, suffixes
        self._mirror: Mirror | None = None
        self._ranks = job.world.size
        job.world.once(self._check)
        self.foreign = job.world.once(
            lambda: [name for name in _COMMON_NAMES if self._is_foreign(name, options.samples)]
        )
        if options.dry_run:
            return
        self.staging = job.world.once(lambda: self._open(options.force))
        job.launcher.remove_at_exit(self.staging)
        if not refreshed(self.staging).exists():
            flag = "--work-dir" if is_remote(options.out) else "--out"
            raise MpirnaError(f"{self.path}: not every node can see this folder. Put {flag} on a shared file system.")
        job.progress.log_to(self.path / "logs" / "mpirna.log")

    def place_of(self, sample: Sample, markers: MarkerStore | None = None) -> Place:
        state, results = self.state / "samples" / sample.key, self.path / "samples" / sample.name / sample.name
        place = self._place(sample.name, markers, state, results, self.staging / str(sample.number))
        return replace(place, inputs=[lane.file.path.resolve() for lane in sample.aligned])

    def place_of_cohort(self) -> Place:
        return self._place("the cohort", None, self.state, self.path / "cohort", self.staging / "cohort")

    def samples(self) -> list[str] | None:
        """Those that the merged outputs hold, if they are whole."""
        with suppress(OSError, ValueError, KeyError, csv.Error):
            return [row["sample"] for row in read_qc_csv(self.path / "qc.csv") if row["status"] == "ok"]
        return None

    def clear_stale(self) -> None:
        """qc.csv goes last, since it tells which samples the others hold."""
        for name in sorted(self.stale, key=lambda name: name == "qc.csv"):
            self._remove(name)
        self.stale = []

    def staged(self, name: str) -> Path:
        """Where a merged output waits until it is published."""
        (self.staging / name).parent.mkdir(exist_ok=True)
        return self.staging / name

    def publish(self, *names: str) -> None:
        """Give those of these files that the staging folder has their names, in place of all of an earlier run's."""
        for name in ("run.json", "report.html", *reversed(names)):
            self._remove(name)
        for name in (name for name in names if (self.staging / name).exists()):
            if name in self.foreign:
                self._job.progress.warn(
                    f"{self._given / name} is not as mpirna wrote it, so it stays. Move it to get a new one."
                )
                continue
            if name in _COMMON_NAMES:
                self._note_of(name).write_bytes(Marker.of({}, [self.staging / name], self.staging, None).text())
            (self.path / name).parent.mkdir(exist_ok=True)
            (self.staging / name).replace(self.path / name)

    def upload(self) -> None:
        """With --out s3://, what has been finished since the last time. Not while other teams write."""
        if is_remote(self._given) and self._job.world.size == self._ranks:
            self._job.world.once(self._job.traced("upload", lambda: self._mirror.update() if self._mirror else None))

    def _remove(self, name: str) -> None:
        if name not in self.foreign:
            (self.path / name).unlink(missing_ok=True)
        if "/" in name:
            with suppress(OSError):  # It goes with its last file.
                (self.path / name).parent.rmdir()

    def _is_foreign(self, name: str, sheet: Path | None) -> bool:
        if sheet and str(sheet.resolve()) == str((self._given / name).resolve()):
            return True
        if is_remote(self._given):  # The notes may be on another machine.
            return (self._given / name).exists() and name not in self._left_by_last_run()
        note = Marker.read(self._note_of(name))
        return (self.path / name).exists() and not (note and note.is_intact(self.path))

    def _note_of(self, name: str) -> Path:
        """Of the file as it was written."""
        return self.state / f"wrote-{name}"

    def _left_by_last_run(self) -> list[str]:
        with suppress(OSError, ValueError):
            return list(json.loads((self._given / "run.json").read_bytes()).get("tables", []))
        return [name for name in _COMMON_NAMES if self._note_of(name).exists()]

    def tables(self) -> list[str]:
        """For run.json: those of the common names that are ours."""
        return [name for name in _COMMON_NAMES if name not in self.foreign and (self.path / name).exists()]

    def _place(self, name: str, markers: MarkerStore | None, state: Path, results: Path, staging: Path) -> Place:
        markers = markers or (MarkerStore() if self.ignores_checkpoints else MarkerFiles(state))
        return Place(name, self.path, markers, state, results, staging, self._job.world.once, self.clear_stale)

    def _check(self) -> None:
        signs = refreshed(self.state / "command"), self._given / "run.json"
        kept, record = (sign.read_text(errors="replace") if sign.is_file() else "" for sign in signs)
        # One of the two may be damaged. A run.json that names no command may also be another program's.
        commands = {kept, *re.findall(r'"command": "(\w+)"', record)} & {"call", "count"}
        if commands != {self.command} and (commands or record):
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
            for marker in set(self.state.glob("*.json")) - {self.state / UPLOADS}:
                marker.unlink()
        with atomic(self.state / "command") as partial:
            partial.write_text(self.command)
        (self.path / "logs").mkdir(exist_ok=True)
        if is_remote(self._given):
            try:
                self._mirror = Mirror(self.path, self._given, {*MERGED_OUTPUTS} - {*self.foreign}, self._suffixes, job)
            except OSError as error:
                raise MpirnaError(
                    f"{self._given}: cannot write there ({error}). Check the bucket and the credentials."
                ) from error
        return job.temporary_folder(self.state, "staging-", "--out")
