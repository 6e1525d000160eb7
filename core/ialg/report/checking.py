"""`report`: each claim about a task, tested on one checkpoint."""

from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Any

from ialg.errors import InputError, unknown
from ialg.files import user_path
from ialg.options import Topic
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.report.claim import CLAIMS, Claim, Evidence, ReportContext, ReportOptions, Verdict
from ialg.report.findings import Finding, Findings, summarise
from ialg.reproduce import flag, options
from ialg.runs.folder import open_run
from ialg.saving import check_target, save_file
from ialg.stats import Estimate
from ialg.task import Progress
lazy from ialg.report.page import page  # matplotlib is slow to import

_OPTIONAL = ("others", "pretrained")  # the options that only some claims read


class Report(ReportOptions, frozen=True, kw_only=True):
    """Test each of the paper's claims on a run, by a stated rule."""

    name = "report"
    title = "Test the papers' claims"
    topic = Topic.FINDINGS
    slow = True

    def run(self, loaded: LoadedModel, progress: Progress) -> Findings:
        return make_report(loaded, self, progress)


def claims_for(task: str) -> list[Claim]:
    return list(CLAIMS.of(task).values())


def make_report(loaded: LoadedModel, request: Report, progress: Progress) -> Findings:
    claims = _chosen(loaded, request)
    out = None if request.out is None else _writable(user_path(request.out))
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
    rough = "Below size 1, figures are rough, and fits have less data."
    notes = (rough,) if request.size < 1 else ()
    left_out = (claim for claim in claims_for(loaded.task_name) if claim not in claims)
    report = Findings(
        measured_on=loaded.measured_on(request, sequences),
        notes=notes,
        summary=summarise(findings, {claim.topic for claim in left_out}),
        findings=tuple(findings),
    )
    if out is not None:
        drawing = portion(progress, done / total, 1, "Drawing the figures")
        save_file(out, page(report, figures, drawing).encode())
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
    chosen = [claim for claim in claims if claim.id in (request.only or ids)]
    for option in _OPTIONAL:
        if option in options(request) and not any(option in claim.takes for claim in chosen):
            raise InputError(f"None of these claims about {loaded.name} reads {flag(option)}.")
    return chosen


def _writable(path: Path) -> Path:
    """Refuse before the minutes of work."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out writes a page: end {path} in .html. --save has other formats.")
    check_target(path)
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
        topic=claim.topic,
        claim=claim.claim,
        paper=claim.paper,
        rule=claim.rule,
        revised=claim.revised,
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
        what=verdict.what,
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
