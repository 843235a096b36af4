"""What a stage is, which stages a rerun needs, and running them."""
