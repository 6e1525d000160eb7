"""Findings: the papers' claims, tested on this checkpoint."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg.report import findings as report
from ialg.report.checking import claims_for
from ialg_tui.dialogs.evidence import Evidence
from ialg_tui.dialogs.form import prompt
from ialg_tui.keys import after, key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.backdrop import Box
from ialg_tui.widgets.lines import BLUE, ORANGE, dimmed, fit, labelled, line, number, wrapped
from ialg_tui.widgets.measured import Measuring
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.stock import Cell, RowTable
from ialg_tui.worker.jobs import Answer

_VERDICTS = {
    True: ("holds", f"bold {BLUE}"),
    False: ("FAILS", f"bold {ORANGE}"),
    None: ("  -  ", "dim"),
}
_VIEWS = {"claims": (True, False, None), "those that fail": (False,), "those untested": (None,)}
_TOPIC, _WHAT = 21, 22  # columns
_BESIDE_THE_LIST = 24  # rows, for the bars and one claim in full
_SIZES = (0.1, 0.3, 1.0, 3.0)
_UNTESTED = "This has not been tested at this checkpoint. Press M to test every claim."


class Claims(RowTable, Measuring[report.Findings]):
    TITLE = "claims"
    START = "M tests them, and - makes the test smaller"
    view = "claims"
    words = ""  # the filter

    @property
    def experiment(self) -> str:
        return "report"

    def heading(self, answer: Answer[report.Findings]) -> str:
        size = getattr(answer.job.request, "size", 1)
        return answer.view.title + ("" if size == 1 else f", at size {size:g}")

    def findings(self) -> Sequence[report.Finding]:
        """Before any test, the claims with their rules."""
        if not self.lab.has_catalog:
            return []
        self.measure()
        if self.now.answer:
            return self.now.answer.result.findings
        return [
            report.Finding(
                id=claim.id,
                topic=claim.topic,
                revised=claim.revised,
                claim=claim.claim,
                paper=claim.paper,
                rule=claim.rule,
                about_learning=claim.about_learning,
                detail=_UNTESTED,
            )
            for claim in claims_for(self.lab.task)
        ]

    @property
    def chosen(self) -> report.Finding | None:
        name = self.chosen_name
        return next((finding for finding in self.findings() if finding.id == name), None)

    def listed(self) -> list[report.Finding]:
        """By mechanism, as the view and the filter have them."""
        findings, words = self.findings(), self.words.casefold().split()
        topics = list(dict.fromkeys(finding.topic for finding in findings))
        return [
            finding
            for finding in sorted(findings, key=lambda finding: topics.index(finding.topic))
            if finding.holds in _VIEWS[self.view]
            and all(w in f"{finding.id} {finding.topic} {finding.claim}".casefold() for w in words)
        ]

    def table(self, width: int) -> tuple[Sequence[str], dict[str, Sequence[Cell]]]:
        findings, pinned, wide = self.listed(), self.pinned.current, width > 110
        then = {f.id: f.holds for f in pinned.result.findings} if pinned else {}
        columns: dict[str, list[Cell]] = {"": [_VERDICTS[f.holds] for f in findings]}
        if then:
            columns["◆"] = [_VERDICTS[then.get(f.id)] for f in findings]
        if wide:
            befores = ["", *(finding.topic for finding in findings)]
            topics = (
                f.topic if f.topic != b else "" for f, b in zip(findings, befores, strict=False)
            )
            columns["about"] = [(fit(topic, _TOPIC), "bold") for topic in topics]
        room = width - 7 * (1 + bool(then)) - (_TOPIC + 2) * wide - 2
        measured = any(finding.measured is not None for finding in findings)
        what = min(max(len(f.what) for f in findings), max(room // 4, _WHAT)) if measured else 0
        room -= (what + 10 if what else 0) + 2 * wide
        longest = max((len(finding.claim) for finding in findings), default=0)
        claim = min(longest, room - room // 5) if wide else room
        paper = room - claim
        columns["claim"] = [fit(finding.claim, claim) for finding in findings]
        if what:
            columns["  ours"] = [(number(finding.measured, 6), "bold") for finding in findings]
            columns["which is"] = [fit(finding.what, what) for finding in findings]
        if paper:
            columns["the paper's"] = [(fit(finding.paper, paper), "dim") for finding in findings]
        rows = zip(*columns.values(), strict=True)
        return list(columns), {f.id: row for f, row in zip(findings, rows, strict=True)}

    def follow(self) -> None:
        self.fill()
        self.name_frame(self.size.width)
        if self.view != "claims" or self.words:
            self.title_now += f": {self.view}" + (f" with {self.words!r}" if self.words else "")
        if not self.now.answer and self.findings():
            advance = self.advance()
            self.remark = f"{advance.what} {advance.done:.0%}" if advance else self.START
        elif self.lab.state.interventions and self.now.final:
            self.remark = "tested intact"
        self.set_class(self.now.answer is not None and not self.now.current, "-old")
        self.show_frame()


class ClaimInFull(Pane):
    def __init__(self, claims: Claims) -> None:
        super().__init__()
        self._claims = claims

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        finding, now = self._claims.chosen, self._claims.now
        old = now.answer is not None and not now.current
        self.title_now = f"{'old: ' if old else ''}{finding.topic}: {finding.id}" if finding else ""
        if now.error:
            return wrapped(now.error, width, f"bold {ORANGE}")
        if not finding and self._claims.findings():
            return wrapped("No claim is in this view. v and / change it.", width, "dim")
        if not finding:
            none = f"No study makes claims about the {self.lab.task} task."
            return wrapped(none, width, "dim") if self.lab.has_catalog else []
        style, listed = "dim" if old else "", self._claims.listed()
        lines = _in_full(finding, width, style)
        for later in listed[listed.index(finding) + 1 :]:  # for as long as there is room
            heading = line(_VERDICTS[later.holds], (f" {later.topic}: {later.id}", "bold"))
            more = [line(), heading, *_in_full(later, width, style)]
            if len(lines) + len(more) > height:
                break
            lines += more
        return lines


def _in_full(finding: report.Finding, width: int, style: str) -> list[Strip]:
    ours = "" if finding.measured is None else f"{finding.what}: {finding.figure}."
    parts = {
        "claim": finding.claim,
        "ours": " ".join(filter(None, (ours, finding.detail))),
        "paper": finding.paper,
        "holds if": finding.full_rule,
        "on": finding.measured_on or "",
        "note": " ".join(finding.notes),
        "again": "\n".join(finding.commands[:1]),
    }
    return labelled(parts, width, style)


class ByMechanism(Pane):
    """The report summed up: a mark for each claim."""

    def __init__(self, claims: Claims) -> None:
        super().__init__()
        self._claims = claims

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        now = self._claims.now
        old = now.answer is not None and not now.current
        self.title_now = "old: by mechanism" if old else "by mechanism"
        self.remark = "■ holds  × fails  · untested"
        summaries = report.summarise(self._claims.findings())
        room = min(max((len(summary.topic) for summary in summaries), default=0), width // 2)
        lines = [
            line(
                fit(summary.topic, room),
                f"  {summary.verdict:20}",
                ("■" * len(summary.hold), BLUE),
                ("×" * len(summary.fail), f"bold {ORANGE}"),
                ("·" * len(summary.untested), "dim"),
            )
            for summary in summaries
        ]
        return dimmed(lines) if old else lines


class Findings(LabScreen):
    ABOUT = "The papers' claims, each tested on this checkpoint by a stated rule."
    TERMS = (
        "A dash is a claim that is untested, or that this run cannot test. The test takes minutes, "
        "and goes on while you use the other screens. A shipped run comes with its last one."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "evidence", "Open the view that shows the chosen claim"),
        key("M", "measure", "test", "Test the claims at this checkpoint"),
        key("v", "view(1)", "view", "List every claim, those that fail, or those untested"),
        key("/", "filter", "filter", "List only the claims that hold some words"),
        key("+,=", "more(1)", "size", "Test the claims on more sequences", "+ -"),
        key("-", "more(-1)", "", "Test the claims on fewer sequences, which is faster"),
        key("o", "options", "options", "Edit the report's options"),
    ]

    def body(self) -> ComposeResult:
        self.claims = Claims()
        summary = ByMechanism(self.claims).add_class("-if-roomy")
        yield self.claims
        yield Box(ClaimInFull(self.claims), summary, id="claim")

    def arrange_for_state(self) -> None:
        """A short list leaves its room to the claims in full."""
        rows = max(len(self.claims.findings()), 1) + 3
        spare = self.has_class("-tall") and rows < self.app.size.height - _BESIDE_THE_LIST
        self.claims.styles.height = rows if spare else "1fr"
        self.set_class(spare, "-few-claims")

    def action_view(self, by: int) -> None:
        self.claims.view = after(self.claims.view, list(_VIEWS), by)
        self.lab.changed()

    async def action_filter(self) -> None:
        def take(typed: str) -> None:
            self.claims.words = typed.strip()
            self.lab.changed()

        about = "Words of a claim or of its mechanism. None lists every claim."
        await self.app.push_screen(prompt("Filter", self.claims.words, about, take))

    def action_more(self, by: int) -> None:
        options = self.lab.options("report")
        now = options.get("size", 1.0)
        size = next((size for size in _SIZES[::by] if (size - now) * by > 0), now)
        self.lab.set_options("report", options | {"size": size})
        self.shell.tell(f"M now tests on {size:g} times the usual sequences.")

    async def action_open(self) -> None:
        finding, answer = self.claims.chosen, self.claims.now.answer
        if not (finding and answer):
            return self.claims.start()
        if not finding.experiment:
            raise InputError(f"Nothing was measured for this claim. {finding.detail}")
        return await self.app.push_screen(Evidence(finding, answer.job))
