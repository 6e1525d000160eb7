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
from ialg_tui.app import LabApp
from ialg_tui.keys import own_keys
from ialg_tui.lab.trainers import Trainings
from ialg_tui.screens import SCREENS
from ialg_tui.screens.base import screen_classes
from ialg_tui.widgets.lines import tight

SHIPPED = places.SHIPPED
DECLARED = {
    binding.key.split(",")[0]
    for task in ("algebra", "induction")
    for screen in screen_classes(task).values()
    for binding in own_keys(screen)
}
KEYS = [
    *sorted(key for key in DECLARED - {"/", "slash"} if not key.isdecimal()),  # / would name a file
    *"[]  0é" * 3,
    *["up", "down", "left", "right", "enter", "escape", "escape", "tab"] * 4,
    *["pageup", "pagedown", "backspace", "delete"],
]
KEYS_OF_HEADS = [*"[]  mI", "up", "down", "left", "right"]
SMALL = {"n": 8, "updates": 2, "checkpoints": 2, "rank": 2}
SIZES = [(80, 24), (160, 48)]
ODD_SIZES = [(60, 20), (30, 8), (80, 24), (100, 36)]
BURSTS = 3  # of 8 keys and a click, on each screen at each size


@pytest.fixture(autouse=True)
def harmless(monkeypatch):
    monkeypatch.setattr(LabApp, "action_quit", lambda _: None)
    monkeypatch.setattr(Trainings, "start", lambda *_: None)
    monkeypatch.setattr(Run, "ask_to_stop", lambda _: None)
    monkeypatch.setattr(managing, "own_runs", lambda _: open_run("no run may be changed"))


@pytest.fixture
def rng():
    return random.Random(int(os.environ.get("IALG_TEST_SEED", 0)))


async def wander(user, run, size, rng, *, patient=True):
    """On each screen in turn. One who is patient first waits for its figures."""
    await user.pilot.resize_terminal(*size)
    user.lab.open(run)
    for name, kind in user.lab.offered().items():
        user.lab.set_options(
            name, {key: SMALL[key] for key in SMALL if key in kind.__struct_fields__}
        )
    for number, name in enumerate(SCREENS, 1):
        user.send(*["escape"] * 5, str(number))
        if patient:
            await user.settled()
            assert user.lab.state.screen == name
        for _ in range(BURSTS):
            user.send(*rng.choices(KEYS, k=8))
            x, y = map(rng.randrange, size)
            for event in (events.MouseDown, events.MouseUp):
                user.app.post_message(event(None, x, y, 0, 0, 1, False, False, False))
            await user.pilot.pause(0.001)
    user.send(*["escape"] * 5)
    await user.until(lambda: len(user.app.screen_stack) == 1 and not user.app.message_queue_size)


async def test_random_keys_on_a_text_task_raise_nothing(using, rng, capfd):
    run = open_run(SHIPPED / "induction-1l")
    async with using(run) as user:
        await wander(user, run, SIZES[0], rng)
        assert "Traceback" not in capfd.readouterr().err  # the worker's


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
    using, run, training, command_line, rng, capfd
):
    path, trainer = training
    async with using(run) as user:
        await user.until(lambda: list(path.glob("steps/*.safetensors")))
        psutil.Process(trainer.pid).nice(10)
        for size in ODD_SIZES:
            await wander(user, open_run(path), size, rng, patient=False)
        assert trainer.poll() is None
        trainer.kill()

        await wander(user, run, SIZES[1], rng)
        user.lab.change(options={}, pairs=None, pinned=None)
        user.send("c", "3")
        await user.until(lambda: user.app.current_mode.startswith("heads"))
        screen = user.app.screen
        user.send(*["z"] * bool(screen.maximized), *rng.choices(KEYS_OF_HEADS, k=40))
        await user.settled()
        if not user.lab.state.interventions.ablate:
            await user.press(" ")

        assert "Traceback" not in capfd.readouterr().err  # the worker's
        state = user.lab.state
        on = state.interventions
        subject = f"{state.run} --step {user.lab.step}"
        ablated = f" --ablate {','.join(on.ablate)} --mode {on.mode}"

        for result in command_line(f"ialg eval {subject}{ablated}")["results"]:
            assert user.row(result["name"])[2] == heat_text(result["accuracy"])
        under = "" if state.scores_intact else ablated
        scores = command_line(f"ialg heads {subject}{under}")["scores"]
        for layer, row in enumerate(scores):
            shown = " ".join(user.row(f"L{layer}")).translate(str.maketrans("[]x", "   "))
            assert shown.split()[:2] == [tight(score, 4).strip() for score in row]
