"""The output folder: checkpoints, the plan, the merged tables and run.json."""
