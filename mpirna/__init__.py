"""RNA-seq reads to variant calls under MPI."""

__version__ = "0.2.0"
