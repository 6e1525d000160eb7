"""An axis: its range, and round numbers along it."""

import math
from collections.abc import Sequence

from msgspec import Struct
lazy import numpy as np

from ialg.exports.cells import short
from ialg.task import Floats
lazy from ialg.exports.points import plottable

_FAR_APART = 6  # cells between two labels, past which a value is hard to read off


class Axis(Struct, frozen=True):
    low: float  # as places: logarithms, on a log axis
    high: float
    log: bool

    @staticmethod
    def around(places: Sequence[Floats], log: bool) -> Axis:
        finite = [found for part in places if len(found := part[~np.isnan(part)])]
        low = float(min((part.min() for part in finite), default=0))
        high = float(max((part.max() for part in finite), default=1))
        if high - low <= 1e-9 * max(abs(low), 1e-200):
            margin = 0.5 if log else abs(low) / 2
            low, high = low - margin, high + (margin if margin > 1e-200 else 1)
        return Axis(low, high, log)

    def on_cells(self, cells: int) -> tuple[Axis, dict[int, str]]:
        """The axis, widened so that round numbers fall on equally spaced cells, and its labels.

        Where cells are few, rounding each label to the nearest would space them unevenly.
        """
        best: tuple[float, Axis, dict[int, str]] | None = None
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 10))
        steps = (1.0, 2.0, 5.0) if self.log else [unit * d for d in (1, 2, 2.5, 5, 10, 20, 25, 50)]
        for step in steps:
            apart = math.floor((cells - 1) * step / (self.high - self.low) + 1e-9)
            if apart < 2:
                continue
            per_cell = step / apart
            low = math.floor(self.low / per_cell + 1e-9) * per_cell
            axis = Axis(low, low + (cells - 1) * per_cell, self.log)
            places = step * np.arange(math.ceil(low / step - 1e-9), axis.high / step + 1e-9)
            if len(places) < 2 or axis.high < self.high - 1e-9 * step or abs(places).max() > 1e300:
                continue
            values = 10 ** np.minimum(places, 308) if self.log else places
            labels = {
                round((place - low) / per_cell): short(value)
                for place, value in zip(places.tolist(), values.tolist(), strict=True)
            }
            waste = 1 - (self.high - self.low) / (axis.high - axis.low)
            fault = waste + 0.04 * abs(len(labels) - 5) + 0.03 * max(apart - _FAR_APART, 0)
            if best is None or fault < best[0]:
                best = fault, axis, labels
        return best[1:] if best else (self, self.ticks(cells, 3))

    def share(self, places: Floats) -> Floats:
        """From 0 at the low end to 1 at the high end. What lies outside is drawn at the edge."""
        return (np.clip(places, self.low, self.high) - self.low) / (self.high - self.low)

    def cell(self, value: float, cells: int) -> int | None:
        place = plottable([value], self.log)
        slack = 1e-9 * (self.high - self.low)
        if not self.low - slack <= place[0] <= self.high + slack:
            return None
        return int(self.share(place)[0] * (cells - 1) + 0.5)

    def value(self, share: float) -> float:
        place = self.low + share * (self.high - self.low)
        return float(10 ** min(place, 308)) if self.log else place

    def ticks(self, cells: int, most: int) -> dict[int, str]:
        """Labels by cell, for about `most` round numbers."""
        most, low, high = max(most, 2), self.value(0), self.value(1)
        if self.log and self.high - self.low >= 1:
            decades = self.high - self.low
            digits = (1,) if decades >= 2 else (1, 3)  # 3 is halfway to 10, on a log axis
            powers = range(math.floor(self.low), min(math.ceil(self.high), 307) + 1)
            values = [d * 10.0**p for p in powers[:: math.ceil(decades / most)] for d in digits]
        else:
            rough = max((high - low) / most, 1e-300)
            unit = 10.0 ** math.floor(math.log10(rough))
            step = next(d * unit for d in (1, 2, 5, 10, 20) if d * unit >= rough * 0.999)
            first = math.floor(low / step)
            values = [(first + i) * step for i in range(most + 2)]
        ticks = {at: short(v) for v in values if (at := self.cell(v, cells)) is not None}
        ends = {at: short(float(f"{v:.3g}")) for at, v in ((0, low), (cells - 1, high))}
        return ticks if len(ticks) >= 2 else ends
