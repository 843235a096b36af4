"""Spliced, unspliced and ambiguous molecules, with the results of STARsolo's Velocyto.

A molecule can come from the transcripts that all its reads fit. It counts if those are of one gene.
"""

from dataclasses import dataclass

import numpy as np

from mpirna.formats.arrays import Ints, summed
from mpirna.formats.star.transcripts import GENE, IndexTranscripts
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.droplets import _velocity
from mpirna.genomics.droplets.cell_reads import FLAG_BITS, CellReads, Members

# These are the flags of a transcript that a read fits.
_IN_EXONS = 1
_IN_INTRON = 2
_ON_BORDER = 4


@dataclass(frozen=True)
class Velocity:
    transcripts: IndexTranscripts
    strandedness: str

    def fits_of(self, reads: AlignedReads) -> tuple[Ints, Ints, Members]:
        """Return each read's gene by its exons alone, the number of transcripts that it fits, and those."""
        records = reads.records
        return _velocity.fit_reads(
            records.data,
            records.offsets,
            np.append(reads.firsts, len(records)),
            *self.transcripts,
            takes_sense=self.strandedness != "reverse",
            takes_antisense=self.strandedness != "forward",
        )

    def counts_of(self, reads: CellReads) -> Ints:
        """Return sorted rows of a cell, a gene, and its spliced, unspliced and ambiguous molecules."""
        molecules = reads.by_molecule()
        starts = molecules.member_edges[:-1]
        numbers, flags = np.divmod(molecules.members, 1 << FLAG_BITS)
        genes = self.transcripts.rows[::-1, GENE][numbers]
        has_one_gene = np.minimum.reduceat(genes, starts) == np.maximum.reduceat(genes, starts)

        # A transcript in which a read lies on a border speaks for neither form.
        may_be_spliced = np.logical_or.reduceat(flags == _IN_EXONS, starts)
        has_intron = np.logical_or.reduceat(flags & (_IN_INTRON | _ON_BORDER) == _IN_INTRON, starts)
        forms = [may_be_spliced & ~has_intron, ~may_be_spliced, may_be_spliced & has_intron]
        rows = np.column_stack([molecules.rows["cell"], genes[starts], *forms])
        return summed(rows[has_one_gene], key_columns=2)
