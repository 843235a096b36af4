"""The commands' options, and the settings by which a rerun tells that they have changed."""
