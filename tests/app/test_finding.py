"""The palette, the help, and that a key has one meaning."""

import re
from collections import defaultdict

import ialg
from ialg.experiments import EXPERIMENTS
from ialg.exports.cells import heat_text
from ialg_tui.dialogs.options import options_form
from ialg_tui.dialogs.search import matching
from ialg_tui.keys import own_keys
from ialg_tui.screens.base import screen_classes


def test_a_letter_has_one_meaning_on_every_screen():
    actions = defaultdict(set)
    for task in ("algebra", "induction"):
        for screen in screen_classes(task).values():
            for binding in own_keys(screen):
                if len(binding.key) == 1 or binding.key == "space":
                    actions[binding.key].add(binding.action.partition("(")[0])
    assert len(actions) > 40
    assert {key: names for key, names in actions.items() if len(names) > 1} == {}


def test_whole_words_are_found_before_their_starts_and_their_middles():
    texts = ["step 1,200", "step 2,000", "step 200", "a run"]
    assert matching("STEP 200", texts, str) == ["step 200", "step 2,000", "step 1,200"]


async def test_the_palette_runs_actions_experiments_scores_runs_and_checkpoints(using, run):
    other = ialg.open_run(run.path.rename(run.path.with_name("other")))
    async with using(size=(80, 24)) as user:
        assert "ialg  other  step 40 of" in await user.find("run other")
        assert f"step {other.steps()[2]} of" in await user.find(f"step {other.steps()[2]}")
        assert "◆" in await user.find("pin this")
        assert "step 4, copy-effect-commutat" in await user.find("score commutative")
        assert "off: 0.0" in await user.find("sequence ablate the chosen")
        assert user.lab.state.screen == "sequence"
        await user.find("experiment composition")
        assert user.app.screen.view.now.answer.result.measured_on.request.name == "composition"

        await user.press(":", *"zzz", "enter")
        assert "Nothing has those words" in user.text
        assert "Nothing has" not in await user.press("ctrl+c")


async def test_the_palette_takes_an_intervention_and_refuses_a_wrong_one(using, run):
    places = ["1.1@same.answer", "mlp.0.3"]
    expected = ialg.measure("eval", run, ablate=places, mode="zero").results[0]
    async with using(run, size=(120, 30)) as user:
        await user.press("3")
        assert "off: 1.1@same.answer (resample)" in await user.find("ablate 1.1@same.answer")
        assert "off: 1.1@same.answer mlp.0.3 (zero)" in await user.find("zero MLP.0.3")
        assert user.row("copy")[1:3] == [heat_text(expected.intact), heat_text(expected.accuracy)]
        assert "off: mlp.0.3 (" in await user.find("restore 1.1@same.answer")
        for typed, why in {
            "ablate 7.0": "There is no head 7.0",
            "ablate 1.1@same.anser": "Did you mean 'same.answer'",
            "ablate 1.1.x": "is not a part of a model",
            "pairs nowhere.csv": "There is no file",
        }.items():
            await user.find(typed)
            assert why in user.words
            await user.press("escape")
        assert user.lab.state.interventions.ablate == ("mlp.0.3",)


async def test_the_help_searches_the_keys_and_terms_of_every_screen(using, run):
    async with using(run, size=(80, 24)) as user:
        assert "Cayley" not in await user.press("?")
        assert "The Cayley table holds" in await user.press(*"cayley")
        await user.press("enter", "?", *"inject")
        assert re.search(r"Sequence .*\n.* j +Inject a false fact", user.text)
        assert "help: Train" in await user.press("escape", "?", *"sequence")
        assert user.app.screen.line.value == "sequence"
        assert "help:" not in await user.press("escape", "?", "q")


async def test_forms_have_labels_and_the_list_has_titles_under_topics(using, run):
    async with using(run, size=(80, 24)) as user:
        await user.press("2")
        assert re.search(r"┃Accuracy +┃.*\n┃ Accuracy, intact", user.text)
        await user.press("o")
        assert "Length in facts" in user.text and "Test set" in user.text
        for name in user.lab.offered():
            assert EXPERIMENTS[name].title, name
            if not EXPERIMENTS[name].__struct_fields__:
                continue
            labels = [blank.spec.caption for blank in options_form(user.lab, name)._blanks]
            assert not [label for label in labels if "_" in label or len(label) < 2], name
