"""Every screen and every experiment, on each kind of run."""

import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import ialg
from ialg.experiments import EXPERIMENTS
from ialg.exports.cells import heat_text
from ialg.probes.heads import head_scores
from ialg.runs import places
from ialg.training.loop import train
from ialg.training.recipes import make_config
from ialg_tui.screens import SCREENS
from ialg_tui.tours.algebra import STOPS
from ialg_tui.widgets.measured import Measured
from tests.algebra.test_importing import foreign  # noqa: F401
from tests.induction.models import write_pretrained

SHIPPED = places.SHIPPED
SMALL = {"n": 16, "updates": 2, "checkpoints": 2, "controls": 1, "rank": 2, "ranks": (1, 2)}


@pytest.fixture(scope="module")
def induction_run(tmp_path_factory):
    settings = ["steps=10", "batch_tokens=256", "model.heads=8", "model.width=16"]
    settings += ["tracking.sequences=8", "machine.compile=false", "machine.device=cpu"]
    config = make_config("induction", None, settings)
    return train(config, tmp_path_factory.mktemp("runs") / "repeats")


async def visit(user, experiments):
    await user.press("2")
    for name in experiments:
        fields = EXPERIMENTS[name].__struct_fields__
        user.lab.set_options(name, {key: SMALL[key] for key in SMALL if key in fields})
        if name.startswith("probe"):
            user.lab.set_options(name, user.lab.options(name) | {"n": 64, "at": "-1"})
        user.lab.change(experiment=name)
        await user.settled()
        if EXPERIMENTS[name].slow:
            await user.press("enter")
        now = user.app.screen.view.now
        assert now.final, (name, now.error)
        assert now.answer.view.title in user.words


async def test_every_algebra_experiment_has_a_view(using, run):
    async with using(run) as user:
        with_own_panes = ("eval", "report")
        await visit(user, [name for name in user.lab.offered() if name not in with_own_panes])


async def test_an_induction_run_has_its_scores_its_text_and_its_circuit(using, induction_run):
    async with using(induction_run, size=(80, 24)) as user:
        user.lab.set_options("heads", {"n": 4})
        user.lab.set_options("eval", {"n": 4})
        await user.press("3")
        assert len(user.row("L1")) == 8  # all in view, with the accuracies under them
        assert user.row("lookup")
        for score in head_scores("induction"):
            assert score in user.text
            assert user.app.screen.grid.now.final, user.app.screen.grid.now.error
            await user.press("s")

        await user.press("5", "W")
        await user.enter("abcab")
        assert "^ a b c a [b]" in user.text
        assert "intact ablated" in await user.press(" ", "V")
        assert "Enter fits: repeat" in await user.press("4", "c")
        await visit(user, ["icl", "head-paths"])


async def test_a_pretrained_model_has_its_grid_and_ablation_on_typed_text(using, tmp_path):
    model = str(write_pretrained(tmp_path / "model"))
    async with using(model=model, size=(80, 24)) as user:
        assert "prefix-matching" in user.text
        assert len(user.row("L2")) == 3
        await user.press("down", " ", "enter", "W")
        await user.enter("hot cold hot")
        expected = ialg.measure("attention", model=model, text="hot cold hot", ablate=["1.0"])
        best = expected.guesses[0]
        assert "attention of head 1.0" in user.text
        await user.press("V")
        assert user.row(repr(best.token))[1:] == [
            heat_text(best.intact),
            heat_text(best.probability),
        ]
        for number in range(1, len(SCREENS) + 1):
            assert "pretrained" in await user.press(str(number), "]", "p", "P")


async def test_a_pretrained_model_is_patched_by_estimates_on_its_own_pairs(using, tmp_path):
    model = str(write_pretrained(tmp_path / "model"))
    async with using(model=model, size=(160, 48)) as user:
        assert "loss by position" in await user.press("2")
        user.lab.set_options("patch", {"n": 2, "facts": 16})
        assert "patching positions, estimated" in await user.press("8")
        assert "Pairs: repeat." in user.text
        assert re.search(r"Method +integrated", await user.press("o"))
        await user.press("escape")
        user.lab.set_options("patch", {"n": 2, "facts": 16, "method": "exact"})
        assert "Pairs: answer." in await user.press("k")
        assert "patching positions ━" in user.text
        assert "off: 1.0@match.next" in await user.find("ablate 1.0@match.next")


async def test_the_accuracies_keep_their_rows_under_a_wide_grid(using, tmp_path):
    sizes = {"num_hidden_layers": 12, "num_attention_heads": 12, "hidden_size": 24}
    model = str(write_pretrained(tmp_path / "model", **sizes))
    async with using(model=model, size=(80, 24)) as user:
        assert user.row("L0") and user.row("repeat") and user.row("lookup")


