"""Answer a query yourself, then see the model's answer and the reasoning."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.algebra.tokens import SYMBOLS, VOCABULARY
from ialg.algebra.topics.sequence import Examined
from ialg.errors import InputError
from ialg_tui.algebra.puzzles import puzzle
from ialg_tui.algebra.rows import fact_rows
from ialg_tui.dialogs.base import Dialog
from ialg_tui.keys import key
from ialg_tui.lab.lab import unpicked
from ialg_tui.lab.measurement import Measurement
from ialg_tui.lab.state import TypedPrompt
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, line, wrapped
from ialg_tui.widgets.pane import Pane
from ialg_tui.worker.jobs import Job

_RULES = (
    "Each symbol stands for one of the {} elements of a group in which ab=ba. "
    "You are not told for which. The facts are true. What is the last answer?"
)


class Question(Pane):
    guess: str | None = None
    model: Measurement[Examined] = Measurement()

    def pose(self) -> None:
        """One that has not been posed before."""
        self.number = self.lab.state.puzzle
        self.puzzle, self.guess = puzzle(self.number), None
        self.lab.change(puzzle=self.number + 1)

    def jobs(self) -> Sequence[Job]:
        return [self.model.job] if self.model.job else []

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab, posed = self.lab, self.puzzle
        asked = partial(lab.job, "sequence", lab.step, {"text": posed.text, **unpicked(posed.text)})
        self.model = Measurement[Examined]().following(lab.worker, asked)
        self.title_now = f"puzzle {self.number + 1}"
        facts = (posed.text[:-1] + "?").split(",")[1:]
        styles = ["bold"] * (len(facts) - 1) + [f"bold reverse {BLUE}"]
        lines = [
            *wrapped(_RULES.format(posed.elements), width, "dim"),
            line(),
            *fact_rows(facts, styles, width),
            line(),
        ]
        if self.guess is None:
            self.remark = "type your answer, n skips, q closes"
            return lines
        self.remark = "n next, Enter examines it, q closes"
        lines += [line("You say ", *self._judged(self.guess)), line(*self._models_answer()), line()]
        return lines + wrapped(f"{posed.algorithm.title()}: {posed.reasoning}", width)

    def _judged(self, symbol: str) -> list[Part]:
        answer = self.puzzle.answer
        verdict = ("right.", BLUE) if symbol == answer else (f"wrong: it is {answer}.", ORANGE)
        return [(symbol, "bold"), ", which is ", verdict]

    def _models_answer(self) -> list[Part]:
        if not (answer := self.model.answer):
            return [(self.model.error or "The model is thinking…", "dim")]
        sure = f" (p={answer.result.probabilities.max():.2f}, step {answer.job.step:,}"
        on = f", {self.lab.state.interventions}" if self.lab.state.interventions else ""
        return [
            "The model says ",
            *self._judged(answer.result.prediction),
            (f"{sure}{on})", "dim"),
        ]


class PuzzleDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        *(key(symbol, f"guess({symbol!r})") for symbol in VOCABULARY[:SYMBOLS]),
        key("n,space", "next"),
        key("enter", "examine"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.question = Question()

    def compose(self) -> ComposeResult:
        self.question.pose()
        yield self.question

    def action_guess(self, symbol: str) -> None:
        question = self.question
        if question.guess is None:
            if symbol not in (shown := question.puzzle.symbols):
                raise InputError(f"{symbol} is not in this puzzle. Its symbols: {' '.join(shown)}.")
            question.guess = symbol
        self.lab.changed()

    def action_next(self) -> None:
        self.question.pose()

    async def action_examine(self) -> None:
        if self.question.guess and self.lab.task == "algebra":
            app = self.shell
            self.lab.examine(TypedPrompt(self.question.puzzle.text))
            await self.action_close()
            await app.show("sequence")
