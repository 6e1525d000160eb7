"""The request for a report on the papers' claims."""

from typing import Annotated

from msgspec import Meta

from ialg.experiments.request import Request, Seed

OtherRuns = Annotated[
    tuple[str, ...],
    Meta(max_length=64, description="More runs of the same recipe, with other seeds or layers."),
]


class Report(Request, frozen=True, kw_only=True):
    """Test each of the paper's claims on a run, by rules that were fixed beforehand."""

    name = "report"
    function = "ialg.findings.report:make_report"
    slow = True

    out: Annotated[
        str | None, Meta(description="Also write a self-contained HTML page, with the figures.")
    ] = None
    size: Annotated[
        float,
        Meta(ge=0.01, le=100, description="Scale the number of sequences behind every claim."),
    ] = 1.0
    only: Annotated[
        tuple[str, ...], Meta(description="The ids of the claims to test. By default, all.")
    ] = ()
    others: OtherRuns = ()
    pretrained: Annotated[
        str, Meta(description="The model to compare an induction run with. It is never downloaded.")
    ] = "openai-community/gpt2"
    seed: Seed = 0
