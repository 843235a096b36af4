"""Work for a JVM whose rank would otherwise idle: its first real task then finds the code compiled."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pysam

from mpirna.formats.bam import index_bam
from mpirna.formats.genome import write_genome
from mpirna.formats.star_index import StarIndex
from mpirna.parallel.backlog import Errand, Steps
from mpirna.simulation.individual import random_bases
from mpirna.tools.gatk import Gatk
from mpirna.tools.gatk_arguments import GatkChoices
from mpirna.workflows.job import Job

ROUNDS = 12
SMALLEST_INDEX_BYTES = 100 << 20
"""Junctions go into a smaller index so quickly that no rank idles."""
LENGTH, READ_LENGTH, READS, BASES_PER_VARIANT = 6000, 100, 1500, 200


class WarmUp:
    """Poll it while the rank waits. It starts short calls on made-up reads, and never waits for one."""

    def __init__(self, gatk: Gatk, index: StarIndex, job: Job) -> None:
        self._job, self._folder = job, job.rank_scratch / "warm-up"
        self._gatk = replace(gatk, fasta=self._folder / "genome.fa", choices=GatkChoices())
        self._rounds_left = ROUNDS if gatk.jvm.stays_alive and index.memory_bytes >= SMALLEST_INDEX_BYTES else 0

    def __call__(self) -> None:
        job = self._job
        if self._rounds_left and job.roles.runs_jvm and not job.backlog.has_had_tasks and self._gatk.jvm.is_idle():
            self._rounds_left -= 1
            Errand(self._round(), job.world)

    def _round(self) -> Steps:
        with self._job.trace.task("warm up GATK", on_the_side=True):
            if not self._folder.exists():
                write_made_up_sample(self._folder)
            yield self._gatk.call(*(self._folder / name for name in ("reads.bam", "all.bed", "calls.vcf"))).is_done


def write_made_up_sample(folder: Path) -> None:
    folder.mkdir()
    rng = np.random.default_rng(0)
    reference = random_bases(LENGTH, rng)
    other = reference.copy()
    other[::BASES_PER_VARIANT] = random_bases(LENGTH // BASES_PER_VARIANT, rng)
    (folder / "raw.fa").write_bytes(b">c\n" + reference.tobytes())
    write_genome(folder / "raw.fa", folder / "genome.fa")
    (folder / "all.bed").write_text(f"c\t0\t{LENGTH}\n")
    text = f"@HD\tVN:1.6\tSO:coordinate\n@SQ\tSN:c\tLN:{LENGTH}\n@RG\tID:g\tSM:g\tPL:ILLUMINA\n"
    with pysam.AlignmentFile(str(folder / "reads.bam"), "wb", text=text) as bam:
        for number, start in enumerate(np.sort(rng.integers(1, LENGTH - READ_LENGTH, READS))):
            bases = (other if number % 2 else reference)[start - 1 :][:READ_LENGTH].tobytes().decode()
            fields = [number, 16 * (number % 3 == 0), "c", start, 60, f"{READ_LENGTH}M", "*", 0, 0, bases]
            line = "\t".join(map(str, [*fields, "F" * READ_LENGTH, "RG:Z:g"]))
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    index_bam(folder / "reads.bam", folder / "reads.bai")
