"""Starting, forking and stopping a training."""

import json
import os
import re
import shlex
from pathlib import Path

from ialg.errors import InputError
from ialg.files import user_path
from ialg.runs import places
from ialg.runs.folder import Run
from ialg.runs.writer import check_free
from ialg.settings import Settings, convert
from ialg.training.forking import check_outside, fork_config
from ialg.training.recipes import DEFAULT_PRESET, make_config, presets
from ialg_tui.dialogs.base import Confirm
from ialg_tui.dialogs.form import Field, Form
from ialg_tui.lab.lab import Lab
from ialg_tui.shell import Shell

_SETTINGS = "KEY=VALUE, with spaces between: model.layers=4 model.heads=8"
_INTERVENTIONS = "With commas between: ablate 1.2, freeze mlp.0, clamp 0.0 previous-token"
_TWIN = {
    "yes": "Also train the control, since a fork's new optimiser alone moves the curves.",
    "no": "Train only the fork.",
}
_WHOLE_PART = re.compile(r"(\d+|mlp)\.\d+")


def new_run_form(lab: Lab) -> Form:
    def accept(typed: dict[str, str]) -> None:
        typed = {name: text.strip() for name, text in typed.items()}
        settings = _settings(typed["settings"])
        settings += [f"{name}={typed[name]}" for name in ("seed", "steps") if typed[name]]
        file = _path(typed["config"]) if typed["config"] else None
        make_config(typed["preset"] or None, file, settings)
        out = _folder(typed["name"], file.stem if file else typed["preset"] or DEFAULT_PRESET)
        check_free(out)
        options = {"preset": typed["preset"], "config": file, "out": out}
        arguments = [f"--{name}={value}" for name, value in options.items() if value]
        lab.trainings.start(out, ["train", *arguments, *(f"--set={one}" for one in settings)])
        lab.changed()

    fields = [
        Field("preset", usual=DEFAULT_PRESET, choices=presets()),
        _name_field(),
        Field("seed", about="It decides the first weights and the data.", usual="the preset's"),
        Field("steps", about="The schedule is rescaled to this many.", usual="the preset's"),
        Field("settings", about=_SETTINGS),
        Field(
            "config",
            about="A TOML file of settings, or another run's run.toml.",
            label="Config file",
        ),
    ]
    return Form("train a new model", fields, accept)


def fork_form(lab: Lab) -> Form:
    run, step = lab.its_run(), lab.step

    def accept(typed: dict[str, str]) -> None:
        typed = {name: text.strip() for name, text in typed.items()}
        settings = _settings(typed["settings"])
        wanted = filter(str.strip, typed["parts"].split(","))
        for number, words in enumerate(wanted, len(run.config.interventions)):
            settings += [f"interventions.{number}.{one}" for one in _intervention(words)]
        steps = convert({"steps": typed["steps"] or None}, _Steps).steps
        fork_config(run, step, settings, steps)
        if typed["twin"] not in ("", *_TWIN):
            raise InputError("For the twin, choose yes or no.")
        out = _folder(typed["name"], f"{run.path.name}-fork")
        check_outside(run, out)
        check_free(out)
        arguments = [f"--step={step}", f"--out={out}", *(f"--set={one}" for one in settings)]
        arguments += [f"--steps={steps}"] if steps else []
        if settings and typed["twin"] != "no":
            check_free(twin := Path(f"{out}-twin"))
            arguments.append("--twin")
            lab.change(compared=(str(twin),))
        lab.trainings.start(out, ["fork", str(run.path), *arguments])
        lab.changed()

    whole_parts = (part for part in lab.state.interventions.ablate if _WHOLE_PART.fullmatch(part))
    ablations = ", ".join(f"ablate {part}" for part in whole_parts)
    left = run.config.steps - (step or 0)
    usual = f"the {left:,} that the parent had left" if left > 0 else "a tenth of the parent's"
    fields = [
        Field("parts", ablations, _INTERVENTIONS, "none", label="Interventions"),
        Field("settings", about="KEY=VALUE, with spaces between: seed=1", usual="the parent's"),
        Field("steps", about="How many further steps.", usual=usual),
        Field("twin", usual="yes", choices=_TWIN, label="Unchanged twin"),
        _name_field(),
    ]
    return Form(f"fork {run.name} at step {step or 0:,}", fields, accept)


class _Steps(Settings, frozen=True):
    steps: int | None


def _intervention(typed: str) -> list[str]:
    """The settings for such words as `freeze 0.1`."""
    action, *rest = typed.split()
    if len(rest) != (2 if action == "clamp" else 1):
        raise InputError(f"Cannot read {typed[:80]!r}. {_INTERVENTIONS}")
    named = zip(("action", "part", "pattern"), (action, *rest), strict=False)
    return [f"{name}={json.dumps(value)}" for name, value in named]


def _name_field() -> Field:
    return Field("name", about=f"A name in {places.runs_folder()}, or a path.", usual="a fresh one")


def ask_to_stop(shell: Shell, run: Run) -> Confirm:
    if (state := run.state()) != "running":
        raise InputError(f"{run.name} is not training: it has {state}.")

    def stop() -> None:
        run.ask_to_stop()
        shell.tell(f"{run.name} will save and stop after this step.")

    return Confirm("stop", f"Stop training {run.name}? It can be resumed with r.", stop)


def _settings(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError as error:
        raise InputError(f"Cannot read the settings: {error}.") from error


def _path(typed: str) -> Path:
    return user_path(typed).resolve()


def _folder(name: str, stem: str) -> Path:
    if not name:
        return places.fresh_path(stem).resolve()
    if name in places.SHIPPED_NAMES:
        raise InputError(f"{name} is the name of a shipped run. Choose another.")
    return _path(name) if os.sep in name else (places.runs_folder() / name).resolve()
