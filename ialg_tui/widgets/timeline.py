"""The loss over all of training, with the cursor that every pane follows."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

import numpy as np
from textual import events
from textual.strip import Strip

from ialg.task import Floats, Ints
from ialg_tui.lab.follower import Curves
from ialg_tui.widgets.lines import BLUE, ORANGE, line
from ialg_tui.widgets.pane import Area

_LABEL = " loss "
_BLOCKS = "▁▂▃▄▅▆▇█"


class Timeline(Area):
    HELP = (
        "The timeline is the loss through training. Under it, ▲ is the cursor, ◆ the pinned "
        "checkpoint, · a checkpoint, ^ a skill's onset and ┊ a change of training data. "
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
        curves = lab.snapshot.curves
        outline = _outline(curves, *self._edges())
        marks = [(" ", "")] * len(outline)
        for at in self._columns(lab.snapshot.steps):
            marks[at] = "·", "dim"
        for at in self._columns([step for step, _ in curves.stage_starts]):
            marks[at] = "┊", ""
        self._name_onsets(marks)
        if lab.pinned is not None:
            marks[self._columns([lab.pinned])[0]] = "◆", "bold"
        cursor = self._columns([lab.step])[0]
        marks[cursor] = "▲", f"bold {ORANGE}"
        runs = groupby(marks, lambda mark: mark[1])
        return [
            line(
                (_LABEL, "dim"),
                (outline[:cursor], BLUE),
                (outline[cursor], ORANGE),
                (outline[cursor + 1 :], "dim"),
            ),
            line(
                (f"{' log' * lab.state.log_x:{len(_LABEL)}}", "dim"),
                *(("".join(glyph for glyph, _ in run), style) for style, run in runs),
            ),
        ]

    def _name_onsets(self, marks: list[tuple[str, str]]) -> None:
        """Each onset gets a caret, and its name if that ends before the next one."""
        onsets = [onset for onset in self.lab.snapshot.curves.onsets if onset.step]
        places = self._columns([onset.step or 0 for onset in onsets]).tolist()
        named = dict(zip(places, (onset.measure for onset in onsets), strict=True))
        taken = sorted({*named, len(marks), *(i for i, mark in enumerate(marks) if mark[0] == "┊")})
        for at, name in named.items():
            room = taken[taken.index(at) + 1] - at - 1
            label = "^" + (name if len(name) <= room else "")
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
def _outline(curves: Curves, last: int, columns: int, log: bool) -> str:
    steps, losses = curves.series.get("loss") or curves.series.get("train_loss") or ((), ())
    if not len(steps):
        return " " * columns
    places = _steps(last, columns, log)
    heights = np.interp(places, steps, losses, right=np.nan)
    known = np.sort(heights[np.isfinite(heights)])
    if not len(known):
        return " " * columns
    low, high = known[0], known[-min(len(known), 2)]  # the first drop would flatten all the rest
    levels = np.clip((heights - low) / (high - low or 1) * 7 + 0.5, 0, 7)
    return "".join(" " if np.isnan(level) else _BLOCKS[int(level)] for level in levels)
