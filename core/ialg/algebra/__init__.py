"""The in-context algebra task: structures, sequences and the algorithms that solve them."""
