"""What a pane shows, in the forms that leave the app."""

from collections.abc import Callable, Sequence
from functools import partial
lazy import shlex

from msgspec import Struct

from ialg.runs.folder import Run
from ialg_tui.lab.charts import Plot
from ialg_tui.worker.jobs import AnyAnswer
lazy from ialg.results import to_json
lazy from ialg.views import View


class Export(Struct, frozen=True):
    stem: str  # for a file's name
    view: Callable[[], View]  # a million points take a while, so it is called in a thread
    command: str
    python: str
    data: Callable[[], object] = lambda: None  # for JSON. None is the view itself

    @staticmethod
    def of(answer: AnyAnswer) -> Export:
        job, on = answer.job, answer.result.measured_on
        stem = f"{on.name.replace('/', '-')}-{job.request.name}"
        if job.step is not None:
            stem += f"-{job.step}"
        data = partial(to_json, answer.result)
        return Export(stem, lambda: answer.view, on.command, on.python, data)

    @staticmethod
    def of_curves(plot: Plot, runs: Sequence[Run]) -> Export:
        measured_on = "; ".join(f"{run.name}: {run.tracked_on}" for run in runs)
        references = [run.reference for run in runs]
        names = list(dict.fromkeys(curve.measure for curve in plot.curves))
        python = (
            f"import ialg\n\nmetrics = [ialg.open_run(run).metrics() for run in {references!r}]\n"
            f"curves = [one.curve(name) for one in metrics for name in {names!r}]"
        )
        return Export(
            f"{runs[0].name}-{plot.label}",
            lambda: View(plot.label, measured_on, (plot.chart(whole=True),)),
            "; ".join(shlex.join(["ialg", "metrics", reference]) for reference in references),
            python,
        )
