"""The config of a run that begins at another's checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ialg import limits
from ialg.config import Fork, RunConfig
from ialg.errors import InputError, within
from ialg.runs.folder import Run, open_run
from ialg.settings import convert
from ialg.tasks import RecordedTask
from ialg.training.given import digest_of, read_checkpoint, task_before_run
from ialg.training.recipes import apply_setting, check_reached, checked, key_of, listed
from ialg.training.schedule import planned_stages, schedule_span
from ialg.training.unused import refuse_unused

_SHARE_PAST_THE_END = 0.1  # of the parent's steps, for a fork of a run that has none left


def fork_config(
    run: str | Path | Run,
    step: int | None = None,
    settings: Sequence[str] = (),
    steps: int | None = None,
) -> RunConfig:
    """The parent's config under `settings`, for `steps` more, by default those it had left.

    The fork follows its parent's schedule. One that would go past its end gets a new schedule.
    """
    parent, settings = open_run(run), listed(settings)
    if isinstance(parent.task, RecordedTask):
        raise InputError(parent.task.problem)
    step = int(parent.find_step(step))
    digest, before = digest_of(read_checkpoint(parent, step)), parent.config
    table = _changed(before, settings)
    if steps is None:
        steps = max(before.steps - step, 0) or max(round(_SHARE_PAST_THE_END * before.steps), 1)
    within("A fork's number of steps", steps, 1, limits.STEPS - step)
    config = convert(table | {"steps": step + steps}, RunConfig)
    if config.model != before.model:
        raise InputError("A fork takes its parent's weights, so it cannot change the model.")

    metrics = parent.metrics()
    tokens, flop = parent.spent(step, metrics)
    stage_start, stage = max([(0, 0), *(s for s in metrics.stage_starts() if s[0] <= step)])
    if before.fork and stage == before.fork.stage:
        stage_start = before.fork.stage_start
    if any(key_of(setting) == "stages" for setting in settings):
        stage_start, stage = step, 0
    if not 0 <= stage < len(config.stages):
        raise InputError(f"{parent.name} was in stage {stage}, which its run.toml no longer has.")
    schedule = schedule_span(before)
    if config.steps > schedule[1]:
        schedule, stage_start = (step, config.steps), step
    fork = Fork(
        parent=parent.reference,
        step=step,
        digest=digest,
        changes=tuple(settings),
        schedule=schedule,
        tokens=tokens or 0,
        flop=flop or 0.0,
        stage=stage,
        stage_start=stage_start,
    )
    if config.stages[:stage] != before.stages[:stage]:
        raise InputError(
            f"At step {step:,} {parent.name} is in stages.{stage}, so a change to an earlier stage "
            "would do nothing."
        )
    config = checked(replace(config, fork=fork))
    for number, start, _ in planned_stages(config):
        if start >= config.steps and any(
            s.strip().startswith(f"stages.{number}.") for s in settings
        ):
            raise InputError(
                f"This fork ends at step {config.steps:,}, before stages.{number} begins, so a "
                "change to that stage would do nothing."
            )
    if task_before_run(config).vocabulary != parent.task.vocabulary:
        raise InputError("That task has other tokens than those that the parent was trained on.")
    if config.symmetric and not before.symmetric:
        raise InputError(
            f"{parent.name}'s weights are not symmetric, and tying them would ruin it."
        )
    refuse_unused(config, [key_of(setting) for setting in settings])
    new = [one for one in config.interventions if one not in before.interventions]
    check_reached(config, new)
    dated = (  # so that no result says that the parent was trained with them
        replace(one, start=max(one.start, step)) if one in new else one
        for one in config.interventions
    )
    return replace(config, interventions=tuple(dated))


def _changed(config: RunConfig, settings: Sequence[str]) -> dict[str, Any]:
    table: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(config))
    table.pop("fork", None)
    # The rest is this machine's to choose, and it would be slow to emulate a parent's bfloat16.
    table["machine"] = {"precision": "float32"} if config.machine.precision == "float32" else {}
    if config.machine.pass_tokens != config.machine.usual_pass_tokens:
        table["machine"]["pass_tokens"] = config.machine.pass_tokens  # the user chose it
    for setting in settings:
        if key_of(setting).partition(".")[0] in ("steps", "fork"):
            raise InputError(f"{key_of(setting)} follows from the fork's --step and --steps.")
        apply_setting(table, setting)
    return table


def is_unchanged(fork: RunConfig, twin: RunConfig) -> bool:
    """Whether a fork's settings only repeat its parent's."""
    assert fork.fork and twin.fork
    return replace(fork, fork=replace(fork.fork, changes=twin.fork.changes)) == twin


def check_outside(parent: Run, out: Path) -> None:
    if out.resolve().is_relative_to(parent.path):
        raise InputError(f"{out} is inside {parent.name}, which a fork never touches.")


def origin(config: RunConfig) -> str:
    assert config.fork
    return f"forked from {config.fork.parent} at step {config.start:,}"
