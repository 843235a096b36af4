"""The base class of aligners. A plug-in writes `build_index` and `command`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from mpirna.formats.arrays import Ints, Mask
from mpirna.formats.bam import BATCH_BYTES, convert_to_bam, read_bam
from mpirna.formats.fastq import Reads
from mpirna.formats.genome import Genome, index_contig_numbers
from mpirna.formats.records import HEAD, Records
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.tools.launcher import Waiting, Word
from mpirna.tools.plugins import Tool


@dataclass(frozen=True)
class AlignerCall:
    folder: Path
    """Empty but for `index`, a link to what `open_index` returned."""
    genome: Genome
    mates: int
    more_arguments: Sequence[str] = ()
    star_pass: int = 0
    """For `call`. STAR's passes 1 and 2 leave their junctions in the folder, and 2 gives the mapped reads."""
    batch_bytes: int = BATCH_BYTES


def index_files(index: Path) -> list[Path]:
    """HISAT2's index may be named by the start of its files' names."""
    return sorted(filter(Path.is_file, index.iterdir() if index.is_dir() else index.parent.glob(f"{index.name}.*")))


def _renumber_contigs(records: Records, numbers: Ints) -> None:
    with_none = np.append(numbers, -1).astype("<i4")
    for name in ("contig", "mate_contig"):
        places = records.offsets[:-1, None] + HEAD.fields[name][1] + np.arange(4)  # type: ignore[index]
        records.data[places] = with_none[records.data[places].view("<i4")].view(np.uint8)


class Aligner(Tool, ABC):
    """It must report every read under its own name, mapped or not, with a read's records side by side.

    A read's alignments must not depend on other reads, since reads of many samples share a call.
    """

    batch_reads: ClassVar[int] = 200_000
    """So many reads or pairs share a call."""
    keeps_unmapped: ClassVar[bool] = True
    """Whether counters and kept BAM files get unmapped reads, as they would from the tool's default output."""
    max_intron_option: ClassVar[str | None] = None
    """What --max-intron becomes."""

    @abstractmethod
    def build_index(
        self, genome: Genome, gtf: Path | None, read_length: int, out: Path, cores: Collection[int]
    ) -> None:
        """Fill the folder `out`. The genome has one line per contig, and the GTF file only exons."""

    @abstractmethod
    def command(self, reads: Sequence[str], output: str) -> Sequence[Word]:
        """Align one or two Phred+33 FASTQ files on the folder `index`, and write SAM or BAM to `output`."""

    @property
    def index_version(self) -> str:
        """A cached index is built again when this changes."""
        return self.version

    def check_index(self, folder: Path, genome: Genome, gtf: Path | None) -> list[str]:
        """Raise MpirnaError for an index that does not fit, and return warnings."""
        return []

    def open_index(self, folder: Path, gtf: Path | None) -> Path:
        """Once per node: the folder that calls get as `index`."""
        return folder

    def memory_bytes(self, folder: Path) -> int:
        """What the index takes of a node's memory."""
        return sum(file.stat().st_size for file in index_files(folder))

    def can_share(self, index_bytes: int) -> bool:
        """Whether this node lets ranks share the index. If not, the first gets `work_alone`."""
        return True

    def work_alone(self, cores: Collection[int]) -> None:
        self.setup = replace(self.setup, threads=len(cores), cores=cores)

    def segment_keys(self, index: Path) -> list[int]:
        """The System V shared memory that `load_index` fills. It is removed however the job ends."""
        return []

    def load_index(self, index: Path) -> Waiting:
        """Once per node, before any call."""
        return iter(())

    def totals(self, reads: AlignedReads) -> Mapping[str, Ints | Mask]:
        """More columns for qc.csv, each with a number per read."""
        return {}

    def align(self, chunks: Iterable[Reads], call: AlignerCall) -> Iterator[Records]:
        names = [f"reads_{mate + 1}.fastq" for mate in range(call.mates)]
        output, bam, chunks = call.folder / "alignments", call.folder / "alignments.bam", iter(chunks)
        while self._write_batch(chunks, [call.folder / name for name in names]):
            self.run([*self.command(names, output.name), *call.more_arguments], call.folder)
            numbers = index_contig_numbers(f"{self.program}'s index", convert_to_bam(output, bam), call.genome)
            output.unlink()
            for records in read_bam(bam):
                if len(numbers) < len(call.genome.names):
                    _renumber_contigs(records, numbers)
                yield records
            bam.unlink()

    def _write_batch(self, chunks: Iterator[Reads], paths: Sequence[Path]) -> int:
        count = 0
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for path in paths]
            while count < self.batch_reads and (reads := next(chunks, None)):
                count += reads.count
                for file, data in zip(files, reads.mates, strict=True):
                    file.write(data)
        return count
