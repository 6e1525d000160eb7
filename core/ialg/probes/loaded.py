"""What is measured: a run at a step, or a pretrained model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ialg.devices import choose_device
from ialg.errors import InputError
from ialg.options import Options
from ialg.probes.engine.interventions import Intervention, describe
from ialg.probes.engine.metrics import Metric
from ialg.probes.engine.model import Model
from ialg.probes.pair_sets import PairSet
from ialg.results import MeasuredOn
from ialg.runs.folder import METRICS, Run, open_run
from ialg.runs.metrics import Metrics
from ialg.task import Batch, Task
from ialg.tasks import extended
lazy from ialg.probes.checkpoints import load_checkpoint


@dataclass(frozen=True, eq=False)
class Given:
    """What a Python caller passes in place of an option that names a file, a place or a metric."""

    batch: Batch | None = None
    pairs: PairSet | None = None
    interventions: tuple[Intervention, ...] = ()
    metric: Metric | None = None
    changed_model: bool = False  # it is no longer the checkpoint that was loaded

    def __bool__(self) -> bool:
        objects = self.batch, self.pairs, self.metric
        return any(x is not None for x in objects) or bool(self.interventions or self.changed_model)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadedModel:
    name: str
    model: Model
    task: Task
    task_name: str
    run: Run | None = None
    step: int | None = None
    given: Given = Given()

    def __post_init__(self) -> None:
        self.model.task = self.task  # with the roles that plugins have added

    @property
    def is_pretrained(self) -> bool:
        """It may still have a run, which is then a series of its checkpoints."""
        return self.task_name == "pretrained"

    def its_run(self) -> Run:
        if self.run is None:
            raise InputError(f"This needs a run with checkpoints, and {self.name} is pretrained.")
        return self.run

    def at(self, step: int) -> LoadedModel:
        """Another checkpoint of its run, on the same device."""
        return load_run(self.its_run(), step, self.model.device)

    def length(self, asked: int | None) -> int:
        return self.task.usual_length if asked is None else asked

    def token_text(self, token: int, names: Sequence[str] | None = None) -> str:
        """`names` are a user's own for the task's tokens."""
        vocabulary = names or self.task.vocabulary  # a model's may be padded
        return vocabulary[token] if 0 <= token < len(vocabulary) else f"<{token}>"

    def text(self, batch: Batch, row: int, names: Sequence[str] | None = None) -> str:
        """A sequence with its answer."""
        tokens = [*batch.tokens[row].tolist(), int(batch.answers[row])]
        words = ("?" if token < 0 else self.token_text(token, names) for token in tokens)
        return self.task.separator.join(words)

    def measured_on(
        self, request: Options, sequences: str, interventions: Sequence[Intervention] = ()
    ) -> MeasuredOn:
        step, spans = self.step or 0, request.spans_training
        trained_with = self.run.config.trained_with(step, or_earlier=spans) if self.run else ""
        reference = self.name if self.run is None else self.run.reference
        return MeasuredOn(
            name=self.name,
            run=None if self.is_pretrained or self.run is None else reference,
            step=self.step,
            model=reference if self.is_pretrained or self.run is None else None,
            weights=self.model.key,
            device=self.model.device,
            request=request,
            sequences=sequences,
            interventions="; ".join(filter(None, (trained_with, describe(interventions)))),
            in_python=bool(self.given),
        )

    def length_notes(self, length: int) -> tuple[str, ...]:
        """A warning, if the model has not been trained on sequences so long."""
        if self.run is None or length <= max(self.run.config.stages[0].lengths):
            return ()
        if length <= self._longest:
            return ()
        return (
            f"A length of {length:,} {self.task.unit} is past the {self._longest:,} that this "
            "checkpoint was trained on. Models seldom extrapolate.",
        )

    @cached_property
    def _longest(self) -> int:
        run, step = self.its_run(), self.step or 0
        stages = run.config.stages
        metrics = Metrics(run.path / METRICS)
        metrics.refresh(at_most=2**21)  # a longer log is not worth the wait: all stages count
        if any(metrics.curve(name)[0][-1] >= step for name in metrics.names):
            reached = [stage for start, stage in metrics.stage_starts() if start < step]
            stages = stages[: max([0, *reached]) + 1]
        return max(length for stage in stages for length in stage.lengths)


def load_run(run: str | Path | Run, step: int | None = None, device: str = "auto") -> LoadedModel:
    """One of our own runs at a step. None is the last."""
    run = open_run(run)
    step = run.find_step(step)

    return LoadedModel(
        name=run.name,
        model=load_checkpoint(run, step, choose_device(device)),
        task=extended(run.task, run.config.task_name),
        task_name=run.config.task_name,
        run=run,
        step=step,
    )
