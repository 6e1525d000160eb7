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
from ialg_tui.keys import key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.lines import BLUE, ORANGE, beside, fit, line, number, wrapped
from ialg_tui.widgets.measured import Measuring
from ialg_tui.widgets.pane import Pane
from ialg_tui.widgets.stock import Cell, RowTable
from ialg_tui.worker.jobs import Answer

_VERDICTS = {
    True: ("holds", f"bold {BLUE}"),
    False: ("FAILS", f"bold {ORANGE}"),
    None: ("  -  ", "dim"),
}
_SIZES = (0.1, 0.3, 1.0, 3.0)
_UNTESTED = "This has not been tested at this checkpoint. Press M to test every claim."


class Claims(RowTable, Measuring[report.Findings]):
    TITLE = "claims"
    START = "M tests the claims here. After -, it is faster"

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

    def table(self, width: int) -> tuple[Sequence[str], dict[str, Sequence[Cell]]]:
        findings, pinned = self.findings(), self.pinned.current
        then = {f.id: f.holds for f in pinned.result.findings} if pinned else {}
        room = width - 20 - (7 if then else 0)
        what, paper = (room // 4, room // 4) if width > 110 else (room // 3, 0)
        rows: dict[str, Sequence[Cell]] = {}
        for finding in findings:
            cells: list[Cell] = [_VERDICTS[finding.holds]]
            if then:
                cells.append(_VERDICTS[then.get(finding.id)])
            cells += [
                fit(finding.claim, room - what - paper),
                (number(finding.measured, 6), "bold"),
                fit(finding.what, what),
            ]
            if paper:
                cells.append((fit(finding.paper, paper - 2), "dim"))
            rows[finding.id] = cells
        headings = ["", *(["◆"] if then else []), "claim", "  ours", "which is"]
        return [*headings, "the paper's"] if paper else headings, rows

    def follow(self) -> None:
        self.fill()
        self.name_frame(self.size.width)
        if not self.now.answer and self.lab.has_catalog:
            advance = self.advance()
            self.remark = f"{advance.what} {advance.done:.0%}" if advance else self.START
        self.set_class(self.now.answer is not None and not self.now.current, "-old")
        self.show_frame()


class ClaimInFull(Pane):
    def __init__(self, claims: Claims) -> None:
        super().__init__()
        self._claims = claims

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        finding, now = self._claims.chosen, self._claims.now
        old = now.answer is not None and not now.current
        self.title_now = ("old: " if old else "") + finding.id if finding else ""
        if now.error:
            return wrapped(now.error, width, f"bold {ORANGE}")
        if not finding:
            none = f"No study makes claims about the {self.lab.task} task."
            return wrapped(none, width, "dim") if self.lab.has_catalog else []
        ours = "" if finding.measured is None else f"{finding.what}: {finding.figure}."
        parts = {
            "claim": finding.claim,
            "ours": " ".join(filter(None, (ours, finding.detail))),
            "paper": finding.paper,
            "holds if": finding.full_rule,
            "on": finding.measured_on,
            "note": " ".join(finding.notes),
        }
        lines = []
        for label, text in parts.items():
            if text:
                said = wrapped(text, width - 9, "dim" if old else "")
                lines += beside([line((label, "dim"))], said, 9)
        return lines


class Findings(LabScreen):
    ABOUT = "The papers' claims, each tested on this checkpoint by a stated rule."
    TERMS = (
        "A dash is a claim that is untested, or that this run cannot test. The test takes minutes, "
        "and goes on while you use the other screens. A shipped run comes with its last one."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "evidence", "Open the view that shows the chosen claim"),
        key("M", "measure", "test", "Test the claims at this checkpoint"),
        key("+,=", "more(1)", "size", "Test the claims on more sequences", "+ -"),
        key("-", "more(-1)", "", "Test the claims on fewer sequences, which is faster"),
        key("o", "options", "options", "Edit the report's options"),
    ]

    def body(self) -> ComposeResult:
        self.claims = Claims()
        yield from (self.claims, ClaimInFull(self.claims))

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
