"""The names that the algebra tracks. They stand apart, so that opening a run loads no sampler."""

from ialg.algebra.solvers import ALGORITHMS

MEASURES = (
    "loss",
    "answer_loss",
    "structure",
    "closure",
    "closure_strict",
    "closure_loose",
    "promotion",
    *ALGORITHMS,
    "holdout",
)
