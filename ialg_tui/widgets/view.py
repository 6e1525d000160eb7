"""Any experiment of the catalog, drawn from its View."""

from collections.abc import Sequence

from msgspec.structs import replace
from textual.strip import Strip

from ialg.results import Result
from ialg.views import Chart, View
from ialg_tui.drawing.chart import draw_chart
from ialg_tui.drawing.view import draw_view
from ialg_tui.widgets.background import BackgroundRenderer
from ialg_tui.widgets.lines import beside, dimmed, line, rendered
from ialg_tui.widgets.measured import Measured
from ialg_tui.worker.jobs import AnyAnswer

_ROOM_FOR_TWO = 120


class ViewPane(Measured[Result]):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.renderer = BackgroundRenderer(self)

    def draw_answer(self, answer: AnyAnswer, width: int, height: int) -> Sequence[Strip]:
        pinned = self.pinned.current
        ready = self.renderer.show(_draw, answer.view, pinned and pinned.view, width, height)
        return self.renderer.lines if ready else dimmed(self.renderer.lines)


class InContext(ViewPane):
    """For a model that has no training to show."""

    TITLE = "loss by position"

    @property
    def experiment(self) -> str:
        return "icl"


class ChartPane(ViewPane):
    """Only the View's first chart, with the timeline's cursor on it."""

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

    def draw_answer(self, answer: AnyAnswer, width: int, height: int) -> Sequence[Strip]:
        chart = next(panel for panel in answer.view.panels if isinstance(panel, Chart))
        chart = replace(chart, log_x=self.lab.log_x)
        self.renderer.show(chart_lines, chart, width, height, self.lab.step)
        return (
            self.renderer.lines if self.renderer.subject == chart else dimmed(self.renderer.lines)
        )


def chart_lines(
    chart: Chart, width: int, height: int, cursor: int | None, on_top: int | None = None
) -> list[Strip]:
    return rendered(draw_chart(chart, width, height, cursor=cursor, on_top=on_top), width)


def _draw(view: View, pinned: View | None, width: int, height: int) -> list[Strip]:
    def one(view: View, width: int) -> list[Strip]:
        charts = sum(isinstance(panel, Chart) for panel in view.panels)
        others = rendered(draw_view(view, width, 1), width) if charts else []
        each = (height - len(others)) // max(charts, 1) + 1  # so that the charts fill the pane
        return rendered(draw_view(view, width, max(each, min(height - 4, 16), 12)), width)

    if not pinned:
        return one(view, width)
    mark = line(("◆ pinned", "bold"))
    if width < _ROOM_FOR_TWO:
        return [*one(view, width), line(), mark, *one(pinned, width)]
    half = width // 2
    left = [line(("▲ cursor", "bold")), *one(view, half - 3)]
    return beside(left, [mark, *one(pinned, half)], half)
