"""Whether a library is any good: sums over its reads and alignments, and the figures that they give."""
