"""The tasks, by name. A new task is one line here, one module and one preset."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ialg.errors import unknown
from ialg.task import Task

TASKS = {
    "algebra": "ialg.algebra.task:Algebra",
    "induction": "ialg.induction.task:Induction",
}


def make_task(table: Mapping[str, Any], folder: Path | None = None) -> Task:
    """The task that a config's `[task]` table describes. A run gives the `folder` of its files."""
    settings = dict(table)
    name = str(settings.pop("name", "algebra"))
    if name not in TASKS:
        raise unknown("task", name, TASKS)
    task: Task = resolve_name(TASKS[name])(settings)
    task.folder = folder
    return task
