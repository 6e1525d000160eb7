"""Training. `recipes` and `schedule` need no torch."""
