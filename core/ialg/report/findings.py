"""`report`: each claim about a task, tested on one checkpoint."""

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from math import isfinite
from pathlib import Path
from typing import Any

from ialg.errors import InputError, unknown
from ialg.files import write_atomically, writing
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.report.claim import CLAIMS, Claim, Evidence, ReportContext, ReportOptions, Verdict
from ialg.reproduce import options
from ialg.results import Result
from ialg.runs.folder import open_run
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Table, View

VERDICTS = {True: "holds", False: "fails", None: "untested"}


class Report(ReportOptions, frozen=True, kw_only=True):
    """Test each of the paper's claims on a run, by a stated rule."""

    name = "report"
    slow = True

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return make_report(loaded, self, progress)


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    claim: str
    paper: str
    measured: float | None = None
    low: float | None = None  # the 95% interval, where there is one
    high: float | None = None
    n: int | None = None
    detail: str  # what `measured` is and what else the rule read, or why there is no verdict
    rule: str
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
    def figure(self) -> str:
        """Ours, with its interval."""
        if self.measured is None:
            return "-"
        value, low, high = (_number(x) for x in (self.measured, self.low, self.high))
        return f"{value} ({low} to {high})" if low and high else value


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings(Result):
    findings: tuple[Finding, ...]

    @property
    def tally(self) -> str:
        count = Counter(finding.holds for finding in self.findings)
        return f"{count[True]} hold, {count[False]} fail, {count[None]} untested"

    def view(self) -> View:
        verdicts = ((f.id, VERDICTS[f.holds], f.figure, f.paper, f.claim) for f in self.findings)
        rules = ((f.id, f.rule, f.detail) for f in self.findings)
        return self._view(
            f"Findings: {self.tally}",
            Table("Claims", ("id", "verdict", "measured (95%)", "paper", "claim"), tuple(verdicts)),
            Table("Rules", ("id", "holds if", "found"), tuple(rules)),
        )


def claims_for(task: str) -> list[Claim]:
    return list(CLAIMS.get(task, ()))


def make_report(loaded: LoadedModel, request: Report, progress: Progress) -> Findings:
    claims = _chosen(loaded, request)
    out = None if request.out is None else _writable(Path(request.out))
    for other in map(open_run, request.others):
        if other.config.task_name != loaded.task_name:
            raise InputError(f"{other.name} has another task than {loaded.name}.")

    context, done, total = ReportContext(loaded, request), 0.0, sum(claim.cost for claim in claims)
    total *= 1 if out is None else 1.1  # the rest draws the figures
    findings, figures = [], []
    for claim in claims:
        context.progress = _never_back(progress, done / total, claim.cost / total, claim.id)
        context.progress(0, "")
        finding, evidence = _test(claim, context)
        findings.append(finding)
        figures.append(evidence)
        done += claim.cost

    sequences = f"each row's own sequences, at size {request.size:g}, seed {request.seed}"
    notes = ("Below size 1, figures are rough, and fits have less data.",) * (request.size < 1)
    report = Findings(
        measured_on=loaded.measured_on(request, sequences), notes=notes, findings=tuple(findings)
    )
    if out is not None:
        from ialg.report.page import page

        drawing = portion(progress, done / total, 1, "Drawing the figures")
        write_atomically(out, page(report, figures, drawing).encode())
    progress(1, "Done")
    return report


def _chosen(loaded: LoadedModel, request: Report) -> list[Claim]:
    claims = claims_for(loaded.task_name)
    if not claims:
        raise InputError(f"There are no claims to test on the {loaded.task_name} task.")
    ids = [claim.id for claim in claims]
    for asked in request.only:
        if asked not in ids:
            raise unknown("claim", asked, ids)
    return [claim for claim in claims if claim.id in (request.only or ids)]


def _writable(path: Path) -> Path:
    """Refuse before the minutes of work."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out writes a page: end {path} in .html. --save has other formats.")
    with writing(path):
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: its folder does not exist.")
        if path.is_dir():
            raise InputError(f"Cannot write {path}: it is a folder.")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its folder is read-only.")
    return path


def _never_back(progress: Progress, start: float, span: float, name: str) -> Progress:
    """A claim may run several experiments, each of which counts from 0."""
    most = 0.0

    def report(done: float, what: str) -> None:
        nonlocal most
        most = max(most, done)
        progress(min(start + span * most, 1), f"{name}: {what}" if what else name)

    return report


def _test(claim: Claim, context: ReportContext) -> tuple[Finding, list[Evidence]]:
    blank = Finding(
        id=claim.id,
        claim=claim.claim,
        paper=claim.paper,
        rule=claim.rule,
        about_learning=claim.about_learning,
        detail="",
    )
    try:
        verdict = claim.check(context)
    except InputError as error:
        return replace(blank, detail=str(error)), []
    shown = (verdict.evidence, *verdict.also)
    evidence = [e if isinstance(e, Evidence) else Evidence.of(e) for e in shown]
    on, own = evidence[0].on, context.loaded.measured_on(context.request, "")
    elsewhere = (on.run, on.step, on.model) != (own.run, own.step, own.model)
    finding = replace(
        blank,
        **_figures(verdict),
        detail=verdict.detail,
        holds=None if verdict.holds is None else bool(verdict.holds),
        measured_on=evidence[0].view.measured_on,
        commands=tuple(e.command for e in evidence),
        notes=tuple(dict.fromkeys(note for e in evidence for note in e.view.notes)),
        experiment=on.request.name,
        options=options(on.request, on.model),
    )
    if elsewhere:
        finding = replace(finding, run=on.run, step=on.step, model=on.model)
    return finding, evidence


def _figures(verdict: Verdict) -> dict[str, Any]:
    def finite(x: float | None) -> float | None:
        return None if x is None or not isfinite(x) else x if isinstance(x, int) else float(x)

    if not isinstance(e := verdict.measured, Estimate):
        return {"measured": finite(e)}
    return {"measured": finite(e.value), "low": finite(e.low), "high": finite(e.high), "n": e.n}


def _number(x: float | None) -> str:
    return "" if x is None else f"{x:,}" if isinstance(x, int) else f"{x:z,.3f}"
