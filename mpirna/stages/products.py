"""What stages hand to one another."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from mpirna.formats.arrays import Ints
from mpirna.formats.cellsnp import FILES as CELLSNP_FILES
from mpirna.formats.records import Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.survey import Survey
from mpirna.genomics.tallies import READ_BITS, SparseCounts, Totals, of_sample
from mpirna.results.checkpoints import Checkpoint
from mpirna.runtime.batches import Batches

# In `call`, of one sample.


@dataclass(frozen=True)
class Alignments:
    """Batches of whole templates, each on the node that made it, with no duplicate flags."""

    batches: Batches[Records]
    survey: Survey
    known_duplicates: Ints | None = None
    """This rank's share of the duplicate templates, if the records come from an earlier run that still holds."""


@dataclass(frozen=True)
class Marked:
    """The same batches with their duplicate flags."""

    batches: Batches[Records]
    survey: Survey
    optical: Ints
    """Optical duplicate pairs per library."""


@dataclass(frozen=True)
class Pieces:
    """Reads that are split at introns. A *piece* is the record of one exon."""

    batches: Batches[Records]
    survey: Survey


Recalibrator = Callable[[Records], Records]
"""It applies the sample's table to sorted pieces."""


@dataclass(frozen=True)
class Member:
    name: str
    number: int
    gvcf: Path
    gathered: Checkpoint | None
    """Of its own calls, unless it came as a gVCF."""


@dataclass(frozen=True)
class Cohort:
    """What a stage of all samples together gets in place of a sample."""

    members: Sequence[Member]
    """The samples that have not failed, in the sheet's order."""
    name: str = ""
    number: int = -1


# In `count`, of many samples at once.


@dataclass(frozen=True)
class Aligned:
    """A batch of whole templates, whose numbers tell their samples."""

    reads: AlignedReads
    output: Records
    """Without unmapped reads, unless the aligner writes them by default."""

    @classmethod
    def of_sample(cls, number: int, records: Records) -> "Aligned":
        numbered = of_sample(number, records)
        return cls(AlignedReads(numbered), numbered)

    @property
    def samples(self) -> Ints:
        """The number of each read's sample."""
        return self.reads.records.templates[self.reads.firsts] >> READ_BITS


class Tally:
    """Integers for each sample that the ranks add up and a checkpoint keeps, and the columns of qc.csv they give."""

    def __init__(self, key: str, samples: int, *names: str, prefix: str = "") -> None:
        self.key, self.totals, self._prefix = key, Totals(samples, *names), prefix

    def add(self, batch: Aligned) -> None:
        """For a tally that looks at all alignments as they pass."""

    def columns(self, kept: Mapping[str, Mapping[str, int]]) -> Mapping[str, object]:
        """`kept` has one sample's integers, by their tallies' keys."""
        return {f"{self._prefix}{name}": total for name, total in kept[self.key].items()}


class AlignerWatcher(Protocol):
    """Counting, as an aligner sees it. Some counts are the aligner's own."""

    aligner_arguments: Sequence[str]

    def call_for(self, sample: int) -> int | None:
        """Which of the aligner's calls a sample's reads go to. None is the one that all share."""

    def after_call(self, sample: int | None, folder: Path) -> None: ...

    def between_chunks(self) -> None: ...


class SampleCounter(AlignerWatcher, Protocol):
    """All that happens to `count`'s alignments. They go on to the BAM files once their flags and tags are set."""

    tallies: list[Tally]

    def add(self, batch: Aligned) -> None: ...

    def decide(self, strandedness: Mapping[int, str]) -> None: ...

    def finish(self, group: Sequence[int]) -> SparseCounts:
        """Once all these samples' reads were added. The first rank gets their counts. Collective."""


Keep = Callable[[Aligned], None]

BAM_OUTPUTS = ("bam", "bam.bai", "bam.csi")
CELL_OUTPUTS = tuple(
    f"{folder}/{name}.gz" for folder in ("raw", "filtered") for name in ("matrix.mtx", "features.tsv", "barcodes.tsv")
)
SAMPLE_OUTPUTS = (*BAM_OUTPUTS, *CELL_OUTPUTS, *CELLSNP_FILES)
"""All that `count` can give a sample. Whichever stage counts it anew, none of them would agree with that."""
STRANDS = ("unstranded", "forward", "reverse")


def counted_as(strandedness: str, sample: int, samples: int) -> int:
    """The number under which a sample's counts for a strandedness that was not chosen are summed."""
    return (1 + STRANDS.index(strandedness)) * samples + sample
