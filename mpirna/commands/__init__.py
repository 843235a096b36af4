"""Each command as its list of stages."""
