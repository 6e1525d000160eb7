"""Findings: the papers' claims, tested on this checkpoint."""

from collections.abc import Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg_tui.keys import key
from ialg_tui.screens.base import LabScreen
from ialg_tui.widgets.lines import BLUE, ORANGE, beside, fit, line, number, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Pane, Rows
from ialg_tui.worker.jobs import Answer

_VERDICTS = {
    True: ("holds", f"bold {BLUE}"),
    False: ("FAILS", f"bold {ORANGE}"),
    None: ("  -  ", "dim"),
}
_QUICK_SIZE = 0.1


class Claims(Measured, Rows):
    TITLE = "claims"
    START = "r tests the claims at this checkpoint, and f does so faster, on fewer sequences."

    @property
    def experiment(self) -> str:
        return "report"

    def heading(self, answer: Answer) -> str:
        size: float = answer.data["measured_on"]["request"]["size"]
        return answer.view.title + f", at size {size:g}" * (size != 1)

    @property
    def chosen(self) -> dict[str, Any] | None:
        findings = self.now.answer.data["findings"] if self.now.answer else []
        return findings[min(self.row, len(findings) - 1)] if findings else None

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        findings, pinned = answer.data["findings"], self.pinned.current
        then = {f["id"]: f["holds"] for f in pinned.data["findings"]} if pinned else {}
        self.choose_among(len(findings))
        paper = width // 3 * (width > 110)
        room = width - 13 - 7 * bool(then) - paper
        return [
            line(
                _VERDICTS[finding["holds"]],
                " ◆" if then else "",
                _VERDICTS[then.get(finding["id"])] if then else "",
                f"{number(finding['measured'], 6)}  ",
                (fit(finding["claim"], room), self.row_style(row)),
                (fit(f"  paper: {finding['paper']}", paper) if paper else "", "dim"),
            )
            for row, finding in enumerate(findings)
        ]


class Claim(Pane):
    """The chosen row in full."""

    def __init__(self, claims: Claims) -> None:
        super().__init__()
        self._claims = claims

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        finding, current = self._claims.chosen, self._claims.now.current
        self.title_now = "old: " * (not current) + finding["id"] if finding else ""
        if not finding:
            return []
        ours = "" if finding["measured"] is None else number(finding["measured"], 0)
        if finding["low"] is not None:
            ours += f" ({number(finding['low'], 0)} to {number(finding['high'], 0)})"
        parts = {
            "claim": finding["claim"],
            "paper": finding["paper"],
            "ours": f"{ours} {finding['detail']}".strip(),
            "holds if": finding["rule"],
            "on": finding["measured_on"],
            "note": " ".join(finding["notes"]),
        }
        lines = []
        for label, text in parts.items():
            if text:
                said = wrapped(text, width - 9, "" if current else "dim")
                lines += beside([line((label, "dim"))], said, 9)
        return lines


class Findings(LabScreen):
    ABOUT = "The papers' claims, each tested on this checkpoint by a rule fixed beforehand."
    TERMS = (
        "A dash is a claim that this run cannot test. The test takes minutes, and goes on while "
        "you use the other screens."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "evidence", "Open the view that shows the chosen claim"),
        key("r", "report(1.0)", "test", "Test the claims at this checkpoint"),
        key("f", f"report({_QUICK_SIZE})", "fast test", "The same, on a tenth of the sequences"),
        key("o", "options", "options", "Edit the report's options"),
    ]

    def body(self) -> ComposeResult:
        self.claims = Claims()
        yield from (self.claims, Claim(self.claims))

    def action_report(self, size: float) -> None:
        options = self.lab.options("report")
        if size == _QUICK_SIZE or options.get("size") == _QUICK_SIZE:
            self.lab.set_options("report", options | {"size": size})
        self.claims.start()

    async def action_options(self) -> None:
        await self.ask("options:options_form", self.lab, "report")

    async def action_open(self) -> None:
        finding, answer = self.claims.chosen, self.claims.now.answer
        if not (finding and answer):
            return self.claims.start()
        if not finding["experiment"]:
            raise InputError(f"Nothing was measured for this claim. {finding['detail']}")
        return await self.ask("evidence:Evidence", finding, answer.job)
