"""The regions of the Train screen."""

import asyncio
import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace
from textual import events
from textual.strip import Strip

from ialg.registry import blaming_plugins
from ialg.runs.folder import Run
from ialg.tasks import RecordedTask
from ialg_tui.drawing.chart import glyph, x_at
from ialg_tui.lab import charts
from ialg_tui.lab.charts import Curve, Plot
from ialg_tui.lab.terms import MEASURES
from ialg_tui.widgets.background import BackgroundRenderer, draw_plot
from ialg_tui.widgets.lines import (
    BLUE,
    ORANGE,
    Part,
    amount,
    bar,
    fit,
    line,
    tight,
    wrapped,
)
from ialg_tui.widgets.pane import Area, Pane, Rows
lazy from ialg_tui.lab.export import Export

_NO_LOG = "No curves came with these checkpoints. Screens 2 and 3 measure them."
_INVITATION = "Press n to train a model, and watch it learn here. 7 lists the runs."
_NO_TIMELINE = (
    "One pretrained model has no training curves. Open a folder of its checkpoints, or a model "
    "on the Hub whose revisions are steps, as a run: 7, then O."
)
_LEGEND = (
    "▲ at the cursor, ◆ at the pin\n~ last measured before it\n"
    "onset: halfway from chance to its final level\n"
    "* straight after a change of training data, which may be its cause"
)


