"""Where a run can be tested. It depends on the run's recipe, so every checkpoint gets the same."""

from ialg.algebra.structures import structure
from ialg.algebra.topics.reading import longest_planned, own_structures
from ialg.report.claim import ReportContext, Untestable

SHORT, LONG, LONGEST = 20, 100, 200  # facts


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
