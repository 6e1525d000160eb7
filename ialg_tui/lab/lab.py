"""The one state that every pane follows, and the ways to change it."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec import UNSET
from msgspec.structs import replace

from ialg.errors import InputError, unknown
from ialg.files import user_path
from ialg.runs.folder import Run
from ialg.tasks import TASKS
from ialg_tui.lab.follower import Curves, Follower, Snapshot
from ialg_tui.lab.state import Interventions, State, TypedPrompt
from ialg_tui.lab.tour import Tour
from ialg_tui.lab.trainers import Trainings
from ialg_tui.worker.client import Worker
from ialg_tui.worker.jobs import Failure, Job, job_on, task_of
lazy from ialg.experiments import EXPERIMENTS, make_request
lazy from ialg.probes.engine.interventions import ablate
lazy from ialg.probes.engine.model import Shape
lazy from ialg.probes.heads import Heads, unused_options
lazy from ialg.probes.request import Request, by_topic
lazy from ialg.results import Result

_NOTHING = Snapshot()
_OTHER_SEQUENCES = ("dist", "file", "text")  # options that take the place of pairs
_LONG_RUN = 10_000  # steps

type Change = dict[str, Any]  # fields of the State


class Pending(InputError):
    """A key needs something that is on its way: a job's result, or else the run's curves."""

    def __init__(self, job: Job | None = None, *, so_far: bool = False) -> None:
        super().__init__("Measuring…" if job else "Reading the curves…")
        self.job, self.so_far = job, so_far  # whether a partial result will do


class Lab:
    def __init__(self, state: State, run: Run | None, changed: Callable[[], None]) -> None:
        self.changed = changed
        self.worker = Worker(changed)
        self.trainings = Trainings()
        self.has_catalog = False  # it takes a while to import, so nothing is measured at first
        self.playing = False
        self.tour: Tour | None = None
        self.pending: Pending | None = None  # what a held key waits for
        self._enter(state, run)

    def _enter(self, state: State, run: Run | None) -> None:
        self.state = state
        self.follower = Follower(run) if run else None
        self.may_fetch = False  # the user has seen what a checkpoint costs to download, and agreed
        self.prompts: tuple[TypedPrompt, ...] = ()  # sequences to step through, such as mistakes
        self._undo: list[Change] = []
        self._redo: list[Change] = []

    def open(self, run: Run) -> None:
        """Turn to another run, on the same screen."""
        self._turn_to(replace(self.state.elsewhere(run.reference), screen=self.state.screen), run)

    def open_model(self, name: str) -> None:
        self._turn_to(replace(self.state.elsewhere(None, name), screen="heads"), None)

    def _turn_to(self, state: State, run: Run | None) -> None:
        self.worker.cancel()
        self.tour = None
        self._enter(state, run)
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

    def its_run(self) -> Run:
        if self.run is None:
            raise InputError("This needs a run with checkpoints. Press 7 to open one.")
        return self.run

    @property
    def mechanisms(self) -> Sequence[str]:
        """The test sets that stand beside an ablation."""
        return task_of(self.run).mechanisms

    @property
    def pair_names(self) -> Sequence[str]:
        return task_of(self.run).pair_names if self.name else ()

    @property
    def role_names(self) -> Sequence[str]:
        return task_of(self.run).role_names if self.name else ()

    @property
    def knows_shape(self) -> bool:
        """A pretrained model's comes with its first answer."""
        return self.run is not None or self.state.model in self.worker.shapes

    def has_task(self, name: str) -> bool:
        return name in TASKS

    def shape(self) -> tuple[int, int]:
        """Layers, and heads in each."""
        if self.run:
            return self.run.config.model.layers, self.run.config.model.heads
        if not (self.state.model and self.state.model in self.worker.shapes):
            raise InputError("No model is loaded yet.")
        return self.worker.shapes[self.state.model]

    @property
    def has_mlps(self) -> bool:
        return not self.run or self.run.config.model.mlp_width > 0

    @property
    def head(self) -> tuple[int, int]:
        """The head under the grid's cursor, or the nearest one."""
        (layer, head), (layers, heads) = self.state.head, self.shape()
        return min(layer, layers - 1), min(head, heads - 1)

    def curves(self) -> Curves:
        """For a key that needs them whole."""
        if self.snapshot.loading:
            raise Pending
        return self.snapshot.curves

    # The timeline

    @property
    def step(self) -> int | None:
        """The checkpoint under the cursor."""
        steps, wanted = self.snapshot.steps, self.state.step
        if not steps:
            return None
        return steps[-1] if wanted is None else steps[max(bisect_right(steps, wanted) - 1, 0)]

    @property
    def last_step(self) -> int:
        """How far the run has come, which is where the axes end."""
        snapshot = self.snapshot
        if self.run and snapshot.loading and snapshot.state == "finished":
            return self.run.config.steps
        return max(snapshot.curves.last_step, *snapshot.steps[-1:], 1)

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
        places = (bisect_left(steps, step) for step in self.curves().transitions())
        stops = [steps[place] for place in places if place < len(steps)][::direction]
        stop = next((step for step in stops if (step - here) * direction > 0), None)
        if stop is None:
            raise InputError(f"There is no {'later' if direction > 0 else 'earlier'} transition.")
        self.change(step=stop)

    # What can be undone

    def intervene(self, interventions: Interventions) -> None:
        self._do({"interventions": interventions})

    def examine(self, prompt: TypedPrompt) -> None:
        self._do({"prompt": prompt})
        self.change(query=None, key=None)

    def example(self, text: str, source: str | None, target: str | None = None) -> TypedPrompt:
        """A result's sequence as a prompt, which gets its start token when it is read."""
        task = self.run.task if self.run and self.task != "pretrained" else None
        if task and (alphabet := getattr(task, "alphabet", None)):
            text = text.removeprefix(task.vocabulary[alphabet.start] + task.separator)
        if task and task.separator:  # so the answer can be told apart
            return TypedPrompt(text.rpartition(task.separator)[0], source, target)
        return TypedPrompt(text, source, target, answered=True)

    def toggle(self, part: str) -> None:
        """Ablate a head or any other place, or restore it."""
        now = self.state.interventions
        self.intervene(replace(now, ablate=_toggled(now.ablate, part)))

    def toggle_patch(self, place: str) -> None:
        """Take a place from each pair's source, or restore it."""
        now = self.state.interventions
        self.intervene(replace(now, patched=_toggled(now.patched, place)))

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

    def load_catalog(self) -> None:
        """It is slow, so the app calls it in a thread."""
        self.catalog()
        self.has_catalog = True

    def catalog(self) -> Mapping[str, type[Request]]:
        len(EXPERIMENTS)  # reading it imports the studies
        return EXPERIMENTS

    def offered(self) -> dict[str, type[Request]]:
        """The experiments that apply to what is open, topic by topic."""
        return {
            kind.name: kind
            for kinds in by_topic().values()
            for kind in kinds
            if not self.name
            or (kind.applies_to(self.task) and (self.run or not kind.spans_training))
        }

    def kind(self, experiment: str) -> type[Request]:
        if experiment not in self.catalog():
            raise InputError(f"No study or plugin that is loaded has the experiment {experiment}.")
        return self.catalog()[experiment]

    def result[R: Result](self, experiment: str, kind: type[R], **fixed: Any) -> R:
        """The final result at the cursor. It raises Pending until there is one."""
        job = self.job(experiment, self.step, fixed)
        if (outcome := self.worker.outcome(job)) is None:
            raise Pending(job)
        if isinstance(outcome, Failure):
            raise InputError(outcome.message)
        assert isinstance(outcome.result, kind)
        return outcome.result

    def wait_for(self, pending: Pending | None) -> None:
        self.pending = pending
        self.changed()

    def wait_is_over(self) -> bool:
        if self.pending is None:
            return False
        job = self.pending.job
        if job and self.pending.so_far and self.worker.partial(job):
            return True
        return self.worker.outcome(job) is not None if job else not self.snapshot.loading

    @property
    def pairs(self) -> str | None:
        """The user's file or choice, or else the task's first kind."""
        return self.state.pairs or next(iter(self.pair_names), None)

    @property
    def has_own_pairs(self) -> bool:
        return os.path.isabs(self.state.pairs or "")  # noqa: PTH117

    def undrawn(self) -> dict[str, Any]:
        """For a pane's `fixed`: the pairs of a file take no number and no length."""
        return {"n": UNSET, "facts": UNSET} if self.has_own_pairs else {}

    def choose_pairs(self, pairs: str | None) -> None:
        self.change(pairs=pairs, pair=0)

    def checked_pairs(self, typed: str) -> str:
        """A file's path, or the name of the task's own pairs."""
        typed = typed.strip()
        if typed in self.pair_names:
            return typed
        path = os.path.abspath(user_path(typed))  # noqa: PTH100
        if not Path(path).is_file():
            raise InputError(f"There is no file at {path}.")
        return path

    def open_pairs(self, typed: str) -> None:
        self.choose_pairs(self.checked_pairs(typed))

    def checked_place(self, typed: str) -> str:
        """A place or an edge as results write it, if this model has it."""
        intervention = ablate(typed, "zero")
        Shape(*self.shape(), width=0, vocabulary=0, has_mlps=self.has_mlps).check(intervention)
        role, may_be_a_span = intervention.positions, self.has_own_pairs
        if isinstance(role, str) and role not in self.role_names and not may_be_a_span:
            raise unknown("role", role, self.role_names)
        return intervention.name.removesuffix(" (zero)")

    def options(self, experiment: str) -> dict[str, Any]:
        return self.state.options.get(experiment, {})

    def set_options(self, experiment: str, options: Mapping[str, Any]) -> None:
        self.change(options={**self.state.options, experiment: dict(options)})

    def choose_score(self, score: str) -> None:
        """For the heads, without the options that it does not take."""
        options = self.options("heads") | {"score": score}
        unused = unused_options(self.task, options)
        self.set_options(
            "heads", {name: value for name, value in options.items() if name not in unused}
        )

    def job(self, experiment: str, step: int | None, fixed: Mapping[str, Any] = {}) -> Job:
        """An experiment with the user's options and interventions, and over those, `fixed`.

        There, UNSET takes an option out.
        """
        run, state = self.run, self.state
        if not self.name:
            raise InputError("No run is open. Press n to train one, or 7 to open one.")
        if run and self.snapshot.gone:
            raise InputError(f"{run.path} was moved or deleted. Press 7 to open a run.")
        if run and step is None:
            raise InputError(f"{run.name} has no checkpoint.")
        kind = self.kind(experiment)
        if not kind.applies_to(self.task):
            raise InputError(
                f"{experiment} does not apply to {self.name}: its task is {self.task}."
            )
        options = self._with_interventions(kind, self.options(experiment), fixed)
        if issubclass(kind, Heads):  # a change of score keeps the options of the one before
            unused = unused_options(self.task, options)
            options = {name: value for name, value in options.items() if name not in unused}
        request = make_request(experiment, options, pretrained=self.task == "pretrained")
        if run and kind.spans_training:
            step = max(self.snapshot.steps, default=step)
        job = replace(job_on(request, run, step, state.model), may_fetch=self.may_fetch)
        if run and run.shipped:
            self.worker.take_stored(run, experiment)
        return job

    def _with_interventions(
        self, kind: type[Request], chosen: Mapping[str, Any], fixed: Mapping[str, Any]
    ) -> dict[str, Any]:
        """An option that would do nothing is left out, since a request refuses it."""
        on, offered, options = self.state.interventions, kind.__struct_fields__, dict(chosen)
        if "ablate" in offered:
            options |= {"ablate": on.ablate, "keep": on.keep, "patch": on.patch}
        options = {
            name: value for name, value in {**options, **fixed}.items() if value is not UNSET
        }
        replaces = options.get("ablate") or options.get("patch") or options.get("keep")
        if "mode" in offered and (replaces or getattr(kind, "own_ablations", False)):
            options.setdefault("mode", on.mode)
        if kind.name == "heads" and "pairs" in unused_options(self.task, options):
            return options
        if "pairs" in offered and not any(options.get(name) for name in _OTHER_SEQUENCES):
            if "patched" in offered and on.patched:
                options = {"patched": on.patched, "pairs": self.pairs} | options
            elif self.has_own_pairs or "dist" not in offered:
                options.setdefault("pairs", self.state.pairs)
        return options


def unpicked(text: str | None) -> dict[str, Any]:
    """For a pane's `fixed`: a typed text takes the place of the options that pick a sequence."""
    return dict.fromkeys(("dist", "facts", "file", "pairs", "row"), UNSET) if text else {}


def _toggled(places: Sequence[str], place: str) -> tuple[str, ...]:
    return tuple(sorted({*places} ^ {place}, key=lambda name: (len(name), name)))
