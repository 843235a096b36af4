"""One adapter per outside program, and the launcher that runs them."""
