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
    """The input of one run of a counter."""

    folder: Path
    """The folder to run in. It holds the files named here."""
    bams: Sequence[str]
    """The BAM files. Each has some reads of one sample, with a read's records side by side under a unique name."""
    gtf: str
    """The GTF file. It has only `exon` lines, each with a number as its `gene_id`."""
    paired: bool
    strandedness: str
    """One of "unstranded", "forward" and "reverse"."""


class Counts(NamedTuple):
    """The result of one run of a counter."""

    genes: Ints
    """The number of the gene in each row of `table`."""
    table: Ints
    """The counts, with a row per gene and a column per BAM file."""
    totals: Mapping[str, Ints]
    """More columns for qc.csv, each with a number per BAM file."""


class BaseCounter(Tool):
    """What all counters have in common: how the annotation is prepared for them."""

    feature_types: Sequence[str] = ("exon",)
    """The types of the lines in the user's GTF file in which reads are counted."""
    attribute: str = "gene_id"
    """The attribute that says which of those lines make one gene."""
    falls_back_on_cds: bool = True
    """Whether a gene without exon lines is counted in its CDS lines. It is false if the user chose the feature type."""
    needs_strands: ClassVar[bool] = False
    """Whether an exon without a strand must be given on both strands, which is how featureCounts and STAR take it."""
    is_quick: ClassVar[bool] = False
    """Whether it is quick enough to count every strandedness, so that a later run can choose one without aligning."""


class Counter(BaseCounter, ABC):
    """A program that counts the reads in BAM files by gene.

    Its counts of a file must be the sum of its counts of the file's parts.
    """

    batch_reads: ClassVar[int] = 1_000_000
    """The number of reads or pairs that share a call, and with it one loading of the annotation."""
    compression: ClassVar[int] = 0
    """The compression level of the BAM files that wait for a call, which is 0 or 1."""
    needs_bases: bool = True
    """Whether the records must have their bases and qualities, which are most of their size."""

    @abstractmethod
    def count(self, call: CounterCall) -> Counts:
        """Run the program on the call's BAM files, and return their counts."""

    def count_as_each(self, call: CounterCall, strands: Sequence[str]) -> list[Counts]:
        """Return the counts for each strandedness in `strands`. The call's strandedness is ignored."""
        return [self.count(replace(call, strandedness=strandedness)) for strandedness in strands]

    def try_arguments(self, gtf: Path, genome: Genome) -> None:
        """Count an empty BAM file, so that the program refuses bad arguments before any reads are aligned."""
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
        """Return the counts of the aligner's call in `folder` for each strandedness, as a table of one column."""
