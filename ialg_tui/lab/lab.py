"""The one state that every pane follows, and the ways to change it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import replace

from ialg.errors import InputError
from ialg.experiments import EXPERIMENTS, Request, make_request
from ialg.runs.folder import Run
from ialg_tui.lab.follower import Follower, Snapshot
from ialg_tui.lab.state import Interventions, Specimen, State
from ialg_tui.lab.trainers import Trainings
from ialg_tui.worker.client import Worker
from ialg_tui.worker.jobs import Job, stamp

_NOTHING = Snapshot()
_LONG_RUN = 10_000  # steps

Change = dict[str, Any]  # fields of the State


class Lab:
    def __init__(self, state: State, run: Run | None, changed: Callable[[], None]) -> None:
        self.changed = changed
        self.worker = Worker(changed)
        self.trainings = Trainings()
        self._enter(state, run)

    def _enter(self, state: State, run: Run | None) -> None:
        self.state = state
        self.follower = Follower(run) if run else None
        self.tray: tuple[Specimen, ...] = ()  # sequences to step through, such as mistakes
        self._undo: list[Change] = []
        self._redo: list[Change] = []

    def open(self, run: Run) -> None:
        """Turn to another run, on the same screen."""
        self.worker.cancel()
        self._enter(replace(self.state.elsewhere(run.reference), screen=self.state.screen), run)
        self.changed()

    def change(self, **fields: Any) -> None:
        self.state = replace(self.state, **fields)
        self.changed()

    # What is open

    @property
    def run(self) -> Run | None:
        return self.follower.run if self.follower else None

    @property
    def snapshot(self) -> Snapshot:
        return self.follower.snapshot if self.follower else _NOTHING

    @property
    def name(self) -> str:
        return self.run.name if self.run else self.state.model or ""

    @property
    def task(self) -> str:
        return self.run.config.task_name if self.run else "pretrained"

    def shape(self) -> tuple[int, int]:
        """Layers, and heads in each."""
        if self.run:
            return self.run.config.model.layers, self.run.config.model.heads
        if not (self.state.model and self.state.model in self.worker.shapes):
            raise InputError("No model is loaded yet.")
        return self.worker.shapes[self.state.model]

    @property
    def head(self) -> tuple[int, int]:
        """The head under the grid's cursor, or the nearest one."""
        (layer, head), (layers, heads) = self.state.head, self.shape()
        return min(layer, layers - 1), min(head, heads - 1)

    # The timeline

    @property
    def step(self) -> int | None:
        """The checkpoint under the cursor."""
        steps, wanted = self.snapshot.steps, self.state.step
        if not steps:
            return None
        return steps[-1] if wanted is None else steps[max(bisect_right(steps, wanted) - 1, 0)]

    @property
    def log_x(self) -> bool:
        """A long run's transitions crowd into its first steps, so it starts on a log axis."""
        if self.state.log_x is None:
            return self.run is not None and self.run.config.steps >= _LONG_RUN
        return self.state.log_x

    @property
    def pinned(self) -> int | None:
        return self.state.pinned if self.state.pinned in self.snapshot.steps else None

    def neighbour(self, by: int) -> int | None:
        steps, step = self.snapshot.steps, self.step
        if step is None:
            return None
        return steps[min(max(bisect_left(steps, step) + by, 0), len(steps) - 1)]

    def move(self, by: int) -> None:
        """Stepping on past the newest checkpoint follows the training again."""
        step = self.neighbour(by)
        self.change(step=None if by > 0 and step == self.step else step)

    def go_near(self, step: float) -> None:
        self.change(step=min(self.snapshot.steps, key=lambda s: abs(s - step), default=None))

    def jump(self, direction: int) -> None:
        """To the first checkpoint at or after the next transition, or the one before."""
        steps, here = self.snapshot.steps, self.step or 0
        places = (bisect_left(steps, step) for step in self.snapshot.curves.transitions())
        stops = [steps[place] for place in places if place < len(steps)][::direction]
        stop = next((step for step in stops if (step - here) * direction > 0), None)
        if stop is None:
            raise InputError(f"There is no {'later' if direction > 0 else 'earlier'} transition.")
        self.change(step=stop)

    # What can be undone

    def intervene(self, interventions: Interventions) -> None:
        self._do({"interventions": interventions})

    def examine(self, specimen: Specimen) -> None:
        self._do({"specimen": specimen})

    def toggle(self, part: str) -> None:
        """Ablate a head or an MLP, or restore it."""
        now = self.state.interventions
        parts = sorted({*now.ablate} ^ {part}, key=lambda name: (len(name), name))
        self.intervene(replace(now, ablate=tuple(parts)))

    def undo(self) -> None:
        self._rewind(self._undo, self._redo, "undo")

    def redo(self) -> None:
        self._rewind(self._redo, self._undo, "redo")

    def _do(self, change: Change) -> None:
        if (back := self._apply(change)) != change:
            self._undo, self._redo = [*self._undo[-999:], back], []

    def _rewind(self, take: list[Change], give: list[Change], verb: str) -> None:
        if not take:
            raise InputError(f"There is nothing to {verb}.")
        give.append(self._apply(take.pop()))

    def _apply(self, change: Change) -> Change:
        """Make a change, and give the one that takes it back."""
        back = {field: getattr(self.state, field) for field in change}
        self.change(**change)
        return back

    # Experiments

    def options(self, experiment: str) -> dict[str, Any]:
        return self.state.options.get(experiment, {})

    def set_options(self, experiment: str, options: Mapping[str, Any]) -> None:
        self.change(options={**self.state.options, experiment: dict(options)})

    def job(self, experiment: str, step: int | None, fixed: Mapping[str, Any] = {}) -> Job:
        """An experiment with the user's options and interventions, and over those, `fixed`."""
        run, state = self.run, self.state
        if not self.name:
            raise InputError("No run is open. Press 1 to start one, or 7 to open one.")
        if run and self.snapshot.gone:
            raise InputError(f"{run.path} was moved or deleted. Press 7 to open a run.")
        if run and step is None:
            raise InputError(f"{run.name} has no checkpoint.")
        kind, on = EXPERIMENTS[experiment], state.interventions
        if not kind.applies_to(self.task):
            raise InputError(
                f"{experiment} does not apply to {self.name}: its task is {self.task}."
            )
        options = dict(self.options(experiment))
        if "ablate" in kind.__struct_fields__:
            options |= {"ablate": on.ablate, "patch": on.patch}
            if on.ablate or "score" in kind.__struct_fields__:  # a score may itself ablate
                options["mode"] = on.mode
        request = make_request(experiment, options | dict(fixed), pretrained=not run)
        if run and kind.spans_training:
            step = max(self.snapshot.steps, default=step)
        return job_on(request, run, step, state.model)


def job_on(request: Request, run: Run | None, step: int | None, model: str | None) -> Job:
    files = [file] if (file := getattr(request, "file", None)) else []
    files += [run.checkpoint(step)] if run and step is not None else []
    return Job(request, run.reference if run else None, step, model, tuple(map(stamp, files)))
