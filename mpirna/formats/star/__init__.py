"""STAR's files: its index, that index as it lies in shared memory, and its log."""
