"""The sequences behind an accuracy: those that were wrong, or that the interventions broke."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg_tui.dialogs.base import Dialog
from ialg_tui.keys import key
from ialg_tui.lab.state import TypedPrompt
from ialg_tui.widgets.lines import ORANGE, fit, line, number
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Rows
from ialg_tui.worker.jobs import Answer

_MOST = 200


class MistakeList(Measured, Rows):
    HEADINGS = 1
    broken = True  # where there are interventions: list what they broke, and not all that is wrong

    def __init__(self, sets: Mapping[str, Any]) -> None:
        super().__init__()
        self._sets = sets

    @property
    def experiment(self) -> str:
        return "eval"

    def fixed(self) -> Mapping[str, Any]:
        show = "broken" if self.broken and self.lab.state.interventions else "wrong"
        return {**self._sets, "show": show, "most": _MOST}

    def heading(self, answer: Answer) -> str:
        names = ", ".join(result["name"] for result in answer.data["results"])
        return f"{names}: {answer.data['measured_on']['request']['show']}"

    def examples(self) -> list[dict[str, Any]]:
        results = self.now.answer.data["results"] if self.now.answer else []
        return [example for result in results for example in result["examples"]]

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        examples = self.examples()
        self.choose_among(len(examples))
        switch = ", w wrong or broken" * bool(self.lab.state.interventions)
        self.remark = self.remark or f"{len(examples)} listed. Enter examines{switch}, q closes"
        if not examples:
            return [line("There are none.")]
        lines = [line(("answer  said    p(answer)  sequence", "dim"))]
        for row, example in enumerate(examples):
            text, room = example["text"], max(width - 27, 2)
            lines.append(
                line(
                    (fit(str(example["answer"]), 8), "bold"),
                    (fit(example["prediction"], 8), ORANGE),
                    f"{number(example['probability'], 9)}  ",
                    (text if len(text) <= room else "…" + text[1 - room :], self.row_style(row)),
                )
            )
        return lines


class Mistakes(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "examine"), key("w", "switch")]

    def __init__(self, sets: Mapping[str, Any]) -> None:
        super().__init__()
        self.list = MistakeList(sets)

    def compose(self) -> ComposeResult:
        yield self.list

    def action_switch(self) -> None:
        self.list.broken = not self.list.broken
        self.lab.changed()

    async def action_examine(self) -> None:
        if prompts := tuple(TypedPrompt(one["text"], one["source"]) for one in self.list.examples()):
            app, self.lab.prompts = self.shell, prompts
            self.lab.examine(prompts[min(self.list.row, len(prompts) - 1)])
            await self.action_close()
            await app.show("sequence")
