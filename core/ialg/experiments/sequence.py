"""The request to look at one sequence."""

from typing import Annotated

from msgspec import Meta

from ialg.experiments.request import Intervened, Length, Seed


class OneSequence(Intervened, frozen=True, kw_only=True):
    """Take one prediction apart: solvers, attention, the logit lens and each head's push."""

    name = "sequence"
    function = "ialg.probes.algebra.microscope:examine"
    tasks = ("algebra",)

    text: Annotated[
        str | None, Meta(description="The sequence, such as 'ab=c,ba='. By default, one is drawn.")
    ] = None
    source: Annotated[
        str | None,
        Meta(description="The sequence that ablations and the patch take activations from."),
    ] = None
    dist: Annotated[str, Meta(description="The distribution to draw a sequence from.")] = "copy"
    facts: Length = None
    seed: Seed = 0