class TrainingStatus(Area):
    def on_mount(self) -> None:
        self.set_interval(1, self._tick)

    def _tick(self) -> None:
        if self.lab.snapshot.status.since and self.lab.snapshot.state == "running":
            self.follow()

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        run, snapshot = self.lab.run, self.lab.snapshot
        status, state = snapshot.status, snapshot.state
        if starting := self.lab.trainings.starting():
            return [line(" ", (f"● starting {starting.name}…", BLUE))]
        if not run:
            return []
        if snapshot.gone:
            return [line(" ", ("This run was moved or deleted. Press 7 to open one.", ORANGE))]
        done, steps = max(status.step, snapshot.curves.last_step), run.config.steps
        parts: list[Part] = [" ", (f"{state} ", f"bold {ORANGE if state == 'died' else BLUE}")]
        if state != "finished":
            parts += [*bar(done / steps, width // 6), f" {done:,} of {steps:,}  "]
        if state == "running" and status.seconds_left is not None:
            speed = amount(status.tokens_per_second)
            parts.append(f"{_clock(status.seconds_left)} left  {speed} tok/s  ")
        if state == "running" and status.since:
            parts.append(f"{status.message} for {_clock(time.time() - status.since)}")
        elif warning := status.message or snapshot.curves.warning or self._missing(run):
            parts.append((warning, "" if state == "running" and status.message else ORANGE))
        elif state in ("stopped", "died"):
            parts.append(("r resumes it", "dim"))
        elif state == "finished":
            model = run.config.model
            shape = f"{model.in_words}, {amount(model.parameters)}"
            parts.append((f" {shape} parameters, {len(snapshot.steps):,} checkpoints", "dim"))
        return [line(*parts)]

    def _missing(self, run: Run) -> str:
        missing = isinstance(run.task, RecordedTask)
        return "Its task is not loaded: start ialg with --plugin FILE." if missing else ""


def _clock(seconds: float) -> str:
    minutes, seconds = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes}:{seconds:02}"


class CurvePane(Pane):
    """The losses, or with `shares` the skills."""

    def __init__(self, title: str, legend: Readout, *, shares: bool) -> None:
        super().__init__(id=title)
        self._title, self._legend, self._shares = title, legend, shares
        self._renderer = BackgroundRenderer(self)

    def _curves(self, run: Run, shares: bool) -> tuple[list[Curve], str | None]:
        """Those of one of the two charts, and the name of the one on top."""
        curves, chosen = self.lab.snapshot.curves, self._legend.chosen
        names = charts.shown(run, self.lab.state, curves)[shares]
        drawn = [Curve(name, curves, name, charts.style_of(run, name)) for name in names]
        on_top = chosen if chosen in names else next(iter(names), None)
        return drawn + (charts.parent_of(run, curves, on_top) if on_top else []), on_top

    def _plot(self, run: Run) -> Plot:
        drawn, on_top = self._curves(run, self._shares)
        both = [*drawn, *self._curves(run, not self._shares)[0]]
        plot = Plot.of(self._title, drawn, self._shares, self.lab, on_top)
        plot = replace(plot, extent=charts.extent(both, self.lab.log_x))
        floor = self._legend.floor()
        if floor and any(curve.label == floor[0] for curve in drawn):
            return replace(plot, floor=(f"{floor[0]} floor", floor[1]))
        return plot

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab, state = self.lab, self.lab.state
        self.title_now = f"{self._title} by {'log step' if lab.log_x else 'step'}"
        if state.log_y and not self._shares:
            self.title_now += ", log"
        if state.smoothing:
            self.title_now += f", smoothing {state.smoothing}"
        if not lab.run:
            self.title_now = ""
            return wrapped(_NO_TIMELINE if state.model else _INVITATION, width)
        if lab.snapshot.loading:
            self.title_now += ", still being read"
        if not lab.snapshot.curves.series:
            none = "Nothing is recorded yet." if lab.snapshot.state != "finished" else _NO_LOG
            return [] if lab.snapshot.loading else wrapped(none, width, "dim")
        plot = self._plot(lab.run)
        grey = [f"parent's {plot.on_top}" for curve in plot.curves if curve.style is None]
        if grey := [*grey, *(plot.floor or ())[:1]]:
            self.title_now += f", {' and '.join(map(str, grey))} in grey"
        alone = not charts.has_skills(lab.run, lab.snapshot.curves)
        x_axis = self._shares or alone or height > 12  # else it shares that of the skills below
        self._renderer.show(draw_plot, plot, width, height, lab.step, False, x_axis)
        return self._renderer.lines

    def on_click(self, event: events.Click) -> None:
        if self.lab.run and (at := event.get_content_offset(self)):
            chart = charts.thinned(self._plot(self.lab.run))
            self.lab.go_near(x_at(chart, self.size.width, at.x))

    def export(self) -> Export | None:
        run = self.lab.run
        return Export.of_curves(self._plot(run), [run]) if run else None


class Readout(Rows):
    """Each measure's value at the cursor."""

    HELP = (
        "The list is the charts' legend. It gives each measure at the cursor, on the few fixed "
        "sequences that the trainer tracks, or with a ~ its last value before the cursor. "
        "A skill's onset is where it passes halfway from chance to its final level. "
        "A * marks an onset straight after a change of training data, which may be its cause. "
        "The floor is the loss of the ideal observer on the same sequences, drawn in grey."
    )
    HEADINGS = 1
    _floors: tuple[Run | None, Mapping[str, float]] = None, {}

    def floor(self) -> tuple[str, float] | None:
        """A loss and its least level: the chosen one's, if it has one."""
        run, floors = self._floors
        if run is not self.lab.run:
            if self.lab.run and self.lab.has_catalog:  # which the first keys need more
                self._floors = self.lab.run, {}
                self.run_worker(self._find_floors(self.lab.run))
            return None
        name = self.chosen if self.chosen in floors else next(iter(floors), None)
        return None if name is None else (name, floors[name])

    async def _find_floors(self, run: Run) -> None:
        with self.shell.noticing(), blaming_plugins():
            floors = await asyncio.to_thread(run.task.floors, run.config.tracking.sequences)
            if self._floors[0] is run:
                self._floors = run, floors
                self.lab.changed()

    def _names(self) -> list[str]:
        losses, skills = charts.measures(self.lab.run) if self.lab.run else ([], [])
        return [name for name in losses + skills if name in self.lab.snapshot.curves.series]

    @property
    def chosen(self) -> str | None:
        names = self._names()
        return names[min(self.row, len(names) - 1)] if names else None

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lab, names = self.lab, self._names()
        self.choose_among(len(names))
        if not lab.run or lab.step is None:
            self.title_now = "measures"
            return []
        self.title_now = f"step {lab.step:,}"
        curves, longest = lab.snapshot.curves, max(map(len, names), default=0)
        groups = charts.shown(lab.run, lab.state, curves)
        glyphs = {name: glyph(charts.style_of(lab.run, name)) for group in groups for name in group}
        onsets = {
            onset.measure: f"{onset.step:,}{'*' if onset.on_boundary else ' '}"
            for onset in curves.onsets
            if onset.step is not None
        }
        column = 1 + max(6, len(f"{lab.run.config.steps:,}*"))
        self.styles.min_width = min(longest, 15) + 10 + column
        steps = [lab.step] if lab.pinned is None else [lab.step, lab.pinned]
        with_onset = len(steps) == 1 or width >= longest + 14 + column
        room = width - 2 - 6 * len(steps) - column * with_onset
        top = (
            "".join(f"{mark:>6}" for mark in "▲◆"[: len(steps)])
            + "onset ".rjust(column) * with_onset
        )
        lines = [line(" " * (room + 2), (top, "dim"))]
        for row, name in enumerate(names):
            lines.append(
                line(
                    glyphs.get(name, ("·", "dim")),
                    " ",
                    (fit(name, room), self.row_style(row)),
                    *(_value(curves.at(name, step), step) for step in steps),
                    (onsets.get(name, "").rjust(column) * with_onset, "dim"),
                )
            )
        if floor := self.floor():
            label = fit(f"{floor[0]} floor", room) if room >= 6 + len(floor[0]) else "floor"
            lines.append(line((f"… {label:{room}} {tight(floor[1], 5)}", "dim")))
        starred = any(onset.endswith("*") for onset in onsets.values())
        self.remark = "* after new data" if starred and with_onset else ""
        logged = lab.task == "pretrained"  # by another trainer, whose names mean other things
        about = f"{lab.run.tracked_on}." if logged else MEASURES.get(self.chosen or "", "")
        texts = about, _LEGEND, *lab.run.task.notes
        for more in (wrapped(text, width, "dim") for text in texts if text):
            if len(lines) + len(more) < height:
                lines += [line(), *more]
        return lines

    def switch_curve(self) -> None:
        if self.lab.run and self.chosen:
            hidden = {*charts.hidden(self.lab.run, self.lab.state)} ^ {self.chosen}
            self.lab.change(hidden=tuple(sorted(hidden)))


def _value(point: tuple[int, float] | None, step: int) -> Part:
    if not point:
        return f"{'-':>6}", "dim"
    text = tight(point[1], 5).strip()
    return f"{text:>6}" if point[0] == step else (f"{'~' + text:>6}", "dim")
