"""From a preset, a file and single settings to one checked config."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
import tomli

from ialg.config import RunConfig, TrainingIntervention
from ialg.errors import InputError, unknown
from ialg.runs import interventions
from ialg.runs.record import flattened
from ialg.settings import convert, holds_text, read_toml
from ialg.tasks import DEFAULT_TASK, PRESETS, found_beside, make_task, task_name
from ialg.training.given import pinned, task_before_run
from ialg.training.registers import is_symmetric
from ialg.training.unused import refuse_unreached, refuse_unused

DEFAULT_PRESET = "quick"
_WITHOUT_SYMMETRY = "asymmetric"
_PRESETS = Path(__file__).parents[1] / "presets"


def presets() -> dict[str, str]:
    """Each preset's name and summary, which is the comment on its first line."""
    lines = {name: text.partition("\n")[0] for name, text in _preset_texts().items()}
    return {name: line.lstrip("# ") if line[:1] == "#" else "" for name, line in lines.items()}


def changes_to_preset(name: str, config: RunConfig) -> list[str]:
    """The config's settings that are not the preset's, but for those that ialg fills in."""
    table = _preset(name)
    usual = dict(flattened(msgspec.to_builtins(convert(table, RunConfig))))
    stated, changes = dict(flattened(table)), []
    for key, value in flattened(msgspec.to_builtins(config)):
        filled_in = re.match(r"task\.|model\.vocabulary|stages\.\d+\.lengths", key)
        if key.startswith("machine.") or (filled_in and key not in stated):
            continue
        text = msgspec.json.encode(value).decode()
        if text != msgspec.json.encode(usual.get(key)).decode():
            changes.append(f"{key}={text}")
    return changes


def _preset_texts() -> dict[str, str]:
    files = sorted(_PRESETS.glob("*.toml"), key=lambda f: (f.stem != DEFAULT_PRESET, f.stem))
    shipped = {file.stem: file.read_text("utf-8") for file in files}
    if taken := shipped.keys() & PRESETS.keys():
        raise InputError(f"A plugin adds the preset {min(taken)!r}, which ialg has. Rename it.")
    return shipped | dict(PRESETS)


