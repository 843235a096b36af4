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
_CONFIDENT, _OUTVOTED = 1, 2
"""Bits of Cell Ranger's tag xf."""


class DropletReads:
    """It gives a row for each read. The barcode and the UMI are zero where they cannot be used."""

    def __init__(self, barcode_bases: int, umi_bases: int, genes: Mapping[str, int]) -> None:
        self._barcode_bases, self._umi_bases = barcode_bases, umi_bases
        self.row = np.dtype(
            [("barcode", "<i8"), ("umi", "<i8"), ("gene", "<i4"), ("qualities", "u1", (barcode_bases,))]
        )
        ids = sorted(genes, key=str.encode)
        self._ids, self._numbers = np.array([gene.encode() for gene in ids]), np.array([genes[gene] for gene in ids])

    def as_sequenced(self, reads: AlignedReads) -> Rows:
        """From STAR's alignments. A UMI with an N, or of one letter, spoils the barcode too."""
        rows, data, starts = self._rows(reads, "CR", "UR"), reads.records.data, reads.records.offsets[reads.firsts]
        rows["qualities"] = _alignments.tag_texts(data, starts, b"CY", self._barcode_bases)
        is_spoilt = barcodes.has_n(rows["umi"]) | (rows["umi"] % barcodes.all_of(1, self._umi_bases) == 0)
        rows["barcode"][is_spoilt] = rows["umi"][is_spoilt] = 0
        return rows

    def as_corrected(self, reads: AlignedReads) -> Rows:
        """From a file of Cell Ranger's or STARsolo's."""
        rows, records = self._rows(reads, "CB", "UB"), reads.records
        has_barcode = ~np.isin(reads.tag("CB")[reads.firsts], (0, ord("-")))
        is_odd = has_barcode & (barcodes.lengths_of(rows["barcode"]) != self._barcode_bases)
        for first in reads.firsts[is_odd][:1].tolist():
            raise MpirnaError(
                f"read {name_at(records, first)}: its tag CB is not a barcode of {self._barcode_bases} bases, "
                "with or without -1. Check the chemistry, and give each library's own file."
            )
        verdicts, is_judged = reads.tag("xf"), reads.any(_alignments.has_tag(records.data, records.offsets, b"xf"))
        rows["umi"][reads.any(verdicts & _OUTVOTED)] = 0
        rows["gene"][is_judged & ~reads.any(verdicts & _CONFIDENT)] = NO_GENE
        return rows

    def _rows(self, reads: AlignedReads, barcode_tag: str, umi_tag: str) -> Rows:
        data, starts = reads.records.data, reads.records.offsets[reads.firsts]
        rows = np.zeros(len(starts), self.row)
        rows["barcode"], rows["umi"] = (barcodes.of_tags(data, starts, tag.encode()) for tag in (barcode_tag, umi_tag))
        rows["gene"] = np.maximum.reduceat(self._genes(reads), reads.firsts)
        return rows

    def _genes(self, reads: AlignedReads) -> Ints:
        """Of each record."""
        records, width = reads.records, 2 * self._ids.itemsize + 2
        letters = _alignments.tag_texts(records.data, records.offsets[:-1], b"GX", width)
        texts, genes = letters.view(f"S{width}")[:, 0], np.full(len(records), NO_GENE)
        has_one: Mask = (letters[:, 0] != 0) & (texts != b"-") & ~(letters == ord(";")).any(axis=1)
        ids = texts[has_one].astype(f"S{self._ids.itemsize + 1}")
        places = np.minimum(np.searchsorted(self._ids, ids), len(self._ids) - 1)
        for unknown in texts[has_one][self._ids[places] != ids][:1].tolist():
            raise MpirnaError(
                f"reads were assigned to {unknown.decode(errors='replace')}, which is no gene of --gtf on this genome. "
                "Give the annotation that they were aligned with."
            )
        genes[has_one] = self._numbers[places]
        return genes
