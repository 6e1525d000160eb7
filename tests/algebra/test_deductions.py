import numpy as np
import pytest

from ialg.algebra import deductions
from ialg.algebra.deductions import REASONS, UNKNOWN, deduced, reasons
from ialg.algebra.sampler import Sample, draw
from ialg.algebra.worlds import Catalogue, Worlds


def in_cyclic(order, *operands):
    """A sequence of sums, whose symbols are the numbers themselves."""
    worlds = Worlds(Catalogue((f"C{order}",)), np.array([[0]]), np.arange(16)[None])
    return Sample("", "", np.array([[(a, b, (a + b) % order) for a, b in operands]]), worlds)


@pytest.mark.parametrize(
    ("reason", "order", "operands"),
    [
        ("identity or cancel", 10, [(0, 3), (4, 0)]),
        ("one chain", 10, [(1, 2), (2, 4), (3, 4), (1, 6)]),
        ("one chain, with commuted facts", 10, [(2, 1), (2, 4), (3, 4), (1, 6)]),
        ("one chain, with an inverse", 10, [(2, 4), (1, 6), (3, 4), (1, 2)]),
        ("longer chains", 10, [(1, 1), (1, 2), (1, 3), (1, 4), (1, 5), (3, 3)]),
        ("the group's order", 10, [(1, 2), (3, 4)]),
    ],
)
def test_a_worked_example_has_its_reason(reason, order, operands):
    assert REASONS[reasons(in_cyclic(order, *operands))[0]] == reason


@pytest.mark.parametrize("name", deductions._REASONS)
def test_every_deduction_is_true_and_some_are_made(name):
    sample = draw("holdout", 100, 16, 0)
    answers = deduced(sample, np.arange(100), *deductions._REASONS[name])
    made = answers != UNKNOWN
    assert made.sum() >= 10
    assert (answers[made] == sample.batch.answers[made]).all()
