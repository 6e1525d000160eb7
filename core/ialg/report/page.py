"""The report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ialg.exports.cells import inert
from ialg.exports.text import panel_html
from ialg.report.claim import Evidence
from ialg.report.findings import VERDICTS, Findings
from ialg.task import Progress
from ialg.views import View


@dataclass(frozen=True)
class _Figure:
    number: int
    view: View
    command: str
    panels: list[Markup]


def page(report: Findings, evidence: Sequence[Sequence[Evidence]], progress: Progress) -> str:
    """`evidence` is each finding's. A figure that several cite is drawn once."""
    figures: dict[str, _Figure] = {}
    views = {e.command: e.view for cited in evidence for e in cited}
    for i, (command, view) in enumerate(views.items()):
        progress(i / len(views), view.title)
        panels = [Markup(panel_html(panel)) for panel in view.panels]
        figures[command] = _Figure(i + 1, view, command, panels)
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda x: inert(x) if type(x) is str else x,
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(report=report, on=report.measured_on, figures=figures, verdicts=VERDICTS)
