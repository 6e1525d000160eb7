"""Requests for accuracy, intact and under interventions."""

from typing import Annotated, Literal

from msgspec import Meta

from ialg.experiments.request import Count, Intervened, Length, Seed


class Sets(Intervened, frozen=True, kw_only=True):
    """A request that names test sets."""

    dist: Annotated[
        str | None, Meta(description="One distribution. By default, each mechanism's.")
    ] = None
    pure: Annotated[bool, Meta(description="Only sequences that no other algorithm solves.")] = (
        False
    )
    mix: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="The probability of one more structure in a sequence. By default, 0.7."),
    ] = None
    structures: Annotated[
        tuple[str, ...],
        Meta(description="Structures or families to draw from. By default, the training groups."),
    ] = ()
    withhold_zero: Annotated[bool, Meta(description="Never give symbol 0 to an identity.")] = False
    n: Count = 512
    facts: Length = None
    seed: Seed = 0


class Eval(Sets, frozen=True, kw_only=True):
    """Measure each mechanism's accuracy, intact and with heads ablated."""

    name = "eval"
    function = "ialg.probes.accuracy:measure_accuracy"

    file: Annotated[
        str | None, Meta(description="A file of sequences, one a line, in place of drawn ones.")
    ] = None
    show: Annotated[
        Literal["none", "wrong", "broken", "all"],
        Meta(description="List the sequences that were wrong, or that the interventions broke."),
    ] = "none"
    most: Annotated[int, Meta(ge=1, description="The most sequences to list for a set.")] = 20


class EvalHistory(Sets, frozen=True, kw_only=True):
    """Follow the ablated accuracy through training, beside the intact one."""

    name = "eval-history"
    function = "ialg.probes.history:accuracy_history"
    slow = True
    spans_training = True

    n: Count = 128
    checkpoints: Annotated[
        int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
    ] = 40
