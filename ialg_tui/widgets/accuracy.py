"""Each mechanism's accuracy, intact beside ablated, now and over training."""

from collections.abc import Mapping, Sequence
from typing import Any

from textual.strip import Strip

from ialg.probes.accuracy import Accuracies, Score, SetAccuracy
from ialg_tui.lab.charts import Curve, Plot
from ialg_tui.widgets.background import draw_plot
from ialg_tui.widgets.lines import ORANGE, Part, bar, fit, line, number, signed
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.pane import Rows
from ialg_tui.widgets.view import ChartPane
from ialg_tui.worker.jobs import Answer, AnyAnswer

_LEAST_BAR, _LONGEST_BAR = 12, 100
_LEVELS = {"chance": "┊", "baseline": "△", "ceiling": "◇"}  # each with its mark on a bar


class Accuracy(Measured[Accuracies], Rows):
    TITLE = "accuracy"
    HELP = (
        "Accuracy is the share of queries that the model answers rightly, with its 95% interval. "
        "Chance is a blind guess, the baseline is the best of some shallow rules, and the ceiling "
        "is the ideal observer, who knows how the sequences were drawn. "
        "With interventions on, the change is measured on the same "
        "sequences, and ± is the wider side of its 95% interval. The bar hatches what was lost."
    )
    HEADINGS = 1

    @property
    def experiment(self) -> str:
        return "eval"

    def _one_set(self) -> bool:
        """Whether the options, a patch or the user's pairs take the place of the mechanisms."""
        lab = self.lab
        named = {"dist", "file", "pairs"} & lab.options("eval").keys()
        return bool(named or lab.state.interventions.patched or lab.has_own_pairs)

    @property
    def row_count(self) -> int:
        return 1 if self._one_set() else len(self.lab.mechanisms)

    def chosen_set(self) -> dict[str, Any]:
        """The options that narrow the table to its chosen row."""
        names = self.lab.mechanisms
        return (
            {} if self._one_set() or not names else {"dist": names[min(self.row, len(names) - 1)]}
        )

    def draw_answer(self, answer: Answer[Accuracies], width: int, height: int) -> Sequence[Strip]:
        results, pinned = answer.result.results, self.pinned.current
        self.choose_among(max(len(results), self.row_count))
        changed = any(result.intact is not None for result in results)
        name_width = min(max(len(result.name) for result in results) + 1, width // 3)
        word = "patched" if getattr(answer.job.request, "patched", ()) else "ablated"
        top = f" intact {word} change     " if changed else "  acc.  interval"
        pin = "     ◆" if pinned else ""
        levels = [name for name in _LEVELS if any(getattr(r, name) is not None for r in results)]
        columns = list(levels)  # as many as leave room for the bars
        while name_width + _LEAST_BAR + len(top + pin) + sum(len(n) + 1 for n in columns) > width:
            if not columns:
                break
            del columns[0]
        top += "".join(f" {name}" for name in columns) + pin
        bar_width = min(width - name_width - len(top), _LONGEST_BAR)
        if bar_width < 4:
            bar_width, levels = 0, []
        then = {r.name: r.accuracy for r in pinned.result.results} if pinned else {}
        lines = [line(" " * (name_width + bar_width), (top, "dim"))]
        for row, result in enumerate(results):
            marks = [(getattr(result, name), _LEVELS[name]) for name in levels]
            lines.append(
                line(
                    (fit(result.name, name_width - 1), self.row_style(row)),
                    " ",
                    *bar(result.accuracy, bar_width, result.intact, marks),
                    *(_ablated(result) if changed else _intact(result)),
                    *((number(getattr(result, name), len(name) + 1), "dim") for name in columns),
                    number(then.get(result.name), 6) if pinned else "",
                )
            )
        legend: list[Part] = [("░", ORANGE), (" lost  ", "dim")] if changed else []
        for name in levels:
            legend += [(_LEVELS[name], "bold"), (f" {name}  ", "dim")]
        scores = [_score(result.name, result.score) for result in results if result.score]
        return [*lines, *scores, line(*legend), *self.provenance(answer, width)]


def _intact(result: SetAccuracy) -> list[Part]:
    interval = f"{number(result.low, 0)}-{number(result.high, 0)}"
    return [(number(result.accuracy, 6), "bold"), (f"{interval:>10}", "dim")]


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


def _score(name: str, score: Score) -> Strip:
    before = f"{number(score.intact.value, 0)} → " if score.intact else ""
    value = score.value
    interval = f" ({number(value.low, 0)} to {number(value.high, 0)})"
    return line(
        f"{score.metric} of {name}: {before}", (number(value.value, 0), "bold"), (interval, "dim")
    )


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

    def draw_empty(self, width: int, height: int) -> Sequence[Strip]:
        """What the trainer tracked, which costs nothing."""
        curves, names = self.lab.snapshot.curves, self.lab.mechanisms
        drawn = [Curve(name, curves, name, style) for style, name in enumerate(names)]
        chosen = self._accuracy.chosen_set().get("dist")
        plot = Plot.of("accuracy", drawn, True, self.lab, chosen)
        self.title_now, self.remark = "over training, intact, as tracked", self.START
        self.renderer.show(draw_plot, plot, width, height, self.lab.step)
        return self.renderer.lines if isinstance(self.renderer.subject, Plot) else []
