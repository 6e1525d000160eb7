"""Settings that another setting leaves with nothing to do. They are refused, never ignored."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ialg.config import RunConfig
from ialg.errors import InputError
from ialg.training.given import task_before_run
from ialg.training.schedule import schedule_span


class _Unused(NamedTuple):
    key: str
    causes: tuple[str, ...]  # the keys that switch it off
    reason: str


def _unused(config: RunConfig) -> Iterator[_Unused]:
    model, optimiser, locality = config.model, config.optimiser, config.locality
    if optimiser.name == "adamw":
        yield _Unused("optimiser.momentum", ("optimiser.name",), "it is Muon's. AdamW has betas")
    if model.tied:
        reason = "a tied unembedding is the embedding, and learns at its rate"
        yield _Unused("optimiser.unembedding_rate", ("model.tied",), reason)
    if not optimiser.cooldown:
        yield _Unused("optimiser.cooldown_shape", ("optimiser.cooldown",), "there is no cool-down")
    first, last = schedule_span(config)
    if config.start > first + optimiser.warmup * (last - first):
        yield _Unused("optimiser.warmup", (), "the fork begins after that warm-up")
    if not locality.toll:
        for key in ("locality.window", "locality.free_layers"):
            yield _Unused(key, ("locality.toll",), "locality.toll is 0")
    elif locality.free_layers >= model.layers:
        for key in ("locality.toll", "locality.window"):
            reason = "every layer is among locality.free_layers, which pay no toll"
            yield _Unused(key, ("locality.free_layers", "model.layers"), reason)
    if model.positions == "learned":
        for key in ("model.rotary_dims", "model.rotary_base"):
            yield _Unused(key, ("model.positions",), "the model's positions are learned")
    if not model.mlp_width:
        for key in ("model.activation", "model.gated_mlp", "model.parallel"):
            yield _Unused(key, ("model.mlp_width",), "the model has no MLPs")
    task = task_before_run(config)
    for number, stage in enumerate(config.stages):
        name = f"stages.{number}"
        for key, causes, reason in task.unused_data(stage.data):
            yield _Unused(f"{name}.data.{key}", tuple(f"{name}.data.{c}" for c in causes), reason)
        if not stage.until:
            yield _Unused(f"{name}.level", (f"{name}.until",), "that stage has no until")
    last_share = f"stages.{len(config.stages) - 1}.share"
    yield _Unused(last_share, (f"stages.{len(config.stages)}",), "the last stage runs to the end")


def refuse_unused(config: RunConfig, keys: Sequence[str], in_file: Sequence[str] = ()) -> None:
    """`keys` are those that the user set one by one, after the file's.

    A later setting may switch an earlier one off, as `locality.toll=0,0.1` does in a sweep.
    """
    for key, causes, reason in _unused(config):
        places = [place for place, given in enumerate(keys) if given == key]
        later = keys[places[-1] + 1 :] if places else keys
        overridden = any(f"{given}.".startswith(f"{c}.") for given in later for c in causes)
        if (places or key in in_file) and not overridden:
            raise InputError(f"{key} would do nothing: {reason}.")


def refuse_unreached(config: RunConfig) -> None:
    spent = 0.0
    for number, stage in enumerate(config.stages[:-1]):
        spent += 0 if stage.until else stage.share
        if spent >= 1:
            raise InputError(
                f"stages.{number + 1} would never begin: the shares before it fill the run. "
                f"Give stages.{number} a smaller share, or an until."
            )
