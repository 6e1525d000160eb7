import re
import shutil
from pathlib import Path
from threading import Semaphore

import numpy as np
import pytest
from msgspec.structs import replace

import ialg
from ialg.runs import places
from ialg.runs.lock import locked
from ialg.training.forking import fork_config
from ialg.training.loop import train
from ialg_tui.drawing.chart import glyph
from ialg_tui.lab import memory
from ialg_tui.lab.run_list import RunReader
from ialg_tui.lab.state import Interventions

FROZEN = 'interventions=[{ part = "0.0", action = "freeze", start = 44 }]'


@pytest.fixture(scope="module")
def _sweep(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for seed in (1, 2):
        train(replace(tiny_run.config, seed=seed, steps=12), folder / f"run-{seed}")
    return folder


@pytest.fixture
def sweep(_sweep):
    return shutil.copytree(_sweep, places.runs_folder() / "seeds")


@pytest.fixture
def fork(run):
    return train(fork_config(run, 40, [FROZEN], 10), places.runs_folder() / "a-fork")


def listed(user):
    return [Path(row.value).name for row in user.app.screen.list.rows]


def colours_of(user, symbol):
    strips = user.app.screen._compositor.render_strips()
    return [part.style.color.name for strip in strips for part in strip if symbol in part.text]


async def test_a_fork_stands_under_its_parent_and_says_what_it_changed(using, run, fork):
    async with using(run, size=(80, 24)) as user:
        await user.press("7")
        assert listed(user) == ["tiny", "a-fork"]
        assert re.search(r"└ a-fork +finished +0.0 frozen, from step 40 of tiny\.", user.text)
        await user.press("down", "enter")
        assert re.search(r"├.*×", user.text.splitlines()[3])
        assert "parent's copy in grey" in user.text
        (parent,) = user.app.screen.skills.export().view().panels[0].series[-1:]
        steps, values = run.metrics().curve("copy")
        assert (parent.x[-1], parent.y[-1]) == (steps[-1], values[-1])


async def test_columns_have_their_widths_in_a_frame_drawn_right_after_the_rows(using, run, fork):
    async with using(run, size=(80, 24)) as user:
        await user.press("7")
        table = user.app.screen.list
        table.words = "fork"
        table.fill()
        assert re.search(r"a-fork +finished +0.0 frozen", table.render_line(1).text)


async def test_a_compared_run_has_one_colour_and_its_differences_are_shown(using, run, fork):
    async with using(run, size=(120, 40)) as user:
        await user.press("7", "down", " ")
        await user.until(lambda: re.search(r"steps +40 +50", user.text))
        await user.settled()
        symbol, colour = glyph(1)
        assert len(colours_of(user, symbol)) >= 4  # the list, the legend, the curve, the table
        assert set(colours_of(user, symbol)) == {colour}


async def test_a_sweep_is_one_row_and_its_curve_is_the_mean_in_a_band(using, run, sweep):
    async with using(run, size=(120, 40)) as user:
        await user.press("7", "down", " ")
        assert "2 runs: seed 1, 2." in user.text
        await user.until(lambda: "lowest to highest seed" in user.text)
        export = user.app.screen.overlay.export()
        mean = export.view().panels[0].series[1]
        losses = [ialg.open_run(one).metrics().curve("loss")[1] for one in sweep.iterdir()]
        np.testing.assert_allclose(mean.y, np.mean(losses, 0))
        np.testing.assert_allclose([mean.low, mean.high], np.sort(losses, 0))
        assert export.command.startswith("ialg compare ")
        await user.press("enter", "down", "down", "enter")
        assert user.lab.run.path == sweep / "run-2"


async def test_runs_are_sorted_and_filtered(using, run, sweep):
    (broken := places.runs_folder() / "zero").mkdir()
    (broken / "run.toml").write_text("[")
    async with using(run) as user:
        assert re.search(r"zero +damaged +\S", await user.press("7", "D"))
        assert listed(user) == ["seeds", "tiny", "zero"]
        assert "by state" in await user.press("D", "D")
        assert listed(user)[0] == "zero"
        await user.press("/")
        await user.enter("TINY algebra")
        assert listed(user) == ["tiny"]
        await user.press("/")
        assert "No run matches" in await user.enter("nothing")


async def test_a_renamed_run_stays_open_with_its_saved_interventions(using, run, sweep):
    memory.save_interventions(run.reference, "mine", saved := Interventions(("1.0",)))
    async with using(run) as user:
        await user.press("[", "7", "R")
        step = user.lab.step
        for name, refusal in (("seeds", "already exists"), ("demo", "shipped"), ("a/b", "cannot")):
            await user.enter(name)
            assert refusal in user.words
        await user.enter("better")
        await user.until(lambda: "better" in listed(user))
        assert (user.lab.name, user.lab.step, run.path.exists()) == ("better", step, False)
        assert memory.saved_interventions(user.lab.run.reference) == {"mine": saved}


async def test_deleting_asks_spares_a_training_and_keeps_the_users_own_files(using, run, sweep):
    (sweep / "run-1" / "notes.txt").write_text("mine")
    async with using(run) as user:
        with locked(run.path):
            await user.press("7", "d")
            assert "Stop it first" in user.notice
        await user.press("down", "d")
        assert "Delete the 2 runs of seeds" in user.words
        await user.press("n")
        assert (sweep / "run-2" / "run.toml").exists()
        await user.press("d", "y")
        assert [file.name for file in sweep.rglob("*")] == ["run-1", "notes.txt"]
        assert listed(user) == ["tiny"]
        await user.press("d", "y")
        assert not run.path.exists()


async def test_a_run_from_another_folder_opens_and_has_a_log(using, run, tmp_path):
    async with using(run) as user:
        await user.press("7", "O")
        await user.enter(str(shutil.copytree(run.path, tmp_path / "other")))
        await user.until(lambda: "other" in listed(user))
        assert user.lab.name == "other"
        await user.press("L")
        assert re.search(rf"step +40 .* loss {run.metrics().at('loss', 40):.3f}", user.text)


async def test_forks_stay_under_a_parent_that_is_renamed(using, run, fork):
    async with using(run, size=(80, 24)) as user:
        await user.press("7", "R")
        await user.enter("zebra")
        await user.until(lambda: "zebra" in listed(user))
        await user.settled()
        assert re.search(r"└ a-fork +finished +0.0 frozen, from step 40 of zebra\.", user.text)
        await user.press("down", " ")
        await user.until(lambda: "■ a-fork" in user.text)
        assert "tiny" not in await user.settled()  # nor is it drawn again, under its old name


async def test_a_slow_reading_does_not_bring_a_deleted_run_back(using, run, fork, monkeypatch):
    poll, read, go_on = RunReader.poll, [], Semaphore(0)

    def slow_poll(*arguments):
        read.append(entries := poll(*arguments))
        go_on.acquire(timeout=60)
        return entries

    async with using(run) as user:
        await user.press("7", "down")
        monkeypatch.setattr(RunReader, "poll", slow_poll)
        try:
            await user.until(lambda: read)
            await user.press("d", "y")
            go_on.release()
            await user.until(lambda: len(read) == 2)
            assert "a-fork " not in await user.settled()
        finally:
            go_on.release(100)
