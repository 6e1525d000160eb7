"""What of a view is exported, and how it is set."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from ialg.errors import InputError
from ialg.settings import Settings
lazy from ialg.views import Chart, Panel, View

Inches = Annotated[float, Meta(ge=1, le=40)]


class Style(Settings, frozen=True, kw_only=True):
    panel: int | str | tuple[int | str, ...] = ()  # numbers from 1, or parts of titles
    size: Inches | Annotated[tuple[Inches, ...], Meta(min_length=1, max_length=2)] | None = None
    log: Literal["x", "y", "xy", "none"] | None = None  # None leaves each chart's own axes
    title: bool | str = True
    caption: bool | str = True

    @property
    def panels(self) -> tuple[int | str, ...]:
        return self.panel if isinstance(self.panel, tuple) else (self.panel,)

    @property
    def inches(self) -> tuple[float, ...]:
        """The width and then the height, as far as they are given."""
        return self.size if isinstance(self.size, tuple) else (self.size,) if self.size else ()


def styled(view: View, style: Style) -> View:
    """The view with the style's panels, axes, title and caption."""
    panels = tuple(_chosen(view.panels, wanted) for wanted in style.panels) or view.panels
    view = replace(view, panels=panels)
    if style.log is not None:
        view = _with_log_axes(view, style.log)
    if style.title is not True:
        view = replace(view, title=style.title or "")
        if len(view.panels) == 1:  # several still need telling apart
            view = replace(view, panels=(replace(view.panels[0], title=""),))
    if style.caption is not True:
        view = replace(view, measured_on=style.caption or "", notes=())
    return view


def _chosen(panels: Sequence[Panel], wanted: int | str) -> Panel:
    text = str(wanted).strip().casefold()
    found = [panel for number, panel in enumerate(panels, 1) if text == str(number)]
    if not text.isdecimal():
        found = [panel for panel in panels if text == panel.title.casefold()]
        found = found or [panel for panel in panels if text in panel.title.casefold()]
    if len(found) == 1:
        return found[0]
    listed = "; ".join(f"{n} {panel.title}".strip() for n, panel in enumerate(panels[:40], 1))
    fault = "Several panels match" if found else "There is no panel"
    raise InputError(f"{fault} {str(wanted)[:80]!r}. The panels are: {listed}.")


def _with_log_axes(view: View, axes: str) -> View:
    charts = [panel for panel in view.panels if isinstance(panel, Chart)]
    if not charts:
        raise InputError("Log axes are for charts of lines or points, and there is none here.")
    notes = view.notes
    for axis in "xy":
        for chart in charts if axis in axes else ():
            values = [v for s in chart.series for v in getattr(s, axis) if math.isfinite(v)]
            if values and max(values) <= 0:
                raise InputError(f"{chart.title!r} has no {axis} above 0 to put on a log axis.")
            if values and min(values) <= 0:
                notes = (*view.notes, "A log axis leaves out the points at 0 or below.")
    panels = (
        replace(panel, log_x="x" in axes, log_y="y" in axes) if isinstance(panel, Chart) else panel
        for panel in view.panels
    )
    return replace(view, panels=tuple(panels), notes=notes)
