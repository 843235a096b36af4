"""What the later stages need to know of all of a sample's alignments before they start."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mpirna.formats.arrays import Ints
from mpirna.formats.genome import Genome
from mpirna.formats.records import MATE_UNMAPPED, PAIRED, SECONDARY, SUPPLEMENTARY, UNMAPPED, Records
from mpirna.genomics.alignments import exon_blocks_of
from mpirna.genomics.bam_parts import sample_keys
from mpirna.genomics.calling.selection import Selection
from mpirna.genomics.cuts import BIN_BITS, bin_count
from mpirna.genomics.preparation.splitting import introns_of, merge_introns


@dataclass
class Survey:
    """A summary of a sample's alignments.

    Its sums do not depend on how the alignments were cut into batches or spread over ranks.
    """

    piece_ends: NDArray[np.uint32]
    """Per bin, how many pieces that HaplotypeCaller could use start there, plus how many end there."""
    introns: list[Ints] = field(default_factory=list)
    """Arrays of introns, which may have some in common. They are merged only when their rows have doubled."""
    sort_keys: list[Ints] = field(default_factory=list)
    """A sample of the records' sort keys, from which the BAM's parts are planned."""
    records: int = 0
    templates: int = 0
    """One more than the highest template number."""
    longest_read: int = 0
    has_lone_reads: bool = False
    """Whether any mapped read is unpaired or has an unmapped mate."""

    @classmethod
    def empty(cls, genome: Genome) -> Self:
        return cls(np.zeros(bin_count(genome), np.uint32))

    def add(self, records: Records, genome: Genome, selection: Selection, part_records: int) -> None:
        """Add one batch of alignments to the summary."""
        heads = records.heads()
        record_indices, first_sites, last_sites = exon_blocks_of(records, genome)
        is_usable = selection.usable(records)[record_indices]
        end_bins = np.concatenate([first_sites[is_usable], last_sites[is_usable]]) >> BIN_BITS
        np.add.at(self.piece_ends, end_bins, np.uint32(1))
        self.introns.append(introns_of(records, genome))
        if sum(map(len, self.introns)) >= 2 * len(self.introns[0]):
            self.introns = [merge_introns(self.introns)]
        self.sort_keys.append(sample_keys(records, genome, part_records))
        self.records += len(records)
        self.templates = max(self.templates, int(records.templates.max()) + 1)
        self.longest_read = max(self.longest_read, int(heads["length"].max()))
        flags = heads["flag"]
        primary_flags = flags[flags & (UNMAPPED | SECONDARY | SUPPLEMENTARY) == 0]
        is_lone = primary_flags & (PAIRED | MATE_UNMAPPED) != PAIRED
        self.has_lone_reads |= bool(is_lone.any())

    def __add__(self, other: Self) -> "Survey":
        return Survey(
            self.piece_ends + other.piece_ends,
            [merge_introns(self.introns + other.introns)],
            self.sort_keys + other.sort_keys,
            self.records + other.records,
            max(self.templates, other.templates),
            max(self.longest_read, other.longest_read),
            self.has_lone_reads or other.has_lone_reads,
        )
