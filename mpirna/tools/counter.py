"""The base classes of counters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from mpirna.formats.arrays import Ints
from mpirna.formats.bam import unsorted_header, write_bam
from mpirna.formats.genome import Genome
from mpirna.tools.plugins import Tool


@dataclass(frozen=True)
class CounterCall:
    folder: Path
    """Where to run. It holds the files named here."""
    bams: Sequence[str]
    """Each has some reads of one sample, with a read's records side by side under a name of their own."""
    gtf: str
    """Only `exon` lines, each with a number as its `gene_id`."""
    paired: bool
    strandedness: str
    """unstranded, forward or reverse"""


class Counts(NamedTuple):
    genes: Ints
    """The number of the gene in each row of `table`."""
    table: Ints
    """A column per BAM file."""
    totals: Mapping[str, Ints]
    """More columns for qc.csv, each with a number per BAM file."""


class BaseCounter(Tool):
    feature_types: Sequence[str] = ("exon",)
    attribute: str = "gene_id"
    """Which lines of the user's GTF file are counted in, and what makes them one gene."""
    falls_back_on_cds: bool = True
    """Whether a gene without exon lines is counted in its CDS lines. Not if the user has chosen the feature type."""
    needs_strands: ClassVar[bool] = False
    """If so, an exon without a strand is given on both, which is how featureCounts and STAR take it."""
    is_quick: ClassVar[bool] = False
    """If so, it counts every strandedness, and a later run can choose another without aligning."""


class Counter(BaseCounter, ABC):
    """Its counts of a file must be the sum of its counts of the file's parts."""

    batch_reads: ClassVar[int] = 1_000_000
    """So many reads or pairs share a call, and with it one loading of the annotation."""
    compression: ClassVar[int] = 0
    """Of the BAM files that wait for a call: 0 or 1."""
    needs_bases: bool = True
    """If not, the records may come without bases and qualities, which are most of their size."""

    @abstractmethod
    def count(self, call: CounterCall) -> Counts: ...

    def count_as_each(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        """With each of these in place of the call's strandedness."""
        return [self.count(replace(call, strandedness=own)) for own in strands]

    def try_arguments(self, gtf: Path, genome: Genome) -> None:
        """The program would otherwise refuse the user's arguments only after the first alignments."""
        folder = self.work_folder()
        write_bam(folder / "none.bam", unsorted_header(genome), [])
        with gtf.open() as lines:
            (folder / "genes.gtf").write_text(lines.readline())
        self.count(CounterCall(folder, ["none.bam"], "genes.gtf", False, "unstranded"))


class AlignerCounter(BaseCounter, ABC):
    """Counts that an aligner keeps while it runs. Samples then cannot share the aligner's calls."""

    aligner: ClassVar[str]
    aligner_arguments: ClassVar[Sequence[str]]

    @abstractmethod
    def match_genes(self, index: Path, numbers: Mapping[str, int]) -> None:
        """Learn the numbers of the genome's genes, or raise MpirnaError if the index has others."""

    @abstractmethod
    def read_counts(self, folder: Path) -> Mapping[str, Counts]:
        """For each strandedness, one column: the counts of the aligner's call in `folder`."""
