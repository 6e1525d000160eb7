"""Runs' curves as Charts."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct
lazy import numpy as np

from ialg.runs.folder import Run
from ialg.task import Floats
from ialg_tui.lab.follower import Curves
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import State
lazy from ialg.exports.points import plottable, thin
lazy from ialg.views import Chart, Series

_BUCKETS = 200


def measures(run: Run) -> tuple[list[str], list[str]]:
    """What a run tracks: the losses and their like, and the skills."""
    names = ("train_loss", *run.task.measures)
    losses = [name for name in names if re.search("loss|score$|^kl(_|$)", name)]
    return losses, [name for name in names if name not in losses]


def hidden(run: Run, state: State) -> tuple[str, ...]:
    """At first, where skills are many, those that are no mechanism."""
    if state.hidden is not None:
        return state.hidden
    skills = measures(run)[1]
    return tuple(name for name in skills if len(skills) > 6 and name not in run.task.mechanisms)


def shown(run: Run, state: State, curves: Curves) -> list[list[str]]:
    """The measures on the chart of losses, and on that of skills."""
    drawn = curves.series.keys() - hidden(run, state)
    return [[name for name in group if name in drawn] for group in measures(run)]


def has_skills(run: Run, curves: Curves) -> bool:
    return any(name in curves.series for name in measures(run)[1])


def smoothed(values: Floats, level: int) -> Floats:
    """A centred moving average, whose window widens with each level. Gaps stay gaps."""
    if not level:
        return values
    known, place = np.isfinite(values), np.arange(len(values))
    reach = max(level, len(values) * 2**level // 1000)
    reach_here = np.minimum(reach, np.minimum(place, place[::-1]))  # so that the ends stay true
    sums, counts = (np.cumsum(np.r_[0, part]) for part in (np.where(known, values, 0), known))
    low, high = place - reach_here, place + reach_here + 1
    means = (sums[high] - sums[low]) / np.maximum(counts[high] - counts[low], 1)
    return np.asarray(np.where(known, means, np.nan))


class Curve(NamedTuple):
    label: str
    curves: Curves
    measure: str
    style: int | None  # its glyph and colour, which stay its own whatever else is drawn
    span: tuple[float, float] = (-math.inf, math.inf)  # the steps that are drawn


def extent(curves: Iterable[Curve], log: bool) -> tuple[float, ...]:
    """The first and last step that any of them draws, if any does."""
    ends = []
    for curve in curves:
        steps = curve.curves.series[curve.measure][0]
        first = np.searchsorted(steps, max(curve.span[0], 1 if log else 0))
        inside = steps[first : np.searchsorted(steps, curve.span[1], "right")]
        ends += [*inside[:1].tolist(), *inside[-1:].tolist()]
    return (min(ends), max(ends)) if ends else ()


def parent_of(run: Run, curves: Curves, measure: str, label: str = "parent") -> list[Curve]:
    """A fork's parent, faintly: beside the fork, and for as long again before it."""
    if curves.parent is None or measure not in curves.parent.series:
        return []
    steps, reach = curves.parent.series[measure][0], curves.last_step - run.config.start
    first = int(np.searchsorted(steps, run.config.start - reach, "right")) - 1
    return [Curve(label, curves.parent, measure, None, (steps[max(first, 0)], curves.last_step))]


def style_of(run: Run, measure: str) -> int:
    """Mechanisms come first, so that they have the clearest colours."""
    group = next(group for group in measures(run) if measure in group)
    return sorted(group, key=lambda name: name not in run.task.mechanisms).index(measure)


class Plot(Struct, frozen=True):
    """All that decides a chart. It is cheap to make and to compare, which a chart is not."""

    label: str  # of the y axis
    curves: tuple[Curve, ...]
    marks: tuple[tuple[float, str], ...]
    shares: bool  # its axis runs from 0 to 1, unless a value lies outside
    log_x: bool
    log_y: bool
    smoothing: int
    on_top: str | None = None  # a curve's label
    floor: tuple[str, float] | None = None  # a level to draw faintly, with its label
    extent: tuple[float, ...] = ()  # steps that the axis reaches, so that stacked charts line up

    @staticmethod
    def of(
        label: str, curves: Iterable[Curve], shares: bool, lab: Lab, on_top: str | None = None
    ) -> Plot:
        """With the user's axes and smoothing, and the open run's marks."""
        recorded = tuple(one for one in curves if one.measure in one.curves.series)
        marks = [(mark.step, mark.label) for mark in lab.snapshot.curves.marks]
        log_y = lab.state.log_y and not shares
        return Plot(
            label, recorded, tuple(marks), shares, lab.log_x, log_y, lab.state.smoothing, on_top
        )

    def chart(self, *, whole: bool) -> Chart:
        """Unless `whole`, it keeps only the points that a screen can show, spikes among them."""
        series = [self._series(curve, whole) for curve in self.curves]
        inside = not any(y < 0 or y > 1 for one in series for y in one.y)
        if self.extent and (self.floor or not whole):
            label, level = self.floor or ("", np.nan)
            series.append(Series(label, self.extent, (level, level)))
        return Chart(
            f"smoothing {self.smoothing}" if self.smoothing else "",
            "step",
            self.label,
            tuple(series),
            self.marks,
            y_range=(0, 1) if self.shares and inside else None,
            log_x=self.log_x,
            log_y=self.log_y,
        )

    def _series(self, curve: Curve, whole: bool) -> Series:
        steps, values = curve.curves.series[curve.measure]
        band = curve.curves.bands.get(curve.measure, ())
        lines = [steps, *(smoothed(line, self.smoothing) for line in (values, *band))]
        kept = np.flatnonzero((curve.span[0] <= steps) & (steps <= curve.span[1]))
        if not whole:
            x = plottable(steps, self.log_x)
            kept = kept[~np.isnan(x[kept])]
            kept = kept[thin(x[kept], lines[1][kept], _BUCKETS)]
        return Series(curve.label, *(tuple(line[kept].tolist()) for line in lines))


@lru_cache(maxsize=3)
def thinned(plot: Plot) -> Chart:
    return plot.chart(whole=False)
