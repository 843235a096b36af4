"""Sample sheets and the names in them."""
