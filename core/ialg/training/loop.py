"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.files import user_path
from ialg.runs.folder import RESUME, STOP, Manifest, Run, Status, open_run
from ialg.runs.lock import locked
from ialg.runs.weights import model_from, read_tensors
from ialg.runs.writer import create_run, rewind, write_status
from ialg.tasks import make_task
from ialg.training.distributed import Distributed, joined
from ialg.training.given import files_to_keep, kept_checkpoints, refuse_pretrained
from ialg.training.machine import prepared, settle
from ialg.training.recorder import Recorder, TrainState, complete, diverged, saved_state
from ialg.training.schedule import LOG_EVERY, measuring_steps, stage_steps
from ialg.training.tensorboard import tensorboard_mirror
from ialg.training.throughput import Throughput
from ialg.training.trainer import StateDict, Trainer

SAVE_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Update:
    run: Run
    status: Status
    row: dict[str, float]  # what was just added to the metrics, if anything


type Watch = Callable[[Update], None]


def train(
    config: RunConfig,
    out: str | Path,
    *,
    origin: str = "",
    watch: Watch = lambda update: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> Run:
    """Train a new run or fork into `out`, until it ends, is `interrupted` or is asked to stop."""
    with joined() as distributed, ExitStack() as held:

        def create() -> Run:
            settled = settle(config, make_task(config.task), distributed.world_size)
            manifest = Manifest(origin=origin, config=settled)
            return held.enter_context(create_run(user_path(out), manifest, files_to_keep(config)))

        run = distributed.from_main(create)
        _go_on(run, distributed, watch, interrupted)
    return run


def resume(
    run: str | Path | Run,
    *,
    watch: Watch = lambda update: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> Run:
    """Go on with a run, exactly as if it had never stopped. A finished run stays as it is."""
    with joined() as distributed, ExitStack() as held:
        opened = distributed.from_main(lambda: open_run(run))
        refuse_pretrained(opened)
        if not distributed.from_main(lambda: complete(opened)):
            distributed.from_main(lambda: held.enter_context(locked(opened.path)))
            opened = distributed.from_main(partial(open_run, opened.path))  # as it is by now
            config = settle(opened.config, opened.task, distributed.world_size)
            settled = Run(opened.path, replace(opened.manifest, config=config))
            _go_on(settled, distributed, watch, interrupted)
    return opened


def _go_on(
    run: Run, distributed: Distributed, watch: Watch, interrupted: Callable[[], bool]
) -> None:
    config, from_main = run.config, distributed.from_main

    def tell(status: Status, row: dict[str, float]) -> None:
        if distributed.is_main:
            write_status(run, status)
            watch(Update(run, status, row))

    throughput = Throughput(run, tell)
    with _reporting_faults(run, distributed), prepared(config), ExitStack() as held:
        trainer = Trainer(config, run.task, distributed, from_main(lambda: _given(run)))
        state = _restore(run, trainer, distributed)
        mirror = None
        if config.tracking.tensorboard and distributed.is_main:
            mirror = held.enter_context(tensorboard_mirror(run, state.step))
        recorder = Recorder(run, trainer, mirror)
        measuring, saved = set(measuring_steps(config)), time.monotonic()
        if not state.at_checkpoint:
            more = from_main(lambda: recorder.measure(state))
            if state.stage:  # a fork begins in its parent's stage
                more["next_stage"] = state.stage
            throughput.report(state, from_main(lambda: recorder.log(state, more)))
            from_main(lambda: recorder.save(state))

        stopping = False
        while state.step < config.steps and not stopping:
            stage = config.stages[state.stage]
            throughput.before_step(state, stage)
            loss, size = trainer.learn(state.step, stage)
            state.step += 1
            state.tokens += size.tokens
            state.flop += size.flop
            state.losses.append(loss)
            if not math.isfinite(loss):
                from_main(lambda: recorder.log(state, {}))
                raise diverged(state.step)

            more = from_main(lambda: recorder.measure(state)) if state.step in measuring else {}
            passed = more.get(stage.until, -math.inf) >= stage.level
            spent = state.step - state.stage_start >= stage_steps(config, stage)
            has_next = state.stage + 1 < len(config.stages) and state.step < config.steps
            if (passed or spent) and has_next:
                state.stage, state.stage_start = state.stage + 1, state.step
                more["next_stage"] = state.stage
            if more or state.step % LOG_EVERY == 0:
                throughput.report(state, from_main(partial(recorder.log, state, more)))

            stopping = distributed.all_sum(interrupted() or (run.path / STOP).exists()) > 0
            overdue = distributed.all_sum(time.monotonic() - saved > SAVE_EVERY_SECONDS) > 0
            if stopping:
                from_main(lambda: recorder.checkpoint(state))
            if stopping or overdue or state.step in measuring:
                from_main(lambda: recorder.save(state))
                saved = time.monotonic()
        throughput.report(state, {}, stopped=state.step < config.steps)


def _given(run: Run) -> dict[str, StateDict]:
    return {
        digest: model_from(run.config.model, read_tensors(path)[0], path).state_dict()
        for digest, path in kept_checkpoints(run).items()
    }


def _restore(run: Run, trainer: Trainer, distributed: Distributed) -> TrainState:
    state, tensors = distributed.from_main(lambda: saved_state(run))
    if tensors:
        try:
            trainer.restore(tensors)
        except ValueError as error:
            raise InputError(f"{run.path / RESUME} does not fit this run's config.") from error
    distributed.from_main(lambda: rewind(run, state.step, state.metrics_length))
    return state


@contextmanager
def _reporting_faults(run: Run, distributed: Distributed) -> Iterator[None]:
    """Leave the reason for a failure where those who follow the folder will see it."""
    try:
        yield
    except Exception as error:
        # Only a GPU's allocator has an exception of its own.
        full = isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)
        message = "Out of memory. Lower machine.pass_tokens, or the model's size." if full else ""
        if distributed.is_main:
            write_status(run, Status(step=run.status().step, message=message or str(error)[:500]))
        if full:
            raise InputError(message) from error
        raise
