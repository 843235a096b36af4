"""The aligner's index in the shared memory of each node, and putting the junctions of a first pass into it."""
