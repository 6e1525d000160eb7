"""The loss over all of training, with the cursor that every pane follows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from textual import events
from textual.strip import Strip
lazy import numpy as np

from ialg.task import Floats, Ints
from ialg_tui.lab.follower import Curves
from ialg_tui.widgets.lines import BLUE, ORANGE, line
from ialg_tui.widgets.pane import Area

_LABEL = " loss "
_MARKS = {"stage": ("┊", "dim"), "fork": ("├", "bold"), "intervention": ("×", f"bold {ORANGE}")}
_BLOCKS = " ▁▂▃▄▅▆▇█"


class Timeline(Area):
    HELP = (
        "The timeline is the loss through training, with ┊ where the training data changes. "
        "Under it, ▲ is the cursor, ◆ the pinned checkpoint, · a checkpoint, ^ a skill's onset, "
        "├ where a fork leaves its parent, and × where an intervention in training starts or ends. "
        "Click or drag to move the cursor."
    )

    def _edges(self) -> tuple[int, int, bool]:
        columns = max(self.size.width - len(_LABEL) - 1, 2)
        return self.lab.last_step, columns, self.lab.log_x

    def _columns(self, steps: Sequence[int]) -> Ints:
        places = _steps(*self._edges())
        return np.searchsorted((places[1:] + places[:-1]) / 2, steps)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab = self.lab
        if lab.step is None or (lab.snapshot.loading and not lab.snapshot.curves.series):
            return [line(" ", ("·" * (width - 2), "dim"))]
        curves, cursor = lab.snapshot.curves, self._columns([lab.step])[0]
        stages = tuple(self._columns([m.step for m in curves.marks if m.kind == "stage"]))
        outline = _outline(curves, self._edges(), stages, height - 1)
        labels = [" " * len(_LABEL)] * (height - 2) + [_LABEL]
        return [
            *(
                line(
                    (label, "dim"),
                    (row[:cursor], BLUE),
                    (row[cursor], ORANGE),
                    (row[cursor + 1 :], "dim"),
                )
                for label, row in zip(labels, outline, strict=False)
            ),
            self._marks(cursor),
        ]

    def _marks(self, cursor: int) -> Strip:
        lab = self.lab
        marks = [(" ", "")] * self._edges()[1]
        for at in set(self._columns(lab.snapshot.steps).tolist()):
            marks[at] = "·", "dim"
        onsets = [onset for onset in lab.snapshot.curves.onsets if onset.step]
        carets = list(zip(self._columns([o.step or 0 for o in onsets]), onsets, strict=True))
        mechanisms = lab.run.task.mechanisms if lab.run else ()
        named = [(at, onset.measure) for at, onset in carets if onset.measure in mechanisms]
        for at, _ in carets:
            marks[at] = "^", "dim"
        for at, _ in named:
            marks[at] = "^", ""
        changes = sorted(lab.snapshot.curves.marks, key=lambda mark: mark.kind != "stage")
        for at, change in zip(self._columns([c.step for c in changes]), changes, strict=True):
            if change.kind != "stage":
                marks[at] = _MARKS[change.kind]
                named.insert(0, (at, change.label))
            elif marks[at][0] != "^":
                marks[at] = _MARKS["stage"]
        if lab.pinned is not None:
            marks[self._columns([lab.pinned])[0]] = "◆", "bold"
        marks[cursor] = "▲", f"bold {ORANGE}"
        _write_names(marks, named)
        runs = groupby(marks, lambda mark: mark[1])
        return line(
            ((" log" if lab.log_x else "").ljust(len(_LABEL)), "dim"),
            *(("".join(glyph for glyph, _ in run), style) for style, run in runs),
        )

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._point_at(event.x)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button:
            self._point_at(event.x)

    def on_mouse_scroll_down(self) -> None:
        self.lab.move(1)

    def on_mouse_scroll_up(self) -> None:
        self.lab.move(-1)

    def _point_at(self, x: int) -> None:
        steps = _steps(*self._edges())
        self.lab.go_near(steps[min(max(x - len(_LABEL), 0), len(steps) - 1)])


def _write_names(marks: list[tuple[str, str]], named: Sequence[tuple[int, str]]) -> None:
    """Each after its caret or else before it, where it covers only dim marks and touches none."""
    done = set()
    for at, name in named:
        for start, gap in ((at + 1, at + len(name) + 1), (at - len(name), at - len(name) - 1)):
            needed = [*range(start, start + len(name)), gap]
            if at not in done and all(
                0 <= i < len(marks) and (marks[i][0] == " " or marks[i][1] == "dim") for i in needed
            ):
                marks[start : start + len(name)] = [(glyph, "") for glyph in name]
                done.add(at)


@lru_cache(maxsize=4)
def _steps(last: int, columns: int, log: bool) -> Floats:
    """The step at each column."""
    knee = max(last / 1000, 1)  # below it the axis is linear, so that it can start at 0
    return np.geomspace(knee, last + knee, columns) - knee if log else np.linspace(0, last, columns)


@lru_cache(maxsize=1)
def _outline(
    curves: Curves, edges: tuple[int, int, bool], stages: tuple[int, ...], rows: int
) -> list[str]:
    """The loss as blocks, from the top row down."""
    places = _steps(*edges)
    heights = np.full(len(places), np.nan)
    for own in filter(None, (curves.parent, curves)):  # a fork's past is its parent's
        if series := own.series.get("loss") or own.series.get("train_loss"):
            begun = places >= (series[0][0] if own.parent else 0)
            heights[begun] = np.interp(places[begun], *series, right=np.nan)
    known = np.sort(heights[np.isfinite(heights)])
    # The second highest is the top, since the first drop would flatten all the rest.
    low, high = (known[0], known[-2]) if len(known) > 1 else (0, 0)
    shares = np.clip((heights - low) / (high - low or 1), 0, 1)
    eighths = np.nan_to_num(1.5 + shares * (8 * rows - 1)).astype(int)
    blocks = np.array(list(_BLOCKS))[np.clip(eighths - 8 * np.arange(rows)[::-1, None], 0, 8)]
    blocks[:, stages] = np.where(blocks[:, stages] == " ", "┊", blocks[:, stages])
    return ["".join(row) for row in blocks]
