"""Starting, forking and stopping a training."""

import os
import shlex
from pathlib import Path

from ialg.errors import InputError
from ialg.runs import places
from ialg.runs.folder import Run
from ialg.runs.writer import check_free
from ialg.training.recipes import DEFAULT_PRESET, make_config, presets
from ialg_tui.dialogs.base import Confirm
from ialg_tui.dialogs.form import Field, Form
from ialg_tui.lab.lab import Lab
from ialg_tui.shell import Shell

_SETTINGS = "KEY=VALUE, with spaces between: model.layers=4 model.heads=8"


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
        Field("name", about=f"A name in {places.runs_folder()}, or a path.", usual="a fresh one"),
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
        out = _folder(typed["name"].strip(), f"{run.name}-fork")
        check_free(out)
        arguments = [f"--set={setting}" for setting in _settings(typed["changes"])]
        if steps := typed["steps"].strip():
            arguments.append(f"--steps={steps}")
        lab.trainings.start(
            out, ["fork", str(run.path), f"--step={step}", f"--out={out}", *arguments]
        )
        lab.changed()

    fields = [
        Field("changes", about=_SETTINGS, usual="none: the unchanged twin"),
        Field("steps", usual="the parent's"),
        Field("name", about=f"A name in {places.runs_folder()}, or a path.", usual="a fresh one"),
    ]
    return Form(f"fork {run.name} at step {step}", fields, accept)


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
    return Path(os.path.expanduser(typed)).resolve()  # noqa: PTH111 (Path's raises on an unknown user)


def _folder(name: str, stem: str) -> Path:
    if not name:
        return places.fresh_path(stem).resolve()
    if name in places.SHIPPED_NAMES:
        raise InputError(f"{name} is the name of a shipped run. Choose another.")
    return _path(name) if os.sep in name else (places.runs_folder() / name).resolve()
