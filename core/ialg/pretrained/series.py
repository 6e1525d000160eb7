"""A series of Hugging Face checkpoints as a run: a Trainer's folders, or a model's revisions.

Opening one reads its config and its log, and no weights.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from ialg.config import RunConfig, Stage
from ialg.errors import InputError
from ialg.pretrained import language
from ialg.pretrained.language import Language
from ialg.pretrained.layouts import PretrainedShape, our_shape
from ialg.pretrained.store import (
    CONFIG,
    Folder,
    NoSeries,
    Revision,
    Source,
    as_folder,
    has_weights,
    locate,
    names_a_model,
    read_json,
    revisions,
)
from ialg.pretrained.tokens import Tokenizer
from ialg.pretrained.trainer_log import STATE, TrainerLog, read_state
from ialg.runs import places
from ialg.runs.folder import Manifest, Run, State, Status
from ialg.runs.metrics import Metrics
lazy from ialg.pretrained.loading import any_shape, read_tokenizer, reading

_NUMBERED = re.compile(r"(.*?(?:step|checkpoint|ckpt|iter)[-_]?)(\d{1,15})(?!\d)")
_BOOKKEEPING = ("epoch", "learning_rate", "grad_norm", "num_input_tokens_seen")


@lru_cache(maxsize=8)
def by_step(names: tuple[str, ...]) -> tuple[dict[int, str], list[str]]:
    """The names of steps, and those left out: the longest series is kept where there are several,
    as in `stage1-step1000` and `stage2-step1000`, since each counts its steps anew.
    """
    series: dict[str, dict[int, str]] = {}
    numbered = [
        m for name in sorted(names, key=lambda n: (len(n), n)) if (m := _NUMBERED.match(name))
    ]
    for match in numbered:
        series.setdefault(match[1], {}).setdefault(int(match[2]), match.string)
    longest = max(series.values(), key=len, default={})
    left_out = {match.string for match in numbered} - set(longest.values())
    return dict(sorted(longest.items())), sorted(left_out)


@dataclass(frozen=True)
class Series(Run):
    hub_name: str | None = None
    listed: tuple[str, ...] = field(default=(), compare=False)  # its revisions on the Hub
    _seen_whole: set[str] = field(default_factory=set, compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.hub_name or self.path.name

    @cached_property
    def reference(self) -> str:
        return self.hub_name or str(self.path)

    @cached_property
    def task(self) -> Language:
        curves = tuple(name for name in self.metrics().names if name not in _BOOKKEEPING)
        return Language(self._tokenizer, self.config.model.context, curves)

    def _tokenizer(self) -> Tokenizer:
        with reading(last := self.source(None)):
            return read_tokenizer(last, self.config.model.vocabulary)

    def _names(self) -> tuple[str, ...]:
        return self.listed if self.hub_name else _whole_folders(self.path, self._seen_whole)

    def steps(self) -> list[int]:
        return list(by_step(self._names())[0])

    def source(self, step: int | None) -> Source:
        name = by_step(self._names())[0].get(step := self.find_step(step))
        if name is None:
            raise InputError(f"The checkpoint of step {step} was just deleted.")
        return Revision(self.hub_name, name) if self.hub_name else Folder(self.path / name)

    def checkpoint(self, step: int) -> Path:
        """Its folder, which for a revision on the Hub is only a name."""
        return self.path / by_step(self._names())[0].get(step, f"checkpoint-{step}")

    def is_there(self) -> bool:
        return bool(self.hub_name) or self.path.is_dir()

    def download_bytes(self, step: int) -> int:
        return self.source(step).download_bytes()

    def log(self) -> Metrics:
        return TrainerLog(self._state_file)

    def _state_file(self) -> Path | None:
        return _state_file(self.source(None)) if self.steps() else None

    @property
    def tracked_on(self) -> str:
        return "As the Trainer logged them" if self._state_file() else "No log came with it"

    def spent(self, step: int, metrics: Metrics) -> tuple[int | None, float | None]:
        state = read_state(self.source(step).file(STATE))
        tokens, flop = state.get("num_input_tokens_seen"), state.get("total_flos")
        return (
            tokens if tokens and type(tokens) is int else None,
            flop if flop and type(flop) is float else None,
        )

    def status(self) -> Status:
        if not (others := by_step(self._names())[1]):
            return Status()
        return Status(message=f"Left out {len(others)} of another series, such as {others[0]}.")

    def state(self) -> State:
        """Nothing in its files says that a Trainer is still at work."""
        return "finished" if max(self.steps(), default=0) >= self.config.steps else "stopped"


def _whole_folders(path: Path, seen: set[str]) -> tuple[str, ...]:
    """Not the checkpoint that a Trainer is still writing. Those `seen` whole are not read again."""
    try:
        names = set(os.listdir(path))  # noqa: PTH208 (the app asks at each key, and this is faster)
        seen |= {
            name for name in names - seen if _NUMBERED.match(name) and has_weights(path / name)
        }
    except OSError:
        return ()
    return tuple(sorted(names & seen))


def _state_file(last: Source) -> Path | None:
    """`save_state` writes one beside the checkpoints, which may go further than the last."""
    own = last.file(STATE)
    if isinstance(last, Revision) or not (beside := last.path.with_name(STATE)).is_file():
        return own
    return own if own and own.stat().st_mtime_ns > beside.stat().st_mtime_ns else beside


def open_series(name: str) -> Series | None:
    """None if `name` is a single model."""
    found = locate(name)
    if isinstance(found, Folder):
        path, hub_name, names = found.path, None, _whole_folders(found.path, set())
    elif "@" in name:
        return None
    else:
        path, hub_name, names = places.data_folder() / "hub" / name, name, revisions(name)
    if not (steps := by_step(names)[0]):
        return None
    step = max(steps)
    last = Revision(hub_name, steps[step]) if hub_name else Folder(path / steps[step])
    planned, shape = read_state(last.file(STATE)).get("max_steps"), _shape(last)
    config = RunConfig(
        steps=max(step, planned if type(planned) is int else 0, 1),
        task={"name": language.NAME, "model": hub_name or str(path)},
        model=shape,
        stages=(Stage(lengths=(shape.context,)),),
    )
    origin = "revisions on the Hugging Face Hub" if hub_name else "Hugging Face checkpoints"
    return Series(path, Manifest(origin=origin, imported=True, config=config), hub_name, names)


def series_for_run(name: str) -> Series | None:
    """For a RUN that is none of our runs. None if it cannot be a pretrained model either."""
    folder = as_folder(name)
    if not names_a_model(name):
        if folder is None:
            return None
        if any(folder.glob("*/adapter_config.json")) and not _whole_folders(folder, set()):
            raise InputError(f"{name} holds adapters. Merge each into its model, and save that.")
        return open_series(name)
    try:
        if series := open_series(name):
            return series
    except InputError as error:
        if folder or isinstance(error, NoSeries):
            raise
        raise InputError(
            f"There is no run at {name}: the folder does not exist. {error}"
        ) from error
    raise NoSeries(f"{name} is one pretrained model, with no checkpoints by step. Use --model.")


def _shape(source: Source) -> PretrainedShape:
    """From the config alone where the layout is ours, since transformers takes seconds to load."""
    config: Mapping[str, object] = read_json(source.settings() / CONFIG)
    if (shape := our_shape(config)) is not None:
        return shape
    return any_shape(source)
