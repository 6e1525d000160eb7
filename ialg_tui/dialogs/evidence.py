"""The view behind a row of the report, measured exactly as the report did."""

from collections.abc import Sequence
from typing import ClassVar

from msgspec import convert
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.strip import Strip

from ialg.errors import InputError
from ialg.experiments import make_request
from ialg.report.findings import Finding
from ialg.runs.folder import open_run
from ialg_tui.dialogs.base import Dialog
from ialg_tui.dialogs.export import Reproduce, export_form
from ialg_tui.keys import key
from ialg_tui.lab.state import Interventions
from ialg_tui.widgets.view import ViewPane
from ialg_tui.worker.jobs import Job, job_on


class FixedView(ViewPane):
    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    @property
    def experiment(self) -> str:
        return self.job.request.name

    @property
    def waits(self) -> bool:
        return False

    def job_at(self, step: int | None) -> Job:
        return self.job

    def measure(self) -> None:
        self.now = self.now.following(self.lab.worker, lambda: self.job)

    def draw(self, width: int, height: int) -> Sequence[Strip]:
        lines = super().draw(width, height)
        self.remark = self.remark or "Enter explores it, e exports, y reproduces, q closes"
        return lines


class Evidence(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("e", "export"),
        key("y", "reproduce"),
        key("enter", "explore"),
    ]

    def __init__(self, finding: Finding, report: Job) -> None:
        super().__init__()
        self._options = finding.options
        run, step, model = finding.run, finding.step, finding.model
        if not (run or model):
            run, step, model = report.run, report.step, report.model
        request = make_request(finding.experiment or "", self._options)
        self.view = FixedView(job_on(request, open_run(run) if run else None, step, model))

    def compose(self) -> ComposeResult:
        yield self.view

    async def action_export(self) -> None:
        await self.app.push_screen(export_form(self.shell, self.view.export()))

    async def action_reproduce(self) -> None:
        await self.app.push_screen(Reproduce(self.view.export()))

    async def action_explore(self) -> None:
        """Make it the lab's own, so that it follows the cursor and the interventions."""
        app, lab, job = self.shell, self.lab, self.view.job
        if (job.run, job.model) != (lab.state.run, lab.state.model):
            raise InputError(f"This was measured on {job.run or job.model}. Open that first.")
        options, name = dict(self._options), job.request.name
        if hasattr(job.request, "ablate"):
            on = {
                part: options.pop(part) for part in Interventions.__struct_fields__ & options.keys()
            }
            lab.intervene(convert(on, Interventions))
        lab.set_options(name, options)
        lab.change(step=job.step, experiment=name)
        await self.action_close()
        await app.show("mechanisms")
