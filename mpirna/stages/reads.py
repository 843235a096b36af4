"""Scatter: readers send chunks of FASTQ to ranks as they ask, and the receivers check and prepare them."""

import operator
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from mpirna.errors import MpirnaError, check_balance
from mpirna.formats.fastq import INSPECTED_READS, Chunk, Lane, Reads, head_chunks
from mpirna.formats.fastq._umis import drop_mate_numbers, take_umis
from mpirna.formats.fastq.mates import rewritten_reads
from mpirna.genomics.library.sums import ADAPTORS, of_fastq
from mpirna.genomics.sums import Sums
from mpirna.inputs.setup import RunSetup
from mpirna.parallel.ranks import do_nothing
from mpirna.parallel.scatter import Scatter
from mpirna.report.methods import file_names
from mpirna.runtime.job import Job
from mpirna.tools.fastp import Fastp

Arriving = Iterator[tuple[Chunk, Reads]]
MIN_ADAPTOR_HITS = 3
"""Fewer may be chance, and the commonest kit's is then taken."""


class ReadStep(Protocol):
    """What happens to a chunk before alignment. It treats each read alone, and may change and drop reads."""

    label: str
    """What a message calls it."""

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        """From the FASTQ text of each mate to the new one."""


class TakeUmis:
    label = "--umi-pattern"

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = [pattern.encode() for pattern in patterns]

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        return take_umis(mates, self._patterns)


class Trim:
    label = "--trim"

    def __init__(self, fastp: Fastp, tally: Callable[[Lane, Mapping[str, ArrayLike]], None]) -> None:
        self._fastp, self._tally, self._given = fastp, tally, fastp.own_adaptors()
        self._found: dict[Lane, list[int]] = {}

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        if lane not in self._found:
            self._found[lane] = _commonest_adaptors(lane)
        choices = list(zip(self._given, self._found[lane], strict=False))
        trimmed, totals = self._fastp.trim(mates, [given[-1] if given else ADAPTORS[found] for given, found in choices])
        used = np.bincount(np.array([found for given, found in choices if not given], np.int64))
        self._tally(lane, {**totals, "trimmed": used})
        return trimmed


def _commonest_adaptors(lane: Lane) -> list[int]:
    """For each mate, in the lane's first reads. fastp's own search can take an abundant transcript for one."""
    sums = Sums()
    with suppress(MpirnaError):  # The rank that gets the bad chunk tells of it.
        for chunk in head_chunks([lane], INSPECTED_READS):
            sums.add(0, of_fastq(chunk.checked(stamped=False).mates))
    found = (sums.of(0).get(f"adaptors {mate + 1}", np.zeros(1)) for mate in range(1 + lane.is_paired))
    return [int(hits.argmax()) if hits.max() >= MIN_ADAPTOR_HITS else 0 for hits in found]


class UserScript:
    def __init__(self, script: Path, job: Job) -> None:
        self.label, self._script, self._job = f"--preprocess {script}", script.absolute(), job

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        with tempfile.TemporaryDirectory(dir=self._job.rank_scratch) as folder:
            files = [Path(folder, f"reads_{mate + 1}.fastq") for mate in range(len(mates))]
            for file, data in zip(files, mates, strict=True):
                file.write_bytes(data)
            command = [str(self._script), *(file.name for file in files)]
            self._job.launcher.run("it", command, self._job.log_of("preprocess"), cwd=Path(folder))
            if not all(map(Path.is_file, files)):
                raise MpirnaError("it removed a file. It must rewrite its files in place.")
            return [file.read_bytes() for file in files]


