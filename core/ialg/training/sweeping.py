"""A sweep from Python, as one call."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ialg.errors import InputError, within
from ialg.files import user_path
from ialg.runs import places
from ialg.runs.comparison import Comparison, compare
from ialg.runs.folder import Run
from ialg.tasks import plugins_of
from ialg.training.parallel import MOST_WORKERS, train_all
from ialg.training.sweep import plan


def sweep(
    axes: Sequence[str] = (),
    out: str | Path | None = None,
    *,
    preset: str | None = None,
    config: str | Path | None = None,
    settings: Sequence[str] = (),
    steps: int | None = None,
    fork: str | Path | Run | None = None,
    step: int | None = None,
    jobs: int = 1,
) -> Comparison:
    """Train every combination of `axes`, each like `seed=0,1,2`, as `ialg sweep` does.

    More `jobs` than one are processes, so a script must call this under `__name__ == "__main__"`.
    """
    within("The number of jobs", jobs, 1, MOST_WORKERS)
    planned = plan(
        axes,
        places.new_path(out, "sweep"),
        preset=preset,
        file=None if config is None else user_path(config),
        settings=settings,
        steps=steps,
        parent=fork,
        step=step,
    )
    in_a_notebook = not hasattr(sys.modules["__main__"], "__file__")
    if jobs > 1 and in_a_notebook and "__main__" in plugins_of(planned[0].config.task_name):
        raise InputError(
            "Other processes cannot see what a notebook defines. "
            "Leave jobs at 1, or move it to a file for ialg.load_plugin."
        )
    if failures := train_all(planned, jobs):
        raise InputError(failures)
    return compare([job.path for job in planned])
