"""RNA-seq reads to variant calls under MPI."""

__version__ = "0.1.0"
