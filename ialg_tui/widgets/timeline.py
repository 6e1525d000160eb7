"""The loss over all of training, with the cursor that every pane follows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby, pairwise

import numpy as np
from textual import events
from textual.strip import Strip

from ialg.task import Floats, Ints
from ialg_tui.lab.follower import Curves
from ialg_tui.widgets.lines import BLUE, ORANGE, line
from ialg_tui.widgets.pane import Area

_LABEL = " loss "
_BLOCKS = " ▁▂▃▄▅▆▇█"


class Timeline(Area):
    HELP = (
        "The timeline is the loss through training, with ┊ where the training data changes. "
        "Under it, ▲ is the cursor, ◆ the pinned checkpoint, · a checkpoint and ^ a skill's onset. "
        "Click or drag to move the cursor."
    )

    def _edges(self) -> tuple[int, int, bool]:
        run = self.lab.run
        columns = max(self.size.width - len(_LABEL) - 1, 2)
        return run.config.steps if run else 1, columns, self.lab.state.log_x

    def _columns(self, steps: Sequence[int]) -> Ints:
        places = _steps(*self._edges())
        return np.searchsorted((places[1:] + places[:-1]) / 2, steps)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab = self.lab
        if lab.step is None:
            absent = "A pretrained model has no checkpoints." if lab.state.model else ""
            return [line(" ", (absent or "·" * (width - 2), "dim"))]
        curves, cursor = lab.snapshot.curves, self._columns([lab.step])[0]
        stages = tuple(self._columns([step for step, _ in curves.stage_starts]))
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
        for at in np.unique(self._columns(lab.snapshot.steps)):
            marks[at] = "·", "dim"
        self._name_onsets(marks)
        if lab.pinned is not None:
            marks[self._columns([lab.pinned])[0]] = "◆", "bold"
        marks[cursor] = "▲", f"bold {ORANGE}"
        runs = groupby(marks, lambda mark: mark[1])
        return line(
            (f"{' log' * lab.state.log_x:{len(_LABEL)}}", "dim"),
            *(("".join(glyph for glyph, _ in run), style) for style, run in runs),
        )

    def _name_onsets(self, marks: list[tuple[str, str]]) -> None:
        """Each onset gets a caret, and a mechanism's its name too, if that ends before the next."""
        mechanisms = self.lab.run.task.mechanisms if self.lab.run else ()
        onsets = [onset for onset in self.lab.snapshot.curves.onsets if onset.step]
        named: dict[int, str] = {}
        for at, onset in zip(self._columns([o.step or 0 for o in onsets]), onsets, strict=True):
            marks[at] = "^", "dim"
            if onset.measure in mechanisms:
                named.setdefault(at, f"^{onset.measure}")
        for at, end in pairwise([*sorted(named), len(marks)]):
            label = named[at] if len(named[at]) <= end - at else "^"
            marks[at : at + len(label)] = [(glyph, "") for glyph in label]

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


@lru_cache(maxsize=4)
def _steps(last: int, columns: int, log: bool) -> Floats:
    """The step at each column."""
    return np.geomspace(1, last + 1, columns) - 1 if log else np.linspace(0, last, columns)


@lru_cache(maxsize=1)
def _outline(
    curves: Curves, edges: tuple[int, int, bool], stages: tuple[int, ...], rows: int
) -> list[str]:
    """The loss as blocks, from the top row down."""
    places = _steps(*edges)
    steps, losses = curves.series.get("loss") or curves.series.get("train_loss") or ([0], [np.nan])
    heights = np.interp(places, steps, losses, right=np.nan)
    known = np.sort(heights[np.isfinite(heights)])
    # The second highest is the top, since the first drop would flatten all the rest.
    low, high = (known[0], known[-2]) if len(known) > 1 else (0, 0)
    shares = np.clip((heights - low) / (high - low or 1), 0, 1)
    eighths = np.nan_to_num(1.5 + shares * (8 * rows - 1)).astype(int)
    blocks = np.array(list(_BLOCKS))[np.clip(eighths - 8 * np.arange(rows)[::-1, None], 0, 8)]
    blocks[:, stages] = "┊"
    return ["".join(row) for row in blocks]
