"""The experiments of the induction-heads paper, for any subject."""