async def test_every_screen_works_on_an_import(using, foreign, tmp_path):  # noqa: F811
    imported = ialg.open_run(ialg.import_run(foreign, tmp_path / "imported"))
    async with using(imported) as user:
        assert "step 1,000 of 1,000" in user.text
        assert re.search(r"copy +\.\d\d", user.text)
        user.lab.set_options("subspace", {"n": 16, "updates": 2, "rank": 2, "facts": 8})
        assert "notes below" in await user.press("4", "enter")
        assert "A length of 8 facts is past the" in await user.press("pagedown")
        assert "intact ablated" in await user.press("3", " ", "[")
        assert "step 200, prediction and solvers" in await user.press("5")


async def test_the_manuals_new_screen_draws(using, run, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/app.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names := {"__name__": __name__})
    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(**names))
    monkeypatch.setitem(SCREENS, "runs", "mine:Identity")
    async with using(run) as user:
        assert "step 40, n=" in await user.press("7")
        assert ialg.measure("identity-pca", run).view().title in user.words


async def test_each_screen_says_what_it_shows_and_explains_its_keys(using, run):
    async with using(run, size=(80, 24)) as user:
        for number, name in enumerate(SCREENS, 1):
            await user.press(str(number))
            screen = user.app.screen
            assert screen.about() in user.text
            assert re.search(r"\[ \] step .* \? help  q quit", user.text)
            assert f"help: {name.title()}" in await user.press("?")
            assert screen.BINDINGS[0].tooltip in user.words
            assert "help:" not in await user.press("q")

        await user.pilot.resize_terminal(40, 10)
        await user.settled()
        assert "Too small: ialg needs 60x20, and has 40x10" in user.words


async def test_no_pane_of_a_large_terminal_shows_an_error(using, run):
    async with using(run, size=(180, 50)) as user:
        for name in ("eval", "heads", "patch"):
            user.lab.set_options(name, {"n": 8})
        for keys in ("2", "3", " ", "5", ".", "j", "8"):
            await user.press(keys)
            panes = [pane for pane in user.app.screen.in_sight() if isinstance(pane, Measured)]
            assert panes and not [pane.now.error for pane in panes if pane.now.error]


async def test_without_a_run_the_app_invites_one(using):
    async with using() as user:
        assert "Press n to train a model" in user.text
        await user.press("3", " ", "]", "w", "q", "e")
        assert "No run is open" in user.notice
        await user.press("1", "n", "down", "down", "down", "down")
        await user.enter("model.layrs=2")
        assert "Did you mean" in user.words
        assert not user.lab.trainings.alive()


async def test_the_tour_finds_the_copying_head_and_breaks_it(using, run):
    places.SHIPPED.mkdir()
    demo = run.path.rename(places.SHIPPED / "demo")
    best = ialg.measure("heads", demo).joint[0].heads[0]
    async with using(size=(80, 24)) as user:
        user.lab.set_options("eval-history", {"n": 8, "checkpoints": 2})
        assert "■ " in await user.press("3", " ", "a")
        assert user.row("copy")  # the chart leaves the bars their room
        for stop in range(1, len(STOPS) + 1):
            await user.press("t")
            assert f"[{stop}/{len(STOPS)}: t next" in user.words
            if off := user.lab.state.interventions.ablate:
                copy = ialg.measure("eval", demo, ablate=off).results[0]
                assert f"copy goes from {copy.intact:.0%} to {copy.accuracy:.0%}" in user.words
                broken = off
        assert best in broken
        assert "t next" not in await user.press("t")


async def test_the_tour_of_an_induction_run_stays_on_it_and_finds_its_head(using):
    run = ialg.open_run(SHIPPED / "induction")
    scores = ialg.measure("heads", run).scores
    best = "{}.{}".format(*divmod(int(scores.argmax()), scores.shape[1]))
    async with using(run, size=(80, 24)) as user:
        await user.press("t", "t")
        assert f"The best is {best}, with {scores.max():.2f}: an induction head" in user.words
        assert f"matrix of head {best}" in await user.press("t")
        assert "before the phase change" in await user.press("t")
        assert "step 360, matrix" in user.text
        assert run.metrics().at("prefix_matching", 360) < 0.1
        await user.press("t")
        intact, ablated = map(
            int, re.search(r"repeat goes from (\d+)% to (\d+)%", user.words).groups()
        )
        assert intact > 95 > 30 > ablated
        assert "ialg  induction  step 1,000" in user.text


async def test_the_tour_shows_the_head_that_copies_on_a_small_terminal(using):
    async with using(ialg.open_run(SHIPPED / "demo"), size=(80, 24)) as user:
        assert "step 34 of" in await user.press("t", "t")
        assert re.search(r"L3 .*\[ \.[4-9]\d\]", await user.press("t"))
