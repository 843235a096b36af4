"""The engine of both commands: what a stage is, which stages a run needs, and running them on groups of samples."""
