"""Settings: their schema, and reading and writing them."""
