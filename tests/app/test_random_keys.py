"""IALG_TEST_SEED chooses other keys."""

import os
import random
import subprocess
from pathlib import Path

import psutil
import pytest
from textual import events

from benchmarks.terminal import IALG
from ialg.exports.cells import heat_text
from ialg.runs import managing, places
from ialg.runs.folder import Run, open_run
from ialg_tui.lab.trainers import Trainings
from ialg_tui.widgets.lines import tight

KEYS = [
    *"1234567" * 2,
    *"[]" * 5,
    *"    {}gpPxmuUcieyzTt!?:qnsSaMwIoOrRlLfjJhHvVdbkKWXED/+-.,=90é",
    *["up", "down", "left", "right", "enter", "escape", "escape", "tab"] * 3,
    *["home", "end", "pageup", "pagedown", "backspace", "delete", "ctrl+c"],
]
KEYS_OF_HEADS = [*"[]  mI", "up", "down", "left", "right"]
SIZES = [(80, 24), (160, 48), (60, 20), (30, 8), (100, 36)]
PRESSES = 2000


@pytest.fixture
def training():
    path, config = places.runs_folder() / "live", Path(__file__).parents[1] / "tiny.toml"
    options = [f"--config={config}", "--steps=50000", "--set=tracking.checkpoints=500"]
    command = [*IALG, "train", *options, f"--out={path}"]
    trainer = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    yield path, trainer
    trainer.kill()
    trainer.wait()


async def test_after_random_keys_it_shows_the_command_lines_answer(
    using, run, training, command_line, monkeypatch, capfd
):
    path, trainer = training
    rng = random.Random(int(os.environ.get("IALG_TEST_SEED", 0)))
    monkeypatch.setattr(Trainings, "start", lambda *_: None)
    monkeypatch.setattr(Run, "ask_to_stop", lambda _: None)
    monkeypatch.setattr(managing, "own_runs", lambda _: open_run("no run may be changed"))
    async with using(run, ahead=True) as user:
        monkeypatch.setattr(user.app, "action_quit", lambda: None)
        await user.until(lambda: list(path.glob("steps/*.safetensors")))
        psutil.Process(trainer.pid).nice(10)
        for size in SIZES:
            user.lab.open(open_run(path))
            await user.pilot.resize_terminal(*size)
            for _ in range(PRESSES // len(SIZES) // 8):
                user.send(*rng.choices(KEYS, k=8))
                x, y = map(rng.randrange, size)
                for event in (events.MouseDown, events.MouseUp):
                    user.app.post_message(event(None, x, y, 0, 0, 1, False, False, False))
                await user.pilot.pause(0.001)
        assert trainer.poll() is None
        trainer.kill()

        await user.pilot.resize_terminal(160, 48)
        user.send(*["escape"] * 5, "3")
        await user.until(lambda: user.lab.snapshot.state != "running")
        await user.pilot.pause(0.01)
        screen = user.app.screen
        user.send(*["z"] * bool(screen.maximized), *rng.choices(KEYS_OF_HEADS, k=40))
        await user.settled()
        if not user.lab.state.interventions.ablate:
            await user.press(" ")
        for pane in (screen.grid, screen.accuracy):
            if pane.now.error:  # the keys typed nonsense into its options
                user.lab.set_options(pane.experiment, {})
        await user.settled()

        assert "Traceback" not in capfd.readouterr().err  # the worker's
        state = user.lab.state
        on = state.interventions
        subject = f"{state.run} --step {user.lab.step} --mode {on.mode}"
        ablated = f" --ablate {','.join(on.ablate)}" + f" --patch {on.patch}" * bool(on.patch)

        def options(name):
            given = state.options.get(name, {}).items()
            return "".join(flag(key, value) for key, value in given)

        for result in command_line(f"ialg eval {subject}{ablated}{options('eval')}")["results"]:
            assert user.row(result["name"])[2] == heat_text(result["accuracy"])
        under = ablated * (not state.scores_intact)
        scores = command_line(f"ialg heads {subject}{under}{options('heads')}")["scores"]
        for layer, row in enumerate(scores):
            shown = " ".join(user.row(f"L{layer}")).translate(str.maketrans("[]x", "   "))
            assert shown.split()[:2] == [tight(score, 4).strip() for score in row]


def flag(key, value):
    name = "-n" if key == "n" else f"--{key.replace('_', '-')}"
    if isinstance(value, bool):
        return f" {name}" * value
    return f" {name} '{','.join(value) if isinstance(value, tuple) else value}'"
