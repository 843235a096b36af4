"""Seeded RNA-seq samples with planted variants, for the demo, tests and benchmarks."""
