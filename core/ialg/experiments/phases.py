"""The request to follow the paper's skills through training."""

from typing import Annotated

from msgspec import Meta

from ialg.experiments.generalisation import Several
from ialg.experiments.report import OtherRuns
from ialg.experiments.request import Length, Request


class Phases(Request, frozen=True, kw_only=True):
    """Follow the seven skills through training, and mark each one's onset on the loss curve."""

    name = "phases"
    function = "ialg.probes.algebra.phases:measure_phases"
    tasks = ("algebra",)
    slow = True
    spans_training = True

    others: OtherRuns = ()
    n: Several = 128
    facts: Length = None
    checkpoints: Annotated[
        int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
    ] = 60
