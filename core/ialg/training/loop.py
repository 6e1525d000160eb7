"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.runs.folder import RESUME, STOP, Manifest, Run, Status, open_run
from ialg.runs.writer import create_run, locked, rewind, write_status
from ialg.tasks import make_task
from ialg.training.distributed import Team, joined
from ialg.training.machine import settle
from ialg.training.recorder import Position, Recorder, complete, diverged, saved_state
from ialg.training.schedule import LOG_EVERY, measuring_steps, stage_steps
from ialg.training.tensorboard import board
from ialg.training.throughput import Pace
from ialg.training.trainer import Trainer

SAVE_EVERY_SECONDS = 60


@dataclass(frozen=True)
class Update:
    run: Run
    status: Status
    row: dict[str, float]  # what was just added to the metrics, if anything


Watch = Callable[[Update], None]


def train(
    config: RunConfig,
    out: str | Path,
    *,
    origin: str = "",
    watch: Watch = lambda update: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> Run:
    """Train a new run into `out`, until it ends, is `interrupted` or is asked to stop."""
    with joined() as team, ExitStack() as held:
        config = team.from_leader(lambda: settle(config, make_task(config.task), team.size))
        manifest = Manifest(origin=origin, config=config)
        run = team.from_leader(lambda: held.enter_context(create_run(Path(out), manifest)))
        _go_on(run, team, watch, interrupted)
    return run


def resume(
    run: str | Path | Run,
    *,
    watch: Watch = lambda update: None,
    interrupted: Callable[[], bool] = lambda: False,
) -> Run:
    """Go on with a run, exactly as if it had never stopped. A finished run stays as it is."""
    with joined() as team, ExitStack() as held:
        opened = team.from_leader(lambda: open_run(run))
        if not team.from_leader(lambda: complete(opened)):
            settled = replace(opened.manifest, config=settle(opened.config, opened.task, team.size))
            team.from_leader(lambda: held.enter_context(locked(opened.path)))
            _go_on(Run(opened.path, settled), team, watch, interrupted)
    return opened


def _go_on(run: Run, team: Team, watch: Watch, interrupted: Callable[[], bool]) -> None:
    config = run.config
    pace = Pace(run, lambda status, row: _tell(Update(run, status, row), team, watch))
    with _reporting_faults(run, team), ExitStack() as held:
        learner = Trainer(config, run.task, team)
        at = _restore(run, learner, team)
        mirrors = config.tracking.tensorboard and team.leads
        recorder = Recorder(
            run, learner, held.enter_context(board(run, at.step)) if mirrors else None
        )
        measuring, saved = set(measuring_steps(config)), time.monotonic()
        if not at.kept:
            row = team.from_leader(lambda: recorder.log(at, recorder.measure(at)))
            team.from_leader(lambda: recorder.save(at))
            pace.report(at, row)

        stopping = False
        while at.step < config.steps and not stopping:
            stage = config.stages[at.stage]
            with pace.timing(at, stage):
                loss, size = learner.learn(at.step, stage)
            at.step += 1
            at.tokens += size.tokens
            at.flop += size.sequences * config.model.training_flop(size.positions)
            at.losses.append(loss)
            if not math.isfinite(loss):
                team.from_leader(lambda: recorder.log(at, {}))
                raise diverged(at.step)

            more = team.from_leader(lambda: recorder.measure(at)) if at.step in measuring else {}
            passed = more.get(stage.until, -math.inf) >= stage.level
            spent = at.step - at.stage_start >= stage_steps(config, stage)
            if (passed or spent) and at.stage + 1 < len(config.stages) and at.step < config.steps:
                at.stage, at.stage_start = at.stage + 1, at.step
                more["next_stage"] = at.stage
            if more or at.step % LOG_EVERY == 0:
                pace.report(at, team.from_leader(partial(recorder.log, at, more)))

            stopping = team.total(interrupted() or (run.path / STOP).exists()) > 0
            overdue = team.total(time.monotonic() - saved > SAVE_EVERY_SECONDS) > 0
            if stopping or overdue or at.step in measuring:
                team.from_leader(lambda: recorder.save(at))
                saved = time.monotonic()
        pace.report(at, {}, stopped=at.step < config.steps)


def _restore(run: Run, learner: Trainer, team: Team) -> Position:
    at, tensors = team.from_leader(lambda: saved_state(run))
    if tensors:
        try:
            learner.restore(tensors)
        except (RuntimeError, ValueError, KeyError) as error:
            raise InputError(f"{run.path / RESUME} does not fit this run's config.") from error
    team.from_leader(lambda: rewind(run, at.step, at.metrics_length))
    return at


def _tell(update: Update, team: Team, watch: Watch) -> None:
    if team.leads:
        write_status(update.run, update.status)
        watch(update)


@contextmanager
def _reporting_faults(run: Run, team: Team) -> Iterator[None]:
    """Leave the reason for a failure where those who follow the folder will see it."""
    try:
        yield
    except Exception as error:
        if team.leads:
            write_status(run, Status(step=run.status().step, message=str(error)[:500]))
        raise
