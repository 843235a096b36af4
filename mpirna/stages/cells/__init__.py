"""Droplet libraries: the molecules of each cell and gene, as STARsolo counts them."""

from mpirna.stages.cells.stage import CountCells

__all__ = ["CountCells"]
