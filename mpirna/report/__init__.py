"""Progress, the trace and the record of a run."""
