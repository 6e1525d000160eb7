"""What a pane shows, in the forms that leave the app."""

import shlex
from collections.abc import Callable, Sequence

from msgspec import Struct

from ialg.runs.folder import Run
from ialg.views import View
from ialg_tui.lab.charts import Plot
from ialg_tui.worker.jobs import Answer


class Exhibit(Struct, frozen=True):
    stem: str  # for a file's name
    view: Callable[[], View]  # a million points take a while, so it is called in a thread
    data: object  # for JSON. None is the view itself
    command: str
    python: str

    @staticmethod
    def of(answer: Answer) -> "Exhibit":
        job, again = answer.job, answer.data["reproduce"]
        subject = answer.data["measured_on"]["name"].replace("/", "-")
        stem = f"{subject}-{job.request.name}" + f"-{job.step}" * (job.step is not None)
        return Exhibit(stem, lambda: answer.view, answer.data, again["command"], again["python"])

    @staticmethod
    def of_curves(plot: Plot, runs: Sequence[Run]) -> "Exhibit":
        measured_on = "; ".join(
            f"{run.name}, on {run.config.tracking.sequences:,} fixed sequences a set"
            for run in runs
        )
        references = [run.reference for run in runs]
        names = list(dict.fromkeys(trace.measure for trace in plot.traces))
        python = (
            f"import ialg\n\nmetrics = [ialg.open_run(run).metrics() for run in {references!r}]\n"
            f"curves = [one.curve(name) for one in metrics for name in {names!r}]"
        )
        return Exhibit(
            f"{runs[0].name}-{plot.label}",
            lambda: View(plot.label, measured_on, (plot.chart(whole=True),)),
            None,
            "; ".join(shlex.join(["ialg", "metrics", reference]) for reference in references),
            python,
        )
