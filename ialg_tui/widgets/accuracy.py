"""Each mechanism's accuracy, intact beside ablated, now and over training."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.strip import Strip

from ialg.probes.accuracy import Accuracies, SetAccuracy
from ialg_tui.lab.charts import Curve, Plot
from ialg_tui.widgets.background import draw_plot
from ialg_tui.widgets.lines import ORANGE, Part, bar, fit, line, number, signed
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Rows
from ialg_tui.widgets.view import ChartPane
from ialg_tui.worker.jobs import Answer, AnyAnswer

_LONGEST_BAR = 80


class Accuracy(Measured[Accuracies], Rows):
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
        return self.lab.mechanisms

    @property
    def rows_wanted(self) -> int:
        return len(self.sets()) + 8

    def chosen_set(self) -> dict[str, Any]:
        """The options that narrow the table to its chosen row."""
        if {"dist", "file"} & self.lab.options("eval").keys():
            return {}
        names = self.sets()
        return {"dist": names[min(self.row, len(names) - 1)]}

    def draw_answer(self, answer: Answer[Accuracies], width: int, height: int) -> Sequence[Strip]:
        results, pinned = answer.result.results, self.pinned.current
        self.choose_among(len(results))
        changed = any(result.intact is not None for result in results)
        top = " intact ablated change     " if changed else "  acc.  interval chance"
        if pinned:
            top += "     ◆"
        name_width = max(min(max(len(r.name) for r in results) + 1, width - len(top)), 4)
        bar_width = min(width - name_width - len(top), _LONGEST_BAR)
        if bar_width < 4:
            bar_width = 0
        then = {r.name: r.accuracy for r in pinned.result.results} if pinned else {}
        lines = [line(" " * (name_width + bar_width), (top, "dim"))]
        for row, result in enumerate(results):
            lines.append(
                line(
                    (fit(result.name, name_width - 1), self.row_style(row)),
                    " ",
                    *bar(result.accuracy, bar_width, result.intact),
                    *(_ablated(result) if changed else _intact(result)),
                    number(then.get(result.name), 6) if pinned else "",
                )
            )
        legend = line(("░", ORANGE), (" lost to the interventions", "dim")) if changed else line()
        return [*lines, legend, *self.provenance(answer, width)]


def _intact(result: SetAccuracy) -> list[Part]:
    interval = f"{number(result.low, 0)}-{number(result.high, 0)}"
    return [
        (number(result.accuracy, 6), "bold"),
        (f"{interval:>10}{number(result.chance, 7)}", "dim"),
    ]


def _ablated(result: SetAccuracy) -> list[Part]:
    change, low, high = result.change, result.change_low, result.change_high
    if change is None or low is None or high is None:
        return [(number(result.accuracy, 7), "bold")]
    return [
        number(result.intact, 7),
        (number(result.accuracy, 8), "bold"),
        signed(change, 7),
        (f" ±{number(max(high - change, change - low), 0)}", "dim"),
    ]


class AccuracyHistory(ChartPane):
    TITLE = "over training"
    HELP = "The chart has the chosen mechanism's accuracy at each checkpoint, intact and ablated."
    START = "a draws the ablated accuracy"

    def __init__(self, accuracy: Accuracy) -> None:
        super().__init__()
        self._accuracy = accuracy

    @property
    def experiment(self) -> str:
        return "eval-history"

    def heading(self, answer: AnyAnswer) -> str:
        return f"over training, {answer.result.measured_on.interventions or 'intact'}"

    def fixed(self) -> Mapping[str, Any]:
        """The same sequences as the table beside it, but fewer."""
        shared = {*self.lab.kind(self.experiment).__struct_fields__} - {"n"}
        options = self.lab.options("eval") | self._accuracy.chosen_set()
        return {name: value for name, value in options.items() if name in shared}

    def switch(self) -> None:
        """Measure it, unless it is shown and up to date, or on its way. Then hide it."""
        self.lab.its_run()
        self.measure()
        shown = self.lab.state.over_training and (
            self.now.final or self.now.job in self.lab.worker.slow
        )
        self.lab.change(over_training=not shown)
        if shown:
            self.lab.worker.cancel(self.experiment)
        else:
            self.start(again=False)

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        """What the trainer tracked, which costs nothing."""
        curves, names = self.lab.snapshot.curves, self._accuracy.sets()
        drawn = [Curve(name, curves, name, style) for style, name in enumerate(names)]
        chosen = self._accuracy.chosen_set().get("dist")
        plot = Plot.of("accuracy", drawn, True, self.lab, chosen)
        self.title_now, self.remark = "over training, intact, as tracked", self.START
        self.renderer.show(draw_plot, plot, width, height, self.lab.step)
        return self.renderer.lines if isinstance(self.renderer.subject, Plot) else []
