"""The reads that have a cell, in the form in which they are shuffled and collapsed."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpirna.formats.arrays import Ints, Mask, Rows, sort_order
from mpirna.formats.spill import Items
from mpirna.genomics.droplets import _members
from mpirna.genomics.molecules import combined_hash, edges_of

NO_GENE = -1

# These are the kinds of row. The first two are reads that count for one gene.
EXONIC = 0
INTRONIC = 1
SEVERAL_GENES = 2
"""A read that lists the genes that it could come from."""
FITS = 3
"""A read that lists the transcripts that it fits. Its gene is the one whose exons it lies in, if there is only one."""
EXON_TALLY = 4
"""All FITS reads that have one gene and UMI."""

ROW = np.dtype(
    [
        ("cell", "<i8"),
        ("umi", "<i8"),
        ("gene", "<i4"),
        ("kind", "<u2"),
        ("size", "<u2"),
        ("before", "<i4"),
        ("after", "<i4"),
    ]
)
"""`size` is the length of the row's list.

Once UMIs are corrected, a *tally* stands for all of a cell's reads with one gene and UMI. It has their number `before`
and `after` the correction.
"""
Members = NDArray[np.int32]
"""The lists of some rows, one after another. Each rises. A member has a number, and then FLAG_BITS bits of flags."""
FLAG_BITS = 3


def no_members() -> Members:
    return np.empty(0, np.int32)


@dataclass(frozen=True)
class CellReads:
    """Rows with their lists."""

    rows: Rows
    members: Members = field(default_factory=no_members)

    @classmethod
    def of(cls, **columns: ArrayLike) -> "CellReads":
        """Make rows without lists of these columns, among which `cell` must be. The others are zero."""
        rows = np.zeros(np.size(columns["cell"]), ROW)
        for name, values in columns.items():
            rows[name] = values
        return cls(rows)

    @classmethod
    def parse(cls, row_bytes: bytearray, data: bytearray) -> "CellReads":
        return cls(np.frombuffer(row_bytes, ROW), np.frombuffer(data, np.int32))

    @classmethod
    def join(cls, batches: Iterable["CellReads"]) -> "CellReads":
        parts = [cls(np.empty(0, ROW)), *batches]
        return cls(np.concatenate([part.rows for part in parts]), np.concatenate([part.members for part in parts]))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Mask) -> "CellReads":
        members = self.members[np.repeat(which, self.rows["size"])] if len(self.members) else self.members
        return CellReads(self.rows.compress(which), members)

    def of_kind(self, kind: int) -> "CellReads":
        return self.take(self.rows["kind"] == kind)

    @property
    def of_one_gene(self) -> Rows:
        """The rows that count for a gene."""
        return self.rows.compress(self.rows["kind"] <= INTRONIC)

    @property
    def member_edges(self) -> Ints:
        """Where each row's list starts, and then where the last one ends."""
        return np.append(0, np.cumsum(self.rows["size"], dtype=np.int64))

    def as_items(self, buckets: Ints) -> Items:
        rows = self.rows.view(np.uint8).reshape(-1, ROW.itemsize)
        return Items(buckets, rows, self.members.view(np.uint8), self.member_edges * self.members.itemsize)

    def gene_keys(self) -> Ints:
        """Return a hash that the reads of one cell and gene share. Those without a gene are spread by their UMIs."""
        rows = self.rows
        return combined_hash(rows["cell"], np.where(rows["gene"] == NO_GENE, rows["umi"], rows["gene"]))

    def umi_keys(self) -> Ints:
        """Return a hash that the rows of one cell and UMI share."""
        return combined_hash(self.rows["cell"], self.rows["umi"])

    def by_molecule(self) -> "CellReads":
        """Return a row for each cell and UMI, in order, with the members that all its reads have, if there are any.

        A member gets the flags of all those reads.
        """
        order = sort_order(self.rows["cell"], self.rows["umi"])
        edges = edges_of(self.rows["cell"][order], self.rows["umi"][order])
        sizes, members = _members.common_members(self.members, self.member_edges, order, edges)
        rows = self.rows.take(order[edges[:-1]])
        rows["size"] = sizes
        return CellReads(rows.compress(sizes > 0), members)
