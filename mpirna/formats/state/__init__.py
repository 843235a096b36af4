"""What a run stores for later runs."""
