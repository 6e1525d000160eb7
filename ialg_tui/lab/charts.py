"""Runs' curves as Charts."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from ialg.exports.points import plottable, thin
from ialg.runs.folder import Run
from ialg.task import Floats
from ialg.views import Chart, Series
from ialg_tui.lab.follower import Curves
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.state import State

Mark = tuple[float, str]
_BUCKETS = 200


def measures(run: Run) -> tuple[list[str], list[str]]:
    """What a run tracks: the losses and their like, and the skills."""
    names = ("train_loss", *run.task.measures)
    losses = [name for name in names if "loss" in name or name.endswith("score")]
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


def stage_marks(run: Run, curves: Curves) -> list[Mark]:
    names = dict(enumerate(stage.name for stage in run.config.stages))
    return [(step, names.get(stage, "")) for step, stage in curves.stage_starts]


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
    return np.where(known, means, np.nan)


class Curve(NamedTuple):
    label: str
    curves: Curves
    measure: str
    style: int | None  # its glyph and colour, which stay its own whatever else is drawn


def style_of(run: Run, measure: str) -> int:
    """Mechanisms come first, so that they have the clearest colours."""
    group = next(group for group in measures(run) if measure in group)
    return sorted(group, key=lambda name: name not in run.task.mechanisms).index(measure)


class Plot(Struct, frozen=True):
    """All that decides a chart. It is cheap to make and to compare, which a chart is not."""

    label: str  # of the y axis
    curves: tuple[Curve, ...]
    marks: tuple[Mark, ...]
    shares: bool  # its values run from 0 to 1
    log_x: bool
    log_y: bool
    smoothing: int
    on_top: str | None = None  # a curve's label

    @staticmethod
    def of(
        label: str, curves: Iterable[Curve], shares: bool, lab: Lab, on_top: str | None = None
    ) -> "Plot":
        """With the user's axes and smoothing, and the open run's changes of training data."""
        recorded = tuple(one for one in curves if one.measure in one.curves.series)
        marks = stage_marks(lab.run, lab.snapshot.curves) if lab.run else []
        log_y = lab.state.log_y and not shares
        return Plot(
            label, recorded, tuple(marks), shares, lab.log_x, log_y, lab.state.smoothing, on_top
        )

    def chart(self, *, whole: bool) -> Chart:
        """Unless `whole`, it keeps only the points that a screen can show, spikes among them."""
        series = []
        for curve in self.curves:
            steps, values = curve.curves.series[curve.measure]
            values = smoothed(values, self.smoothing)
            if not whole:
                x = plottable(steps, self.log_x)
                placed = np.flatnonzero(~np.isnan(x))
                kept = placed[thin(x[placed], values[placed], _BUCKETS)]
                steps, values = steps[kept], values[kept]
            series.append(Series(curve.label, tuple(steps.tolist()), tuple(values.tolist())))
        return Chart(
            f"smoothing {self.smoothing}" if self.smoothing else "",
            "step",
            self.label,
            tuple(series),
            self.marks,
            y_range=(0, 1) if self.shares else None,
            log_x=self.log_x,
            log_y=self.log_y,
        )


@lru_cache(maxsize=3)
def thinned(plot: Plot) -> Chart:
    return plot.chart(whole=False)