def make_config(
    preset: str | None = None,
    file: Path | None = None,
    settings: Iterable[str] = (),
    seed: int | None = None,
    steps: int | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> RunConfig:
    """Each argument overrides those before it. `settings` are `KEY=VALUE`, with dotted keys."""
    return make_configs(preset, file, [listed(settings)], seed, steps, say)[0]


def make_configs(
    preset: str | None,
    file: Path | None,
    each: Sequence[list[str]],
    seed: int | None = None,
    steps: int | None = None,
    say: Callable[[str], None] = lambda message: None,
) -> list[RunConfig]:
    """One for each list of settings. All have the same preset, so that they can be compared."""
    made = [_laid_over(preset, file, settings, seed, steps) for settings in each]
    if any(too_short for _, too_short in made):
        say(
            f"{DEFAULT_PRESET} needs symmetric weights, which these settings rule out, "
            f"so they are laid over the longer preset {_WITHOUT_SYMMETRY}."
        )
        made = [_laid_over(_WITHOUT_SYMMETRY, file, settings, seed, steps) for settings in each]
    return [config for config, _ in made]


def _laid_over(
    preset: str | None, file: Path | None, settings: list[str], seed: int | None, steps: int | None
) -> tuple[RunConfig, bool]:
    """The config, and whether it has the default's few steps without the symmetry they need."""
    own = read_toml(file) if file else {}
    if file and not own:
        raise InputError(f"{file} holds no settings.")
    if "format" in own and isinstance(own.get("config"), dict):  # another run's run.toml
        if preset:
            raise InputError(f"{file} holds every setting of its run, so it takes no preset.")
        table, in_file, is_default = own["config"], [], False
    else:
        named = own.pop("preset", None)
        task = _task_named(own, settings)
        base = _base(preset or named, task)
        is_default = (preset or named or DEFAULT_PRESET) == DEFAULT_PRESET
        in_file = _own_keys(own, base)
        table = _merged(base, own)
        if file and isinstance(own.get("task"), dict):
            table["task"] |= found_beside(task_name(table["task"]), own["task"], file.parent)
    for setting in settings:
        apply_setting(table, setting)
    if "fork" in table:
        raise InputError("A fork begins from its parent's weights. Make one with ialg fork.")
    table |= {key: value for key, value in (("seed", seed), ("steps", steps)) if value is not None}
    config = checked(_fitted_to_task(table))
    check_reached(config, config.interventions)
    refuse_unused(config, [key_of(setting) for setting in settings], in_file)
    lost_symmetry = table.get("symmetric") == "auto" and not config.symmetric
    return config, is_default and lost_symmetry and config.task_name == DEFAULT_TASK


def _own_keys(own: Mapping[str, Any], base: Mapping[str, Any]) -> list[str]:
    """Those at which a file neither repeats its preset nor spells out a default."""
    inherited, usual = (dict(flattened(t)) for t in (base, msgspec.to_builtins(RunConfig())))
    return [
        key
        for key, value in flattened(own)
        if value not in (inherited.get(key), usual.get(re.sub(r"^stages\.\d+", "stages.0", key)))
    ]


def _task_named(own: Mapping[str, Any], settings: Iterable[str]) -> str | None:
    """The task that the user's file or settings ask for, if they do."""
    table = deepcopy({"task": own.get("task", {})})
    for setting in settings:
        if key_of(setting) in ("task", "task.name"):
            apply_setting(table, setting)
    return table["task"].get("name") if isinstance(table["task"], dict) else None


def _base(preset: str | None, task: str | None) -> dict[str, Any]:
    """What the user's settings are laid over. A task's stages mean nothing to another."""
    table = _preset(str(preset or DEFAULT_PRESET))
    if task in (None, task_name(table.get("task", {}))):
        return table
    if preset is None:
        return {}
    return {key: value for key, value in table.items() if key not in ("task", "stages")}


def _preset(name: str, heirs: tuple[str, ...] = ()) -> dict[str, Any]:
    if name not in (texts := _preset_texts()):
        raise InputError(f"{unknown('preset', name, texts)} A plugin's preset needs --plugin FILE.")
    if name in heirs:
        raise InputError(f"The preset {name} builds on itself.")
    table = tomli.loads(texts[name])
    if "preset" not in table:
        return table
    return _merged(_preset(str(table.pop("preset")), (*heirs, name)), table)


def _fitted_to_task(table: dict[str, Any]) -> RunConfig:
    """The vocabulary and the lengths that a table leaves out. The defaults are the algebra's."""
    config, stages = convert(table, RunConfig), table.get("stages", [{}])
    if config.task_name == DEFAULT_TASK:
        return config
    if not all("lengths" in stage for stage in stages):
        lengths = {"lengths": [make_task(config.task).training_length]}
        stages = [lengths | stage for stage in stages]
    model = {"vocabulary": 2, **table.get("model", {})}  # `checked` raises it to the task's
    return convert(table | {"model": model, "stages": stages}, RunConfig)


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Tables merge key by key. Lists, and so the stages, are replaced whole."""
    merged = dict(base)
    for key, value in over.items():
        both = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both else value
    return merged


def listed(settings: Iterable[str]) -> list[str]:
    """One setting may come without a list around it."""
    if isinstance(settings, str) or not isinstance(settings, Iterable):
        settings = [settings]
    found = list(settings)
    if not all(isinstance(setting, str) for setting in found):
        raise InputError("Settings are a list of strings, such as ['model.layers=4'].")
    return found


def key_of(setting: str) -> str:
    return setting.partition("=")[0].strip()


def apply_setting(table: dict[str, Any], setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals or not key:
        raise InputError(f"A setting is KEY=VALUE, as in model.layers=4, not {setting[:80]!r}.")
    try:
        value = tomli.loads(f"value = {'0' if text.startswith('.') else ''}{text}")["value"]
    except ValueError, RecursionError:
        if text.startswith(("[", "{")):
            raise InputError(
                f"The value of {key} is not valid TOML. Inside brackets words need quotes, as in "
                """'interventions=[{ part = "0.0", action = "freeze" }]'."""
            ) from None
        value = text  # a word needs no quotes
    if not isinstance(value, str | list | dict) and holds_text(RunConfig, key):
        value = text  # as a number, head 1.10 would be 1.1
    *parents, last = key.split(".")
    place: Any = table
    for part in parents:
        slot = _slot(place, part, key)
        empty: object = [] if slot == "interventions" else {}
        place = place.setdefault(slot, empty) if isinstance(place, dict) else place[slot]
    place[_slot(place, last, key)] = value


def _slot(place: Any, part: str, key: str) -> str | int:
    if isinstance(place, dict):
        return part
    if not isinstance(place, list):
        raise InputError(f"Cannot set {key}: {part!r} is not inside a table.")
    if part == str(len(place)) and all(isinstance(item, dict) for item in place):
        place.append({})  # one past the end of a list of tables adds a table
    if part not in map(str, range(len(place))):
        raise InputError(f"Cannot set {key}: {part!r} must be a number from 0 to {len(place) - 1}.")
    return int(part)


def check_reached(config: RunConfig, new: Iterable[TrainingIntervention]) -> None:
    for intervention in new:
        first = max(intervention.start, config.start)
        if first >= config.steps or not intervention.binds(first):
            raise InputError(
                f"This run goes from step {config.start:,} to {config.steps:,}, "
                f"so it would never have {intervention}."
            )


def checked(config: RunConfig) -> RunConfig:
    """Refuse what only the task can judge, and give the model the task's vocabulary at least."""
    task = task_before_run(config)
    longest = task.tokens_in(task.usual_length)
    for number, stage in enumerate(config.stages):
        try:
            if stage.until and stage.until not in task.measures:
                raise unknown("measure", stage.until, task.measures)
            if stage.until.endswith("loss"):
                raise InputError(
                    "A stage ends when its measure rises to a level, and a loss falls."
                )
            if stage.until and number == len(config.stages) - 1:
                raise InputError("The last stage runs to the end, so it takes no until.")
            for length in stage.lengths:
                task.check(stage.data, length)
                longest = max(longest, task.tokens_in(length))
        except InputError as error:
            raise InputError(f"In stages.{number}: {error}") from error
    refuse_unreached(config)
    model = config.model
    if model.positions == "learned" and longest > model.context:
        raise InputError(f"model.context is {model.context}, but sequences have {longest} tokens.")
    table = msgspec.to_builtins(config)
    table["task"] |= task.resolved()
    table["symmetric"] = is_symmetric(config, task)
    table["model"]["vocabulary"] = max(model.vocabulary, len(task.vocabulary))
    config = convert(table, RunConfig)
    for number, intervention in enumerate(config.interventions):
        try:
            interventions.check(intervention, config.model)
        except InputError as error:
            raise InputError(f"In interventions.{number}: {error}") from error
    interventions.check_together(config.interventions, config.model)
    return pinned(config)
