"""Work for a JVM whose rank would otherwise idle: its first real task then finds the code compiled."""

from dataclasses import replace

from mpirna.parallel.backlog import SideWork
from mpirna.parallel.ranks import Waits
from mpirna.runtime.job import Job
from mpirna.simulation.made_up_alignments import write_made_up_sample
from mpirna.tools.gatk.arguments import GatkChoices
from mpirna.tools.gatk.calls import Gatk

ROUNDS = 12
MIN_INDEX_BYTES = 100 << 20
"""Junctions go into a smaller index so quickly that no rank idles."""


class WarmUp:
    """A function to call again and again while the rank waits.

    It starts short runs of HaplotypeCaller on made-up reads, and never waits for one.
    """

    def __init__(self, gatk: Gatk, index_bytes: int, job: Job) -> None:
        self._job = job
        self._folder = job.rank_scratch / "warm-up"
        self._gatk = replace(gatk, fasta=self._folder / "genome.fa", choices=GatkChoices())
        # A node's first rank has only short waits.
        rounds = 1 if job.world.node.is_first else ROUNDS
        is_worthwhile = gatk.jvm.stays_alive and index_bytes >= MIN_INDEX_BYTES
        self._rounds_left = rounds if is_worthwhile else 0

    def __call__(self) -> None:
        if self._rounds_left and self._gatk.jvm.is_idle():
            self._rounds_left -= 1
            SideWork(self._round(), self._job.world)

    def _round(self) -> Waits:
        with self._job.trace.task("warm up GATK", on_the_side=True):
            if not self._folder.exists():
                write_made_up_sample(self._folder)
            task = self._gatk.call(self._folder / "reads.bam", self._folder / "all.bed", self._folder / "calls.vcf")
            yield task.is_done
