"""Runs of a plugin, of a task from files, and of Hugging Face checkpoints."""

import ialg
from ialg.exports.cells import heat_text
from ialg_tui.screens import SCREENS
from tests.plugins.conftest import ECHO, _echo_run, no_plugin_stays, theirs  # noqa: F401
from tests.pretrained.conftest import series  # noqa: F401
from tests.pretrained.test_hub import NAME, hub  # noqa: F401
from tests.test_file_task import write


async def visit_every_screen(user):
    for number in range(1, len(SCREENS) + 1):
        text = await user.press(str(number))
        assert "failed:" not in text, text


async def test_a_run_without_its_plugin_shows_its_curves_and_says_what_to_pass(using, theirs):  # noqa: F811
    async with using(ialg.open_run(theirs), size=(160, 48)) as user:
        assert "size" in user.text
        await visit_every_screen(user)
        await user.press("3")
        assert "the plugin echo.py, which is not loaded" in user.words


async def test_what_a_plugin_adds_is_in_the_app(using, theirs):  # noqa: F811
    ialg.load_plugin(ECHO)
    async with using(ialg.open_run(theirs), size=(160, 48)) as user:
        await visit_every_screen(user)
        assert "The size of the vocabulary" in await user.find("count the vocabulary")
        assert user.row("count") == [] and "Echoes" in user.text
        assert "number" in await user.find("score its number")
        assert "resid.0@first" in await user.press("8", "s")
        await user.press("t", "t", "t")
        assert "switched off, test goes from" in user.words


async def test_each_test_file_is_a_bar_beside_an_ablation(using, tmp_path):
    run = ialg.train(config=write(tmp_path / "data"), out=tmp_path / "run")
    expected = ialg.measure("eval", run, ablate=["0.0"]).results[0]
    async with using(run, size=(80, 24)) as user:
        await visit_every_screen(user)
        await user.press("3", " ")
        assert user.row("unseen")[1:3] == [heat_text(expected.intact), heat_text(expected.accuracy)]
        await user.press("5", "W")
        assert "red 1 2 [?]" in await user.enter("red 1 2 ?")


async def test_a_checkpoint_on_the_hub_is_fetched_once_its_size_was_seen_and_no_other(using, hub):  # noqa: F811
    async with using(NAME, size=(160, 48)) as user:
        await user.press("3")
        assert "Step 40 is a download of" in user.words
        assert hub.weights_served() == []
        assert "step 40, n=16, prefix-matching" in await user.press("M")
        assert hub.weights_served() == ["step40"]
        assert "step 20, n=16, prefix-matching" in await user.press("[")
        await visit_every_screen(user)
        assert hub.weights_served() == ["step40", "step20"]
