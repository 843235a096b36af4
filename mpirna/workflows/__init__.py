"""The commands' stages, in order."""
