"""Requests about how far the model's accuracy carries: to other lengths, structures and symbols."""

from typing import Annotated

from msgspec import Meta

from ialg import limits
from ialg.experiments.request import Intervened, Length, Seed

Several = Annotated[int, Meta(ge=2, le=limits.SEQUENCES, description="Sequences in each set.")]

USUAL_LENGTHS = (2, 5, 10, 15, 20, 25, 50, 75, 100, 150, 200)


class Lengths(Intervened, frozen=True, kw_only=True):
    """Chart accuracy against the number of facts, beside what the five algorithms solve."""

    name = "lengths"
    function = "ialg.probes.algebra.lengths:accuracy_by_length"
    tasks = ("algebra",)
    slow = True

    dists: Annotated[
        tuple[str, ...],
        Meta(description="The distributions. By default, train, holdout and each mechanism's."),
    ] = ()
    lengths: Annotated[
        tuple[Annotated[int, Meta(ge=1, le=limits.FACTS)], ...],
        Meta(
            max_length=limits.FACTS,
            description="Numbers of facts. By default, from 2 to 200, or to 2.5 times the "
            "longest trained if that is less.",
        ),
    ] = ()
    mix: Annotated[
        float, Meta(ge=0, le=1, description="The probability of one more structure in a sequence.")
    ] = 0.5
    n: Several = 128
    seed: Seed = 0


class Structures(Intervened, frozen=True, kw_only=True):
    """Measure hold-out accuracy on each group, and on structures that training never shows."""

    name = "structures"
    function = "ialg.probes.algebra.generalisation:accuracy_by_structure"
    tasks = ("algebra",)
    slow = True

    structures: Annotated[
        tuple[str, ...],
        Meta(
            max_length=256,
            description="Families, structures or CSV tables, each a set. By default, each family.",
        ),
    ] = ()
    n: Several = 512
    facts: Length = None
    seed: Seed = 0


class ZeroIdentity(Intervened, frozen=True, kw_only=True):
    """Make symbol 0 the identity, which it never is in training, and compare the accuracy."""

    name = "zero-identity"
    function = "ialg.probes.algebra.generalisation:zero_identity"
    tasks = ("algebra",)

    n: Several = 512
    facts: Length = None
    seed: Seed = 0
