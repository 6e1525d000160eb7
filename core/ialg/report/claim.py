"""What a claim is: a paper's statement, a rule, and the function that applies the rule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

from msgspec import Meta

from ialg.errors import InputError
from ialg.options import OtherRuns, Seed
from ialg.probes.loaded import LoadedModel
from ialg.probes.request import Request
from ialg.registry import TaskRegistry
from ialg.results import MeasuredOn, Result
from ialg.stats import Estimate
from ialg.task import Progress, silent
from ialg.views import View

_FEWEST = 8  # sequences in a set, however small the report


class ReportOptions(Request, frozen=True, kw_only=True):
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
        tuple[str, ...],
        Meta(description="Large models to compare with. By default, the usual ones at hand."),
    ] = ()
    seed: Seed = 0


class Untestable(InputError):
    """This run cannot test a claim. The message says why."""


@dataclass(frozen=True)
class Evidence:
    """A figure, and how to get it again."""

    view: View
    command: str
    on: MeasuredOn  # of the experiment that shows it

    @staticmethod
    def of(result: Result) -> Evidence:
        return Evidence(result.view(), result.measured_on.command, result.measured_on)


@dataclass(frozen=True)
class Verdict:
    holds: bool | None  # None where the measurement cannot tell
    measured: Estimate | float | None  # the figure to set beside the paper's
    detail: str  # what that figure is, and any others that the rule reads
    evidence: Result | Evidence  # where the figure comes from
    also: tuple[Result, ...] = ()  # where the others do
    what: str = ""  # what `measured` is, in a few words, such as "accuracy at 20 facts"


class ReportContext:
    """What the claims of one report share. No experiment runs twice."""

    def __init__(self, loaded: LoadedModel, request: ReportOptions) -> None:
        self.loaded, self.request, self.seed = loaded, request, request.seed
        self.progress: Progress = silent
        self._found: dict[object, Result | InputError] = {}

    def n(self, usual: int) -> int:
        """The sequences that a set gets at this report's size."""
        return max(_FEWEST, round(usual * self.request.size))

    def measure[R: Result](
        self, request: Request, kind: type[R], on: LoadedModel | None = None
    ) -> R:
        """An experiment's result, on the report's subject unless `on` is another."""
        loaded = on or self.loaded
        key = request, loaded.name, loaded.run and loaded.run.path, loaded.step
        if key not in self._found:
            try:
                self._found[key] = request.measure(loaded, self.progress)
            except InputError as error:
                self._found[key] = error
        if isinstance(found := self._found[key], InputError):
            raise found
        assert isinstance(found, kind)
        return found


@dataclass(frozen=True)
class Claim:
    id: str
    check: Callable[[ReportContext], Verdict]  # an InputError makes the row null, with its message
    claim: str
    paper: str  # the paper's figure, or its words where it gives none
    rule: str
    about_learning: bool = True  # false for a claim about the data alone
    cost: float = 0.2  # in rough seconds, which share out the progress bar
    topic: str = "Other claims"  # the mechanism that the report sums it up under
    takes: tuple[str, ...] = ()  # which of the options `others` and `pretrained` it reads
    revised: str = ""  # how the rule was changed after a result was known, if it was


def under(topic: str, *claims: Claim) -> tuple[Claim, ...]:
    """These claims, all about one mechanism."""
    return tuple(replace(claim, topic=topic) for claim in claims)


CLAIMS = TaskRegistry[Claim]("claim")
"""Each task's claims, in the order of the report."""
