import re
import time

import pytest

from ialg.runs.folder import STOP, Status
from ialg.runs.lock import locked
from ialg.runs.writer import write_status
from ialg.training.forking import fork_config
from ialg.training.recipes import presets
from ialg_tui.drawing.chart import glyph
from ialg_tui.lab.trainers import Trainings
from ialg_tui.widgets.lines import tight
from tests.cli.conftest import cli  # noqa: F401


async def test_the_chosen_curve_is_on_top_of_one_that_equals_it(using, run):
    rows = (f'{{"step":{step},"copy":0.5,"commute":0.5}}\n' for step in (0, 20, 40))
    (run.path / "metrics.jsonl").write_text("".join(rows))

    def colours():
        parts = (part for strip in user.app.screen.skills.lines for part in strip)
        return {part.style.color.name for part in parts if re.search("[⠁-⣿]", part.text)}

    async with using(run, size=(80, 24)) as user:
        assert colours() == {glyph(0)[1]}
        await user.press("down")
        assert colours() == {glyph(1)[1]}


async def test_the_losss_floor_is_listed_and_drawn(using, run):
    floor = run.task.floors(run.config.tracking.sequences)["answer_loss"]
    async with using(run, size=(160, 48)) as user:
        await user.until(lambda: "answer_loss floor" in user.text)
        assert re.search(rf"answer_loss floor +{tight(floor, 5).strip()}", user.text)
        drawn = user.app.screen.query_one("#losses").export().view().panels[0].series[-1]
        assert drawn.y == (floor, floor)


async def test_a_live_run_has_a_compile_timer_and_an_axis_that_fits_and_asks_to_stop(using, run):
    lines = (run.path / "metrics.jsonl").read_text().splitlines(keepends=True)
    early = [line for line in lines if int(re.search(r"\d+", line)[0]) <= 10]
    (run.path / "metrics.jsonl").write_text("".join(early))
    for step in run.steps():
        if step > 10:
            run.checkpoint(step).unlink()
    since = time.time() - 70
    write_status(run, Status(step=10, message="compiling", since=since))
    with locked(run.path):
        async with using(run) as user:
            minutes, seconds = re.search(r"compiling for (\d+):(\d\d)", user.text).groups()
            assert 70 <= 60 * int(minutes) + int(seconds) <= time.time() - since + 1
            assert re.search(r" 0 +2 +4 +6 +8 +10", user.text)
            assert "Stop training tiny?" in await user.press("X")
            await user.press("n")
            assert not (run.path / STOP).exists()
            await user.press("X", "y")
            assert (run.path / STOP).exists()


@pytest.fixture
def started(monkeypatch):
    commands = []
    monkeypatch.setattr(Trainings, "start", lambda _, path, words: commands.append(words))
    return commands


async def test_the_fork_key_gives_a_command_for_a_fork_and_its_twin(
    using,
    run,
    started,
    cli,  # noqa: F811
):
    async with using(run, size=(80, 24)) as user:
        user.lab.toggle("1.0")
        assert "ablate 1.0" in await user.press("[", "f")
        step = user.lab.step
        for typed, refusal in (("ablate 9.9", "9.9"), ("ablate", "Cannot read")):
            await user.enter(typed)
            assert refusal in user.words
        assert not started
        await user.enter("freeze 1.0, clamp 0.0 previous-token")
    assert "--twin" in started[0]
    assert f"--step={step}" in started[0]
    assert "1.0 frozen" in cli(*started[0], "--dry-run").stderr


async def test_findings_are_summed_up_by_mechanism_and_filtered(using, run):
    async with using(run, size=(160, 48)) as user:
        user.lab.set_options("report", {"only": ("copy", "coverage-train"), "size": 0.1})
        await user.press("6", "M")
        claims = user.app.screen.claims
        findings = claims.now.answer.result.findings
        assert re.search(r"Accuracy +(holds in part|fails) +■?×", user.text)
        assert all(finding.what[:30] in user.text for finding in findings)
        await user.press("v")
        assert claims.listed() == [finding for finding in findings if finding.holds is False]
        await user.press("/")
        assert "No claim is in this view" in await user.enter("nothing")


async def test_the_forms_say_how_long_a_fork_is_and_list_every_preset(using, run):
    async with using(run, size=(80, 24)) as user:
        assert "a tenth of the parent's" in await user.press("f")
        assert fork_config(run).steps == 40 + 40 // 10
        await user.press("escape", "[", "f")
        assert f"the {40 - user.lab.step} that the parent had left" in user.text
        await user.press("escape", "n")
        assert [name for name in presets() if name not in user.text] == []
