"""Marking duplicates, splitting at introns and recalibrating."""
