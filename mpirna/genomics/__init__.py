"""Pure logic on reads, junctions and positions."""
