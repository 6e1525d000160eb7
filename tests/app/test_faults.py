"""Whatever happens to a run, the app says so and goes on."""

import shutil

import pytest

from ialg.runs import places
from ialg.runs.folder import METRICS, open_run
from ialg_tui.screens import SCREENS


async def test_a_run_that_moves_away_says_so_and_works_again_when_it_is_back(using, run, tmp_path):
    async with using(run) as user:
        run.path.rename(tmp_path / "away")
        await user.until(lambda: user.lab.snapshot.gone)
        for number in range(len(SCREENS), 0, -1):
            assert "moved or deleted" in await user.press(str(number), "[")
        (tmp_path / "away").rename(run.path)
        await user.until(lambda: not user.lab.snapshot.gone)
        assert "interval" in await user.press("3")


async def test_another_run_in_the_same_folder_is_not_taken_for_the_open_one(using, run):
    async with using(run) as user:
        manifest = run.path / "run.toml"
        manifest.write_text(manifest.read_text().replace("seed = 0", "seed = 7"))
        await user.until(lambda: "moved or deleted" in user.text)


async def test_a_truncated_checkpoint_is_named_and_the_others_work(using, run):
    file = run.checkpoint(run.steps()[-1])
    file.write_bytes(file.read_bytes()[:500])
    async with using(run, size=(200, 30)) as user:
        await user.press("3")
        assert "interval" not in user.text
        assert file.name in user.app.screen.accuracy.now.error
        assert "interval" in await user.press("[")


async def test_a_loss_that_is_nan_or_zero_draws_on_log_axes(using, run):
    async with using(run) as user:
        with (run.path / METRICS).open("a") as file:
            file.write('{"step":41,"train_loss":0}\n{"step":42,"train_loss":null}\n{"step":43,"tr')
        await user.until(lambda: "train_loss was not a finite number at step 42" in user.text)
        await user.press("l", "x", "+")
        assert "losses by log step, log, smoothing 1" in user.text
        assert sum("⠁" <= glyph <= "⣿" for glyph in user.text) > 100


async def test_a_name_with_markup_and_escape_codes_stays_text(using, run):
    hostile = open_run(shutil.copytree(run.path, run.path.with_name("[b]x[red]\x1b[2J")))
    async with using(hostile, size=(160, 48)) as user:
        for keys in ("1", "3", "y", "qe", ["ctrl+c", "7"], "X"):
            text = await user.press(*keys)
            assert "[b]x[red]\\x1b[2J" in text
            assert "\x1b" not in text + user.notice
        assert "[b]x[red]\\x1b[2J is not training" in user.notice


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ("{", "interval"),
        ('{"run": "RUN", "head": [9, 9], "step": 999, "pinned": 7, "screen": "x"}', "interval"),
        ('{"run": "RUN", "interventions": {"ablate": ["9.9"]}}', "9.9"),
    ],
)
async def test_a_damaged_or_outdated_place_does_not_stop_the_app(using, run, state, said):
    (places.data_folder() / "app.json").write_text(state.replace("RUN", run.reference))
    async with using(run) as user:
        await user.press("3")
        assert said in (user.app.screen.accuracy.now.error or user.text)
        assert "interval" in await user.press("c")


async def test_absurd_options_are_refused_and_untrained_lengths_flagged(using, run):
    async with using(run) as user:
        await user.press("2", "o")
        while user.app.focused.spec.name != "facts":
            await user.press("down")
        assert "options: Accuracy" in await user.enter("1000000000")
        assert "10000" in user.words.replace(",", "").replace("1000000000", "")
        await user.enter("12")
        assert "A length of 12 facts is past the 10" in user.words


async def test_a_worker_that_dies_is_replaced(using, run):
    async with using(run) as user:
        await user.press("3")
        user.lab.worker.process.kill()
        assert "intact ablated" in await user.press(" ")