class ReadScatter:
    def __init__(self, setup: RunSetup[Any], goes_past_faults: bool) -> None:
        options, self._job, self._goes_past_faults = setup.options, setup.job, goes_past_faults
        self.steps: list[ReadStep] = [TakeUmis(options.umi_patterns)] if options.takes_umis else []
        self.steps += [Trim(setup.fastp(), self._tally)] if options.trim else []
        self.steps += [UserScript(options.preprocess, setup.job)] if options.preprocess else []
        self.sums = Sums()
        """Of the reads that this rank has received, as they came."""
        self._owners = {lane.files: number for number, own in setup.study.samples.items() for lane in own.lanes}
        self._barcode_mates = int(bool(getattr(options, "layout", None)))
        self.faults: list[tuple[int, str]] = []
        """The last scatter's bad chunks, each by its first template and its message, in order, on every rank."""

    @contextmanager
    def scatter(
        self,
        task: str,
        source: Iterator[Chunk],
        readers: int,
        name: Callable[[Chunk], str],
        between_chunks: Callable[[], None] = do_nothing,
    ) -> Iterator[Arriving]:
        """This rank's share of the chunks that the first `readers` ranks read, each as a task. Collective."""
        job, faults, account = self._job, list[tuple[int, str]](), np.zeros(2, np.int64)

        def counted() -> Iterator[Chunk]:
            for chunk in source:
                account[0] += chunk.count
                yield chunk

        def arriving() -> Arriving:
            for chunk in scatter:
                try:
                    reads = self._prepared(chunk)
                except MpirnaError as error:
                    faults.append((chunk.first_template, str(error)))
                    if not self._goes_past_faults:
                        scatter.stop()
                    continue
                account[1] += reads.count + reads.dropped
                job.progress.update(task, chunk.progress)
                with job.trace.task(task, name(chunk)) as traced:
                    traced.size = reads.count
                    yield chunk, reads
                between_chunks()

        with Scatter(job.world, counted(), readers, job.roles.aligns) as scatter:
            yield arriving()
        # After one bad record every later chunk may look bad too, so the ranks agree on which is the first.
        self.faults = sorted(job.world.combine(faults, operator.add))
        if not self.faults:
            read, received = job.world.combine(account, np.add).tolist()
            check_balance(f"the scatter for {task}", {"reads were read": read, "received or dropped": received})

    def _prepared(self, chunk: Chunk) -> Reads:
        given = chunk.checked(stamped=not self.steps)
        if chunk.lane.drops_mate_numbers:
            given = replace(given, mates=list(map(drop_mate_numbers, given.mates)))
        self._tally(chunk.lane, of_fastq(given.mates[self._barcode_mates :]))
        if not (self.steps and given.count):
            return given
        with self._job.trace.task("preprocess") as task:
            task.size, mates = given.count, given.mates
            try:
                for step in self.steps:
                    mates = step.rewrite(mates, chunk.lane)
                return rewritten_reads(chunk, given, mates)
            except MpirnaError as error:
                raise MpirnaError(f"{step.label}, from {chunk.record_in_words(0)}: {error}") from error

    def _tally(self, lane: Lane, sums: Mapping[str, ArrayLike]) -> None:
        self.sums.add(self._owners[lane.files], sums)


def alignment_methods(setup: RunSetup[Any], passes: str = "") -> str:
    """Return the sentences of methods for all that happens to FASTQ reads, up to and with their alignment."""
    options = setup.options
    sentences = []
    if options.trim:
        keeps_poly_g = {"-G", "--disable_trim_poly_g"} & set(options.fastp_args)
        tails = "poly-G" if options.keep_poly_a else "poly-A, poly-G"
        trimmed = "Adaptors" if keeps_poly_g else f"Adaptors, {tails}"
        sentences.append(f"{trimmed} and low-quality tails were trimmed with {setup.named('fastp')}.")
    if options.preprocess:
        sentences.append(f"Reads were pre-processed with {file_names(options.preprocess)}.")
    introns = f", with introns of up to {options.max_intron:,} bases" if options.max_intron else ""
    sentences.append(f"FASTQ reads were aligned with {setup.named(setup.aligner.program)}{passes}{introns}.")
    return " ".join(sentences)
