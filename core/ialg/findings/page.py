"""The report as one HTML page, with no script and nothing to fetch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ialg.exports.cells import inert
from ialg.exports.text import panel_html
from ialg.findings.claim import Evidence
from ialg.findings.report import VERDICTS, Findings
from ialg.views import View


@dataclass(frozen=True)
class _Figure:
    number: int
    view: View
    command: str
    panels: list[Markup]


def page(report: Findings, evidence: Sequence[Sequence[Evidence]], tick: Callable[[], None]) -> str:
    """`evidence` is each finding's. A figure that several cite is drawn once."""
    figures: dict[str, _Figure] = {}
    for e in (e for cited in evidence for e in cited):
        if e.command not in figures:
            tick()
            panels = [Markup(panel_html(panel)) for panel in e.view.panels]
            figures[e.command] = _Figure(len(figures) + 1, e.view, e.command, panels)
    environment = Environment(
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda x: inert(x) if type(x) is str else x,
    )
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(report=report, on=report.measured_on, figures=figures, verdicts=VERDICTS)
