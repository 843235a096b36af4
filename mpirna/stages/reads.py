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
"""An adaptor that is seen less often may be there by chance. That of the commonest kit is then taken."""


class ReadStep(Protocol):
    """A step that a chunk goes through before alignment. It treats each read alone, and may change and drop reads."""

    label: str
    """The step's name in messages."""

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        """Take the FASTQ text of each mate, and return the rewritten texts."""


class TakeUmis:
    """The step that moves UMIs from the reads' bases into their names."""

    label = "--umi-pattern"

    def __init__(self, patterns: list[str]) -> None:
        self._patterns = [pattern.encode() for pattern in patterns]

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        return take_umis(mates, self._patterns)


class Trim:
    """The step that trims reads with fastp."""

    label = "--trim"

    def __init__(self, fastp: Fastp, tally: Callable[[Lane, Mapping[str, ArrayLike]], None]) -> None:
        self._fastp = fastp
        self._tally = tally
        self._given = fastp.take_user_adaptors()
        """For each mate, the adaptors that the user gave. The last one counts."""
        self._found: dict[Lane, list[int]] = {}
        """For each mate of each lane, the index in ADAPTORS of the adaptor that its reads show."""

    def rewrite(self, mates: list[bytes], lane: Lane) -> list[bytes]:
        if lane not in self._found:
            self._found[lane] = _commonest_adaptors(lane)
        choices = list(zip(self._given, self._found[lane], strict=False))
        adaptors = [given[-1] if given else ADAPTORS[found] for given, found in choices]
        trimmed, totals = self._fastp.trim(mates, adaptors)
        found_and_used = [found for given, found in choices if not given]
        uses_by_adaptor = np.bincount(np.array(found_and_used, np.int64))
        self._tally(lane, {**totals, "trimmed": uses_by_adaptor})
        return trimmed


def _commonest_adaptors(lane: Lane) -> list[int]:
    """Return for each mate the index in ADAPTORS of the commonest adaptor in the lane's first reads.

    fastp's own search is not used, since it can take an abundant transcript for an adaptor.
    """
    sums = Sums()
    # A bad chunk is reported by the rank that receives it.
    with suppress(MpirnaError):
        for chunk in head_chunks([lane], INSPECTED_READS):
            sums.add(0, of_fastq(chunk.checked(stamped=False).mates))
    commonest = []
    for mate in range(2 if lane.is_paired else 1):
        hits = sums.of(0).get(f"adaptors {mate + 1}", np.zeros(1))
        commonest.append(int(hits.argmax()) if hits.max() >= MIN_ADAPTOR_HITS else 0)
    return commonest


class UserScript:
    """The step that runs the user's script on a chunk's FASTQ files, which it must rewrite in place."""

    def __init__(self, script: Path, job: Job) -> None:
        self.label = f"--preprocess {script}"
        self._script = script.absolute()
        self._job = job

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
    """It spreads FASTQ reads over the ranks, which check them, add up their QC figures and apply the steps."""

    def __init__(self, setup: RunSetup[Any], goes_past_faults: bool) -> None:
        """Choose the steps. Unless `goes_past_faults` is set, the first bad chunk stops a scatter."""
        options = setup.options
        self._job = setup.job
        self._goes_past_faults = goes_past_faults
        self.steps: list[ReadStep] = []
        if options.takes_umis:
            self.steps.append(TakeUmis(options.umi_patterns))
        if options.trim:
            self.steps.append(Trim(setup.fastp(), self._tally))
        if options.preprocess:
            self.steps.append(UserScript(options.preprocess, setup.job))
        self.sums = Sums()
        """The QC figures of the reads that this rank has received, as they came."""
        self._sample_of_files = {
            lane.files: number for number, sample in setup.study.samples.items() for lane in sample.lanes
        }
        self._barcode_mates = 1 if getattr(options, "is_droplets", False) else 0
        """How many mates QC skips. In a droplet library, the first holds the barcode."""
        self.faults: list[tuple[int, str]] = []
        """The last scatter's bad chunks, each as its first template and its message. All ranks have them, in order."""

    @contextmanager
    def scatter(
        self,
        task: str,
        source: Iterator[Chunk],
        readers: int,
        name: Callable[[Chunk], str],
        between_chunks: Callable[[], None] = do_nothing,
    ) -> Iterator[Arriving]:
        """Give an iterator over this rank's share of the chunks, each with its prepared reads. Collective.

        The first `readers` ranks read chunks from their `source`. Each chunk is a task in the trace, called by `name`.
        """
        job = self._job
        faults: list[tuple[int, str]] = []
        # These are the reads that this rank has read, and those that it has received or dropped.
        account = np.zeros(2, np.int64)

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
        """Check the chunk, add it to the QC figures, and return its reads after all steps."""
        given = chunk.checked(stamped=not self.steps)
        if chunk.lane.drops_mate_numbers:
            given = replace(given, mates=list(map(drop_mate_numbers, given.mates)))
        self._tally(chunk.lane, of_fastq(given.mates[self._barcode_mates :]))
        if not (self.steps and given.count):
            return given
        with self._job.trace.task("preprocess") as task:
            task.size = given.count
            mates = given.mates
            try:
                for step in self.steps:
                    mates = step.rewrite(mates, chunk.lane)
                return rewritten_reads(chunk, given, mates)
            except MpirnaError as error:
                raise MpirnaError(f"{step.label}, from {chunk.record_in_words(0)}: {error}") from error

    def _tally(self, lane: Lane, sums: Mapping[str, ArrayLike]) -> None:
        self.sums.add(self._sample_of_files[lane.files], sums)


def alignment_methods(setup: RunSetup[Any], passes: str = "") -> str:
    """Return the sentences of methods for all that happens to FASTQ reads, up to and including their alignment."""
    options = setup.options
    sentences = []
    if options.trim:
        keeps_poly_g = {"-G", "--disable_trim_poly_g"} & set(options.fastp_args)
        tails = "poly-G" if options.keep_poly_a else "poly-A, poly-G"
        trimmed = "Adaptors" if keeps_poly_g else f"Adaptors, {tails}"
        sentences.append(f"{trimmed} and low-quality tails were trimmed with {setup.named('fastp')}.")
    if options.preprocess:
        sentences.append(f"Reads were pre-processed with {file_names(options.preprocess)}.")
    introns = f", allowing introns of up to {options.max_intron:,} bases" if options.max_intron else ""
    sentences.append(f"Reads were aligned to the genome with {setup.named(setup.aligner.program)}{passes}{introns}.")
    return " ".join(sentences)
