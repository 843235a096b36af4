"""Inserting junctions into a STAR index in memory, with the bytes that STAR's own insertion gives."""

from mpirna.genomics.insertion._search import LONGEST_PREFIX
from mpirna.genomics.insertion.junction_list import settled
from mpirna.genomics.insertion.patch import MOST_JUNCTION_BYTES, Patch, room_for

__all__ = ["LONGEST_PREFIX", "MOST_JUNCTION_BYTES", "Patch", "room_for", "settled"]
