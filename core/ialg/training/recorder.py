"""What training leaves in the run folder: curves, checkpoints and the state to resume from."""

import msgspec
import torch

from ialg.errors import InputError
from ialg.runs.folder import RESUME, Run
from ialg.runs.weights import model_from, read_tensors, write_tensors
from ialg.runs.writer import append_metrics, sync_metrics
from ialg.training.measuring import track
from ialg.training.schedule import checkpoint_steps, rate_factor
from ialg.training.tensorboard import Mirror
from ialg.training.trainer import Trainer


class Position(msgspec.Struct):
    """How far a run has come. With the learner's state, it decides all that follows."""

    step: int = 0
    tokens: int = 0
    flop: float = 0.0
    stage: int = 0
    stage_start: int = 0
    losses: list[float] = []  # of the steps since the last row of metrics
    kept: dict[str, float] = {}  # the measures at the last checkpoint
    metrics_length: int = 0


class Recorder:
    def __init__(self, run: Run, learner: Trainer, mirror: Mirror | None) -> None:
        self.run, self.learner, self.mirror = run, learner, mirror
        self.tracker = run.task.tracker(run.config.tracking.sequences)
        self.planned = set(checkpoint_steps(run.config))
        self.pending: dict[str, torch.Tensor] = {}  # weights that the next row will keep

    def measure(self, at: Position) -> dict[str, float]:
        """Measure the weights as they would be stored, and keep them if they are worth it."""
        config, path = self.run.config, self.run.checkpoint(at.step)
        store = getattr(torch, config.tracking.store)
        weights = {name: w.to(store) for name, w in self.learner.model.state_dict().items()}
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise diverged(at.step)
        measured = track(self.tracker, model_from(config.model, weights, path))
        moved = any(
            abs(measured[name] - was) > config.tracking.jump for name, was in at.kept.items()
        )
        if at.step in self.planned or moved:
            self.pending = weights
            at.kept = dict(measured)
        return measured

    def log(self, at: Position, more: dict[str, float]) -> dict[str, float]:
        row = {"step": at.step, "tokens": at.tokens, "flop": at.flop}
        if at.losses:
            row["train_loss"] = round(sum(at.losses) / len(at.losses), 5)
            row["rate"] = round(rate_factor(self.run.config, at.step - 1), 5)
            at.losses.clear()
        row |= {name: round(value, 6) for name, value in more.items()}
        append_metrics(self.run, row)
        if self.mirror:
            self.mirror(row)
        if self.pending:
            sync_metrics(self.run)  # the last checkpoint says "finished", so its row comes first
            write_tensors(self.run.checkpoint(at.step), self.pending)
            self.pending = {}
        return row

    def save(self, at: Position) -> None:
        at.metrics_length = sync_metrics(self.run)
        note = msgspec.json.encode(at).decode()
        write_tensors(self.run.path / RESUME, self.learner.state(), note)


def diverged(step: int) -> InputError:
    return InputError(
        f"Training diverged at step {step:,}: the loss or the weights are no longer finite. "
        "Earlier checkpoints are whole. Start a new run with lower rates."
    )


def saved_state(run: Run) -> tuple[Position, dict[str, torch.Tensor]]:
    """Where to go on from. Without a resume file that is the start, which gives the same run."""
    path = run.path / RESUME
    if not path.exists():
        if any(run.steps()):
            raise InputError(f"{run.name} cannot be resumed: it has no {RESUME}.")
        return Position(), {}
    tensors, note = read_tensors(path)
    try:
        return msgspec.json.decode(note, type=Position), tensors
    except msgspec.MsgspecError as error:
        raise InputError(f"{path} is damaged: {error}.") from error


def complete(run: Run) -> bool:
    """Whether nothing is left to write. The last checkpoint comes just before the last save."""
    if run.state() != "finished":
        return False
    return not (run.path / RESUME).exists() or saved_state(run)[0].step == run.config.steps
