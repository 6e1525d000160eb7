"""The sequences behind an accuracy: those that were wrong, or that the interventions broke."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from ialg.probes.accuracy import Accuracies
from ialg.probes.examples import Example
from ialg_tui.dialogs.base import Dialog
from ialg_tui.keys import key
from ialg_tui.widgets.lines import BLUE, ORANGE, fit, number
from ialg_tui.widgets.measured import Measuring
from ialg_tui.widgets.stock import Cell, Choices
from ialg_tui.worker.jobs import Answer

_MOST = 200
_FORCED = 0.99  # the ideal observer's probability from which the context gives the answer
_PARTS = {
    False: "that the model missed: the context gives the answer",
    True: "that nobody could be sure of: the context leaves the answer open",
}


def _unanswerable(example: Example) -> bool:
    return example.ideal is not None and example.ideal < _FORCED


class MistakeList(Choices, Measuring[Accuracies]):
    TITLE = "mistakes"
    broken = True  # where there are interventions: list what they broke, and not all that is wrong

    def __init__(self, sets: Mapping[str, Any]) -> None:
        super().__init__()
        self._sets = sets

    @property
    def experiment(self) -> str:
        return "eval"

    @property
    def _show(self) -> str:
        return "broken" if self.broken and self.lab.state.interventions else "wrong"

    def fixed(self) -> Mapping[str, Any]:
        return {**self._sets, "show": self._show, "most": _MOST}

    def heading(self, answer: Answer[Accuracies]) -> str:
        return f"{', '.join(result.name for result in answer.result.results)}: {self._show}"

    def examples(self) -> list[Example]:
        results = self.now.current.result.results if self.now.current else ()
        return sorted((one for result in results for one in result.examples), key=_unanswerable)

    def entries(self) -> Sequence[tuple[str | None, Cell]]:
        self.measure()
        if not self.now.current:
            return [(None, self.now.error or "Measuring…")]
        if not (examples := self.examples()):
            return [(None, "There are none.")]
        judged = any(example.ideal is not None for example in examples)
        ideal = "ideal  " if judged else ""
        listed: list[tuple[str | None, Cell]] = [
            (None, f"answer  said    p(answer)  {ideal}sequence")
        ]
        for hopeless, group in groupby(enumerate(examples), lambda row: _unanswerable(row[1])):
            rows = [(str(place), self._row(example, judged)) for place, example in group]
            if judged:
                listed.append((None, (f"{len(rows)} {_PARTS[hopeless]}", f"bold {BLUE}")))
            listed += rows
        return listed

    def _row(self, example: Example, judged: bool) -> Cell:
        text, room = example.text, max(self.size.width - (36 if judged else 29), 2)
        return [
            (fit(str(example.answer), 8), "bold"),
            (fit(example.prediction, 8), ORANGE),
            f"{number(example.probability, 9)}  ",
            f"{number(example.ideal, 5)}  " if judged else "",
            text if len(text) <= room else "…" + text[1 - room :],
        ]

    def follow(self) -> None:
        self.fill()
        self.name_frame(self.size.width)
        switch = ", w wrong or broken" if self.lab.state.interventions else ""
        count = len(self.examples())
        how_many = f"the first {count}" if count >= _MOST else str(count)
        listed = f"{how_many} listed. Enter examines{switch}, q closes"
        self.remark = self.remark or listed
        self.show_frame()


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
        self.list.require()
        if (chosen := self.list.chosen) is not None:
            shell, lab = self.shell, self.lab
            lab.prompts = tuple(lab.example(one.text, one.source) for one in self.list.examples())
            lab.examine(lab.prompts[int(chosen)])
            await self.action_close()
            await shell.show("sequence")
