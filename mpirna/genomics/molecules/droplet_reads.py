"""What counting cells needs of each read, from the tags of its records."""

from collections.abc import Mapping

import numpy as np

from mpirna.errors import MpirnaError
from mpirna.formats import barcodes
from mpirna.formats.arrays import Ints, Mask, Rows
from mpirna.genomics import _alignments
from mpirna.genomics.aligned_reads import AlignedReads
from mpirna.genomics.record_checks import name_at

NO_GENE = -1
# These are bits of Cell Ranger's tag xf.
_CONFIDENT = 1
_OUTVOTED = 2


class DropletReads:
    """Makes a row for each read from its tags. The barcode and the UMI are zero where they cannot be used."""

    def __init__(self, barcode_bases: int, umi_bases: int, genes: Mapping[str, int]) -> None:
        self._barcode_bases = barcode_bases
        self._umi_bases = umi_bases
        self.row = np.dtype(
            [("barcode", "<i8"), ("umi", "<i8"), ("gene", "<i4"), ("qualities", "u1", (barcode_bases,))]
        )
        ids = sorted(genes, key=str.encode)
        self._gene_ids = np.array([gene.encode() for gene in ids])
        self._gene_numbers = np.array([genes[gene] for gene in ids])

    def with_raw_barcodes(self, reads: AlignedReads) -> Rows:
        """Return the rows of STAR's alignments, with barcodes and UMIs as they were sequenced.

        A UMI that has an N, or is all one letter, spoils the barcode too.
        """
        rows = self._rows(reads, "CR", "UR")
        starts = reads.records.offsets[reads.firsts]
        rows["qualities"] = _alignments.tag_texts(reads.records.data, starts, b"CY", self._barcode_bases)
        is_homopolymer = rows["umi"] % barcodes.homopolymer_code(1, self._umi_bases) == 0
        is_spoilt = barcodes.has_n(rows["umi"]) | is_homopolymer
        rows["barcode"][is_spoilt] = 0
        rows["umi"][is_spoilt] = 0
        return rows

    def with_corrected_barcodes(self, reads: AlignedReads) -> Rows:
        """Return the rows of a file from Cell Ranger or STARsolo, with the barcodes and UMIs that those corrected."""
        rows = self._rows(reads, "CB", "UB")
        records = reads.records
        has_barcode = ~np.isin(reads.tag("CB")[reads.firsts], (0, ord("-")))
        has_wrong_length = has_barcode & (barcodes.lengths_of(rows["barcode"]) != self._barcode_bases)
        if has_wrong_length.any():
            first = int(reads.firsts[has_wrong_length][0])
            raise MpirnaError(
                f"read {name_at(records, first)}: its tag CB is not a barcode of {self._barcode_bases} bases, "
                "with or without -1. Check the chemistry, and give each library's own file."
            )
        verdicts = reads.tag("xf")
        is_judged = reads.any(_alignments.has_tag(records.data, records.offsets, b"xf"))
        rows["umi"][reads.any(verdicts & _OUTVOTED)] = 0
        rows["gene"][is_judged & ~reads.any(verdicts & _CONFIDENT)] = NO_GENE
        return rows

    def _rows(self, reads: AlignedReads, barcode_tag: str, umi_tag: str) -> Rows:
        """Return a row for each read, with its gene, and with its barcode and UMI from these tags."""
        data = reads.records.data
        starts = reads.records.offsets[reads.firsts]
        rows = np.zeros(len(starts), self.row)
        rows["barcode"] = barcodes.of_tags(data, starts, barcode_tag.encode())
        rows["umi"] = barcodes.of_tags(data, starts, umi_tag.encode())
        rows["gene"] = np.maximum.reduceat(self._genes(reads), reads.firsts)
        return rows

    def _genes(self, reads: AlignedReads) -> Ints:
        """Return the number of each record's gene, or NO_GENE unless its tag GX names exactly one."""
        records = reads.records
        width = 2 * self._gene_ids.itemsize + 2
        letters = _alignments.tag_texts(records.data, records.offsets[:-1], b"GX", width)
        texts = letters.view(f"S{width}")[:, 0]
        genes = np.full(len(records), NO_GENE)
        has_one: Mask = (letters[:, 0] != 0) & (texts != b"-") & ~(letters == ord(";")).any(axis=1)
        # With one letter more than the longest known ID, a longer ID cannot pass for a known one.
        ids = texts[has_one].astype(f"S{self._gene_ids.itemsize + 1}")
        indices = np.minimum(np.searchsorted(self._gene_ids, ids), len(self._gene_ids) - 1)
        unknown_ids = texts[has_one][self._gene_ids[indices] != ids]
        if len(unknown_ids):
            unknown = unknown_ids[0].decode(errors="replace")
            raise MpirnaError(
                f"reads were assigned to {unknown}, which is no gene of --gtf on this genome. "
                "Give the annotation that they were aligned with."
            )
        genes[has_one] = self._gene_numbers[indices]
        return genes
