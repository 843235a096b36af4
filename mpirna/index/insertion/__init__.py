"""Inserting junctions into a STAR index in memory, with the bytes that STAR's own insertion gives."""

from mpirna.index.insertion._search import LONGEST_PREFIX
from mpirna.index.insertion.junction_list import merge_junctions
from mpirna.index.insertion.patch import MAX_JUNCTION_BYTES, Patch, room_for

__all__ = ["LONGEST_PREFIX", "MAX_JUNCTION_BYTES", "Patch", "merge_junctions", "room_for"]
