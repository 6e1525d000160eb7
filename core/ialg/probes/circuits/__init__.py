"""Finding a circuit among a model's edges, and testing it."""
