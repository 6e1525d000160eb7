"""Drawing that is too slow to do between a key and its frame."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from textual.strip import Strip

from ialg_tui.drawing.chart import draw_chart
from ialg_tui.lab.charts import Plot, thinned
from ialg_tui.widgets.lines import rendered
from ialg_tui.widgets.pane import Area

type Draw = Callable[..., Sequence[Strip]]
_PAINTER = ThreadPoolExecutor(1)


class BackgroundRenderer:
    """It draws in a thread. Of the drawings that are asked for meanwhile, only the last is made."""

    def __init__(self, area: Area) -> None:
        self._area = area
        self._drawn: object = None
        self.subject: object = None  # the first argument of what was drawn
        self._busy = False
        self.lines: Sequence[Strip] = ()

    def show(self, draw: Draw, *arguments: Any) -> bool:
        """Ask for `draw(*arguments)`, and say whether `lines` is that drawing yet."""
        ready = (draw, arguments) == self._drawn
        if not ready and not self._busy:
            self._busy = True
            self._area.run_worker(self._paint(draw, arguments), group="painting")
        return ready

    async def _paint(self, draw: Draw, arguments: tuple[Any, ...]) -> None:
        await self._area.wait_for_refresh()  # or the thread takes turns with a key's own frame
        self.lines = await asyncio.get_running_loop().run_in_executor(_PAINTER, draw, *arguments)
        self._drawn, self.subject, self._busy = (draw, arguments), arguments[0], False
        self._area.lab.changed()


def draw_plot(
    plot: Plot,
    width: int,
    height: int,
    cursor: int | None,
    legend: bool = True,
    x_axis: bool = True,
) -> list[Strip]:
    labels = [curve.label for curve in plot.curves]
    chart = thinned(plot)
    drawn = draw_chart(
        chart,
        width,
        height,
        cursor=cursor,
        legend=legend,
        x_axis=x_axis,
        styles=[*(curve.style for curve in plot.curves), None][: len(chart.series)],  # the floor's
        on_top=labels.index(plot.on_top) if plot.on_top in labels else None,
    )
    return rendered(drawn, width)
