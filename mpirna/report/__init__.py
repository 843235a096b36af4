"""Progress, the trace and report.html."""
