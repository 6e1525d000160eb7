"""Each mechanism's accuracy, intact beside ablated."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.strip import Strip

from ialg_tui.widgets.lines import ORANGE, Part, bar, fit, line, number, signed, wrapped
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Rows
from ialg_tui.worker.jobs import Answer


class Accuracy(Measured, Rows):
    TITLE = "accuracy"
    HELP = (
        "Accuracy is the share of queries that the model answers rightly, with its 95% interval. "
        "Chance is a blind guess. With interventions on, the change is measured on the same "
        "sequences, and ± is the wider side of its 95% interval. The bar hatches what was lost."
    )
    HEADINGS = 1

    @property
    def experiment(self) -> str:
        return "eval"

    def sets(self) -> Sequence[str]:
        """The names of the rows, unless the options name one set."""
        if self.lab.run:
            return self.lab.run.task.mechanisms
        from ialg.pretrained.language import Language

        return Language.mechanisms

    def chosen_set(self) -> dict[str, Any]:
        """The options that narrow the table to its chosen row."""
        if {"dist", "file"} & self.lab.options("eval").keys():
            return {}
        names = self.sets()
        return {"dist": names[min(self.row, len(names) - 1)]}

    def draw_answer(self, answer: Answer, width: int, height: int) -> Sequence[Strip]:
        results, pinned = answer.data["results"], self.pinned.current
        self.choose_among(len(results))
        changed = any(result["intact"] is not None for result in results)
        top = " intact ablated change     " if changed else "  acc.  interval chance"
        top += "     ◆" * bool(pinned)
        name_width = max(min(max(len(r["name"]) for r in results) + 1, width - len(top)), 4)
        bar_width = min(width - name_width - len(top), 30)
        bar_width *= bar_width >= 4
        then = {r["name"]: r["accuracy"] for r in pinned.data["results"]} if pinned else {}
        lines = [line(" " * (name_width + bar_width), (top, "dim"))]
        for row, result in enumerate(results):
            lines.append(
                line(
                    (fit(result["name"], name_width - 1), self.row_style(row)),
                    " ",
                    *bar(result["accuracy"], bar_width, result["intact"]),
                    *(_ablated(result) if changed else _intact(result)),
                    number(then.get(result["name"]), 6) * bool(pinned),
                )
            )
        lines += [line(), *wrapped(answer.view.measured_on, width, "dim")]
        for note in answer.view.notes:
            lines += wrapped(note, width, ORANGE)
        return lines


def _intact(result: Mapping[str, Any]) -> list[Part]:
    interval = f"{number(result['low'], 0)}-{number(result['high'], 0)}"
    return [
        (number(result["accuracy"], 6), "bold"),
        (f"{interval:>10}{number(result['chance'], 7)}", "dim"),
    ]


def _ablated(result: Mapping[str, Any]) -> list[Part]:
    change = result["change"]
    if change is None:
        return [(number(result["accuracy"], 7), "bold")]
    reach = max(result["change_high"] - change, change - result["change_low"])
    return [
        number(result["intact"], 7),
        (number(result["accuracy"], 8), "bold"),
        signed(change, 7),
        (f" ±{number(reach, 0)}", "dim"),
    ]
