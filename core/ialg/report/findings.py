"""A report's rows, and what they add up to for each mechanism."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from ialg.results import Result
from ialg.views import Table, View

VERDICTS = {True: "holds", False: "fails", None: "untested"}


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    topic: str  # the mechanism that it is about
    claim: str
    paper: str
    measured: float | None = None
    what: str = ""  # what `measured` is, in a few words
    low: float | None = None  # the 95% interval, where there is one
    high: float | None = None
    n: int | None = None
    detail: str  # more on `measured` and what else the rule read, or why there is no verdict
    rule: str
    revised: str = ""  # how the rule was changed after a result was known, if it was
    about_learning: bool
    holds: bool | None = None
    measured_on: str | None = None
    commands: tuple[str, ...] = ()  # the first gives `measured` again, the rest other figures
    notes: tuple[str, ...] = ()
    experiment: str | None = None  # with its options, the view that shows the finding
    options: dict[str, Any] = field(default_factory=dict)
    run: str | None = None  # these three are set where the view is of another subject
    step: int | None = None
    model: str | None = None

    @property
    def full_rule(self) -> str:
        if not self.revised:
            return self.rule
        return f"{self.rule}. Changed after a result was known: {self.revised}"

    @property
    def figure(self) -> str:
        """Ours, with its interval."""
        if self.measured is None:
            return "-"
        value, low, high = (_number(x) for x in (self.measured, self.low, self.high))
        return f"{value} ({low} to {high})" if low and high else value


@dataclass(frozen=True)
class Summary:
    """The ids of one mechanism's claims, by their verdict."""

    topic: str
    verdict: str  # in words, of the claims that this run can test
    hold: tuple[str, ...]
    fail: tuple[str, ...]
    untested: tuple[str, ...]


def summarise(findings: Sequence[Finding], cut_short: Container[str] = ()) -> tuple[Summary, ...]:
    """`cut_short` has the topics with claims that the report was not asked to test."""
    summaries = []
    for topic in dict.fromkeys(finding.topic for finding in findings):
        hold, fail, untested = (
            tuple(f.id for f in findings if f.topic == topic and f.holds is holds)
            for holds in VERDICTS
        )
        if fail:
            verdict = "holds in part" if hold else "fails"
        elif hold:
            verdict = "holds where tested" if untested or topic in cut_short else "holds"
        else:
            verdict = "untested"
        summaries.append(Summary(topic, verdict, hold, fail, untested))
    return tuple(summaries)


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings(Result):
    summary: tuple[Summary, ...]
    findings: tuple[Finding, ...]

    def view(self) -> View:
        topics = tuple(
            (s.topic, s.verdict, *map(", ".join, (s.hold, s.fail, s.untested)))
            for s in self.summary
        )
        verdicts = tuple(
            (f.id, VERDICTS[f.holds], f.figure, f.what, f.paper, f.claim) for f in self.findings
        )
        rules = tuple((f.id, f.full_rule, f.detail) for f in self.findings)
        columns = ("id", "verdict", "measured (95%)", "which is", "paper", "claim")
        return self._view(
            "Findings",
            Table("By mechanism", ("topic", "verdict", "hold", "fail", "untested"), topics),
            Table("Claims", columns, verdicts),
            Table("Rules", ("id", "holds if", "found"), rules),
        )


def _number(x: float | None) -> str:
    return "" if x is None else f"{x:,}" if isinstance(x, int) else f"{x:z,.3f}"
