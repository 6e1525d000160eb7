"""What training leaves in the run folder: curves, checkpoints and the state to resume from."""

import msgspec
import torch

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.runs.folder import RESUME, Run
from ialg.runs.interventions import enforce
from ialg.runs.record import check_record
from ialg.runs.weights import model_from, read_tensors, write_checkpoint, write_tensors
from ialg.runs.writer import append_metrics, sync_metrics
from ialg.training.measuring import track
from ialg.training.schedule import checkpoint_steps, rate_factor
from ialg.training.tensorboard import Mirror
from ialg.training.trainer import Trainer


class TrainState(msgspec.Struct):
    """How far a run has come. With the trainer's tensors, it decides all that follows."""

    step: int = 0
    tokens: int = 0
    flop: float = 0.0
    stage: int = 0
    stage_start: int = 0
    losses: list[float] = []  # of the steps since the last row of metrics
    at_checkpoint: dict[str, float] = msgspec.field(default_factory=dict, name="kept")  # measures
    metrics_length: int = 0
    settings: dict[str, str] = {}  # the run's, which makes this a Record too


class Recorder:
    def __init__(self, run: Run, trainer: Trainer, mirror: Mirror | None) -> None:
        self.run, self.trainer, self.mirror = run, trainer, mirror
        self.tracker = run.task.tracker(run.config.tracking.sequences)
        self.planned = set(checkpoint_steps(run.config))
        self.checkpoint_due = False  # with the next row

    def measure(self, state: TrainState) -> dict[str, float]:
        """Measure the weights as they would be loaded, and see if they are worth a checkpoint."""
        config = self.run.config
        model = model_from(config.model, self._stored(state), self.run.checkpoint(state.step))
        enforce(config.in_force(state.step), model)
        measured = track(self.tracker, model)
        before = state.at_checkpoint
        moves = (abs(value - before[name]) for name, value in measured.items() if name in before)
        if state.step in self.planned or any(move > config.tracking.jump for move in moves):
            self.checkpoint_due = True
            state.at_checkpoint = dict(measured)
        return measured

    def log(self, state: TrainState, more: dict[str, float]) -> dict[str, float]:
        row = {"step": state.step, "tokens": state.tokens, "flop": state.flop}
        if state.losses:
            row["train_loss"] = round(sum(state.losses) / len(state.losses), 5)
            row["rate"] = round(rate_factor(self.run.config, state.step - 1), 5)
            state.losses.clear()
        row |= {name: round(value, 6) for name, value in more.items()}
        append_metrics(self.run, row)
        if self.mirror:
            self.mirror(row)
        if self.checkpoint_due:
            self.checkpoint(state)
        return row

    def checkpoint(self, state: TrainState) -> None:
        sync_metrics(self.run)  # the last checkpoint says "finished", so its row comes first
        write_checkpoint(self.run, self._stored(state), state.step, state.tokens, state.flop)
        self.checkpoint_due = False

    def save(self, state: TrainState) -> None:
        state.metrics_length, state.settings = sync_metrics(self.run), self.run.settings
        note = msgspec.json.encode(state).decode()
        write_tensors(self.run.path / RESUME, self.trainer.state(), note)

    def _stored(self, state: TrainState) -> dict[str, torch.Tensor]:
        dtype = getattr(torch, self.run.config.tracking.store)
        weights = {n: w.to(dtype, copy=True) for n, w in self.trainer.model.state_dict().items()}
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise diverged(state.step)
        return weights


def diverged(step: int) -> InputError:
    return InputError(
        f"Training diverged at step {step:,}: the loss or the weights are no longer finite. "
        "Earlier checkpoints are whole. Fork one, or start a new run, with lower rates."
    )


def first_state(config: RunConfig) -> TrainState:
    if fork := config.fork:
        return TrainState(fork.step, fork.tokens, fork.flop, fork.stage, fork.stage_start)
    return TrainState()


def saved_state(run: Run) -> tuple[TrainState, dict[str, torch.Tensor]]:
    """Where to go on from. Without a resume file that is the start, which gives the same run."""
    path, config = run.path / RESUME, run.config
    if not path.exists():
        if any(step != config.start for step in run.steps()):
            raise InputError(f"{run.name} cannot be resumed: it has no {RESUME}. It can be forked.")
        state, tensors = first_state(config), dict[str, torch.Tensor]()
    else:
        check_record(path, run.settings)
        tensors, note = read_tensors(path)
        try:
            state = msgspec.json.decode(note, type=TrainState)
        except msgspec.MsgspecError as error:
            raise InputError(f"{path} is damaged: {error}.") from error
    if not 0 <= state.stage < len(config.stages) or state.step > config.steps:
        raise InputError(
            f"{run.name} stopped at step {state.step:,}, in stage {state.stage}, which its "
            "run.toml no longer has. Undo the edit. To go on with other settings, use ialg fork."
        )
    return state, tensors


def complete(run: Run) -> bool:
    """Whether nothing is left to write. The last checkpoint comes just before the last save."""
    if run.state() != "finished":
        return False
    return not (run.path / RESUME).exists() or saved_state(run)[0].step == run.config.steps
