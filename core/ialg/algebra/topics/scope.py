"""What a run can be tested on. That follows from its recipe, so every checkpoint gets the same."""

from typing import Annotated

from msgspec import Meta

from ialg.algebra.structures import structure
from ialg.algebra.task import Algebra
from ialg.probes.loaded import LoadedModel
from ialg.report.claim import ReportContext, Untestable
from ialg.stats import Estimate

SHORT, LONG, LONGEST = 20, 100, 200  # facts
LEAST_EFFECT = 0.1  # on a probability or a share, for a part to count as a cause

Dist = Annotated[str, Meta(description="The distribution to draw sequences from.")]


def algebra_of(loaded: LoadedModel) -> Algebra:
    assert isinstance(loaded.task, Algebra)
    return loaded.task


def own_structures(loaded: LoadedModel) -> tuple[str, ...]:
    return algebra_of(loaded).structures


def longest_planned(loaded: LoadedModel) -> int:
    """The most facts that any stage of the run trains on, whether or not it has got there."""
    return max(length for stage in loaded.its_run().config.stages for length in stage.lengths)


def up_to(context: ReportContext, facts: int, *, at_least: int = 2) -> int:
    """So many facts, or the most that the run trains on. Models seldom extrapolate."""
    longest = longest_planned(context.loaded)
    if longest < at_least:
        raise Untestable(
            f"The claim is about contexts of {at_least} facts or more, and this run trains on "
            f"at most {longest}."
        )
    return min(facts, longest)


def needs_identities(context: ReportContext) -> None:
    if all(structure(name).axioms.identity is None for name in own_structures(context.loaded)):
        raise Untestable("No structure that this run trains on has an identity.")


def is_causal(effect: Estimate) -> bool:
    return effect.value >= LEAST_EFFECT and effect.low > 0
