"""Exports, and the lines that reproduce a view."""

import csv
import json
import shlex

from typer.testing import CliRunner

from ialg.results import to_json
from ialg_tui.cli import app as commands


async def copied(user):
    """The command and the Python, from the clipboard."""
    await user.press("y")
    command = user.app.clipboard
    await user.press("p", "q")
    return command, user.app.clipboard


async def test_the_command_and_the_python_give_the_numbers_on_the_screen(using, run, command_line):
    async with using(run) as user:
        user.lab.set_options("eval", {"n": 100, "facts": 6, "seed": 3})
        panes = (["3", "down", " ", "m", "[", "I", "s"], ["tab"], ["5", "left", "j"])
        for keys in panes:
            await user.press(*keys)
            shown = to_json(user.app.focused.now.answer.result)
            assert shown["measured_on"]["interventions"]
            command, python = await copied(user)
            assert command_line(command) == shown
            exec(python, names := {})
            assert to_json(names["result"]) == shown


async def test_curves_are_exported_whole_and_reproduced(using, run, tmp_path):
    steps, losses = run.metrics().curve("train_loss")
    async with using(run) as user:
        command, python = await copied(user)
        await user.press("e", "enter")
    exec(python, names := {})
    assert names["curves"][0][1].tolist() == losses.tolist()
    printed = csv.DictReader(CliRunner().invoke(commands, shlex.split(command)[1:]).stdout.split())
    assert [float(r["train_loss"]) for r in printed if r["train_loss"]] == losses.tolist()
    rows = csv.reader((tmp_path / "tiny-losses.csv").open())
    assert len([row for row in rows if "train_loss" in row]) == len(steps)


async def test_a_pane_exports_its_data_and_its_figure_and_overwrites_nothing(using, run, tmp_path):
    async with using(run) as user:
        await user.press("3")
        for name, start in {"a.svg": b"<", "a.png": b"\x89PNG", "a.pdf": b"%PDF"}.items():
            await user.press("e", "down")
            await user.enter(name)
            assert (tmp_path / name).read_bytes().startswith(start)
        await user.press("e", "right", "enter")
        saved = json.loads((tmp_path / "tiny-heads-40.json").read_text())
        assert saved["scores"] == user.app.screen.grid.now.answer.result.scores.tolist()

        await user.press("e", "down")
        assert "a.svg exists" in await user.enter("a.svg")
        assert "its folder does not exist" in await user.enter("nowhere/a.svg")


async def test_enter_on_a_finding_opens_its_evidence(using, run):
    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("report", {"only": ("copy",), "size": 0.1})
        await user.press("6", "M")
        finding = user.app.screen.claims.chosen
        assert finding.claim in user.words
        await user.press("enter")
        (result,) = user.app.screen.view.now.answer.result.results
        assert result.accuracy == finding.measured
        await user.press("enter")
        assert (user.lab.state.screen, user.lab.state.experiment) == ("mechanisms", "eval")
        assert user.app.screen.accuracy.now.answer.result.results == (result,)
