"""The cursor, and that every figure stands under its own step."""

import json
import re

import pytest
from safetensors.numpy import load_file, save_file

import ialg
from ialg.exports.cells import heat_text
from ialg.runs.folder import MANIFEST, METRICS
from ialg.runs.onsets import onsets
from ialg_tui import app as app_module
from ialg_tui.widgets.measured import Measured
from ialg_tui.widgets.timeline import Timeline, _write_names


async def test_the_cursor_steps_jumps_and_is_clicked(using, run):
    steps, metrics = run.steps(), run.metrics()
    async with using(run, size=(80, 24)) as user:
        assert f"tiny  step {steps[-1]} of" in user.text
        assert f"step {steps[-3]} of" in await user.press("[", "[")
        assert "step 0 of" in await user.press("home")
        assert re.search(rf"■ loss +{metrics.at('loss', 0):.2f}", user.text)

        await user.press("}")
        transition = user.lab.snapshot.curves.transitions()[0]
        assert user.lab.step == min(step for step in steps if step >= max(transition, 1))

        await user.pilot.click(Timeline, offset=(78, 0))
        assert f"step {steps[-1]} of" in await user.settled()
        await user.press("}")
        assert user.notice == "There is no later transition."

        await user.press("g")
        await user.enter("999")
        assert f"no checkpoint at step 999. The nearest is {steps[-1]}" in user.words
        assert f"step {steps[2]} of" in await user.enter(str(steps[2]))


async def test_a_pinned_checkpoint_stands_beside_the_cursors(using, run):
    then, now = (ialg.measure("eval", run, step=step).results[0] for step in (0, None))
    async with using(run, size=(160, 48)) as user:
        assert "◆ at step 0" in await user.press("3", "home", "P", "end")
        row = user.row("copy")
        assert (row[1], row[-1]) == (heat_text(now.accuracy), heat_text(then.accuracy))


async def test_no_figure_stands_under_another_step_while_a_key_is_held(using, run):
    seen = set()
    async with using(run, ahead=True) as user:
        await user.press("3", "home")
        panes = [area for area in user.app.screen.in_sight() if isinstance(area, Measured)]
        user.lab.worker.process.send = (held := []).append  # no new figure comes meanwhile
        for step in run.steps()[1:]:
            user.send("]")
            await user.until(lambda step=step: user.lab.step == step and not user.app._following)
            for pane in panes:
                on = pane.now.answer.result.measured_on.step
                old = "old: " * (on != user.lab.step)
                assert pane.title_now.startswith(f"{old}step {on},")
                seen.add(old)
        del user.lab.worker.process.send
        user.lab.worker.process.send(held[-1])
        assert (await user.settled()).count(f"step {run.steps()[-1]},") == 2
    assert seen == {"", "old: "}  # only the next checkpoint was measured ahead


async def test_the_film_shows_every_checkpoint(using, run, monkeypatch):
    monkeypatch.setattr(app_module, "_FRAME_SECONDS", 0.02)
    async with using(run) as user:
        shown, move = [], user.lab.move
        monkeypatch.setattr(user.lab, "move", lambda by: (shown.append(user.lab.step), move(by)))
        await user.press("p")
        await user.until(lambda: not user.lab.playing)
    assert shown == run.steps()


def test_an_onsets_name_never_covers_the_cursor_or_another_onset():
    marks = [(glyph, "dim" if glyph == "·" else "") for glyph in " ·     ^ ▲ ^^  ·      "]
    _write_names(marks, [(7, "copy"), (7, "both"), (11, "cancel"), (12, "identity")])
    assert "".join(glyph for glyph, _ in marks) == " · copy^ ▲ ^^identity "


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
async def test_a_late_onset_stands_apart_from_its_measures_value(using, run, size):
    rows = ({"step": 5000 * i, "copy": float(i > 2)} for i in range(6))
    (run.path / METRICS).write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    manifest = run.path / MANIFEST
    manifest.write_text(manifest.read_text().replace("\nsteps = 40\n", "\nsteps = 25000\n"))
    for step in run.steps():  # they record the old number of steps
        save_file(load_file(run.checkpoint(step)), run.checkpoint(step))
    late = next(onset for onset in onsets(run) if onset.step)
    async with using(run, size=size) as user:
        assert late.step >= 10_000
        assert re.search(rf"{late.measure} +~[\d.]+ +{late.step:,}", user.text)
