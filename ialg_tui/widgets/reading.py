"""The Sequence screen for a task without facts: a head's attention on a text."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, ClassVar

from rich.cells import cell_len
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg.exports.cells import inert
from ialg_tui.drawing import heat_style
from ialg_tui.keys import key
from ialg_tui.widgets.lines import Part, line, number
from ialg_tui.widgets.view import ViewPane
from ialg_tui.worker.jobs import Answer

_NAMED = 3  # keys, for each query


class Reading(ViewPane):
    HELP = (
        "In the text, brackets mark the chosen token, and shading is the head's attention from "
        "it to each earlier one. The line above names those that it attends to most."
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left", "move(-1)", "token", "Choose the token that attends", "← →"),
        key("right", "move(1)"),
    ]
    _back = 0  # the chosen token, counted from the last

    @property
    def experiment(self) -> str:
        return "attention"

    def fixed(self) -> Mapping[str, Any]:
        head = self.lab.state.head
        with suppress(InputError):  # a pretrained model's shape comes with its first answer
            head = self.lab.head
        return {"text": self.lab.state.specimen.text, "head": "{}.{}".format(*head)}

    def heading(self, answer: Answer) -> str:
        return f"attention of head {answer.data['head']}"

    def action_move(self, by: int) -> None:
        self._back = max(self._back - by, 0)
        self.lab.changed()

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        tokens = [inert(token) for token in answer.data["tokens"]]
        self._back = min(self._back, len(tokens) - 1)
        query = len(tokens) - 1 - self._back
        shares = answer.data["attention"][query]
        most = sorted(range(query + 1), key=lambda place: -shares[place])[:_NAMED]
        named = (f"  {number(shares[k], 0)} to {tokens[k]!r} at {k}" for k in most)
        rows: list[list[Part]] = [[(f"From {tokens[query]!r} at {query}:", "bold"), *named], []]
        gap, used = " " * (not any(token.startswith(" ") for token in tokens)), 0
        for place, token in enumerate(tokens):
            text = f"[{token}]" if place == query else token
            if used + cell_len(text) > width:
                rows.append([])
                used = 0
            style = heat_style(shares[place], 1) if place <= query else "dim"
            rows[-1] += [(text, f"{style} bold" if place == query else style), gap]
            used += cell_len(text + gap)
        return [*(line(*row) for row in rows), line(), *super().draw_answer(answer, width, height)]
