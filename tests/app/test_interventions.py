"""Heads and Subspaces, and keeping what was found."""

import ialg
from ialg.exports.cells import heat_text
from ialg_tui.widgets.head_grid import HeadGrid


async def test_an_ablation_follows_the_cursor_and_leads_to_what_it_broke(using, run):
    step, asked = run.steps()[-2], {"ablate": ["1.1"], "mode": "mean"}
    expected = ialg.measure("eval", run, step=step, show="broken", most=200, **asked)
    async with using(run, size=(80, 24)) as user:
        assert "off: 1.1 (mean)" in await user.press("3", "down", "right", " ", "m", "[")
        for result in expected.results:
            shown = user.row(result.name)[1:3]
            assert shown == [heat_text(result.intact), heat_text(result.accuracy)]

        assert "■ with the interventions" in await user.press("a")
        history = user.app.screen.history.now.answer.result
        assert list(history.steps) == run.steps()
        assert history.measured_on.request.ablate == ("1.1",)

        row, broken = max(enumerate(expected.results), key=lambda pair: len(pair[1].examples))
        await user.press("a", "tab", *["down"] * row, "w")
        assert f"{len(broken.examples)} listed" in user.text
        await user.press("enter")
        assert broken.examples[0].text.split(",")[1] in user.text
        assert user.app.screen.facts.top == 0
        assert "wrong" in user.text


async def test_a_broken_sequence_of_20_facts_shows_whole_on_a_small_terminal(using, run):
    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("eval", {"facts": 20, "n": 32})
        await user.press("3", " ", "w", "w", "enter")
        prompt = user.lab.state.prompt
        base, source = (text.split(",")[1:] for text in (prompt.text, prompt.source))
        lines = user.text.splitlines()
        first = next(at for at, text in enumerate(lines) if " ".join(base[:7]) in text)
        assert " ".join(source[:7]) in lines[first]
        assert " ".join(base[14:19]) in lines[first + 4]


async def test_the_grid_takes_the_mouse_and_finds_the_best_head(using, run):
    scores = ialg.measure("heads", run, score="copy-effect-commutative").scores
    async with using(run) as user:
        assert "copy-effect-commutative" in await user.press("3", "s")
        await user.press("b")
        assert user.lab.head == divmod(scores.argmax(), 2)
        await user.press("up", "left", "right")
        for _ in range(2):
            await user.pilot.click(HeadGrid, offset=(6, 2))
        assert "off: 0.0" in await user.settled()


async def test_keys_do_the_same_whether_they_are_typed_slowly_or_at_once(using, run):
    def best(step):
        scores = ialg.measure("heads", run, step=step, n=32).scores
        return divmod(int(scores.argmax()), 2)

    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("heads", {"n": 32})
        await user.press("3", "b")
        second = (await user.press("b"), user.lab.head)[1]
        assert second != best(40)
        await user.press("home", "b", "end", "b")
        assert user.lab.head == best(40)  # the ranking does not outlive its checkpoint
        user.lab.change(head=second)
        await user.press("[", "[", "[", "b", " ")
        assert user.lab.state.interventions.ablate == ("{}.{}".format(*best(run.steps()[-4])),)


async def test_accuracies_stand_beside_their_levels_and_mistakes_are_parted(using, run):
    asked = {"dist": "holdout", "n": 64, "facts": 8}
    (expected,) = ialg.measure("eval", run, show="wrong", most=200, **asked).results
    forced = sum(example.ideal >= 0.99 for example in expected.examples)
    assert 0 < forced < len(expected.examples)
    async with using(run, size=(160, 48)) as user:
        user.lab.set_options("eval", asked)
        assert "chance baseline ceiling" in await user.press("2")
        levels = expected.chance, expected.baseline, expected.ceiling
        assert "".join(user.text.partition("holdout")[2].split("\n")[0].split()).endswith(
            "".join(map(heat_text, levels)) + "│"
        )
        assert f"{forced} that the model missed" in await user.press("w")
        assert f"{len(expected.examples) - forced} that nobody could be sure of" in user.text


async def test_interventions_are_undone_saved_and_found_again_on_reopening(using, run):
    async with using(run) as user:
        assert "off: 0.0 0.1 " in await user.press("3", " ", "right", " ", "[")
        assert "off: 0.0 (" in await user.press("u")
        assert "off: 0.0 0.1 " in await user.press("U")
        await user.press("i", "s")
        assert "[b]both" in await user.enter("[b]both")
        assert "off:" not in await user.press("q", "c")
        left = await user.press("left", " ")
    async with using() as user:
        assert user.text == left
        assert "off: 0.0 0.1 " in await user.press("i", "enter")


async def test_space_during_the_first_fit_patches_it_when_it_is_done(using, run):
    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("subspace", {"n": 32, "rank": 2, "updates": 3, "facts": 10})
        await user.press("4", " ")
        assert "no subspace to patch" in user.notice
        assert "patch ON" in await user.press("enter", " ")
        assert user.lab.state.interventions.patch == user.lab.state.subspace


async def test_a_subspace_is_fitted_patched_and_examined(using, run):
    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("subspace", {"n": 32, "rank": 2, "updates": 3, "facts": 10})
        assert "no saved subspace" in await user.press("4")
        assert "patch off" in await user.press("enter")
        name = user.lab.state.subspace
        expected = ialg.measure("subspace", run, patch=name, n=32, facts=10)
        assert user.row("fitted")[1] == heat_text(expected.accuracy)
        assert user.row("untrained")[1] == heat_text(expected.controls["untrained"])
        assert "patch ON" in await user.press(" ")
        assert "pair 2 of 16" in await user.press(".")
        pair = expected.examples[1]
        left = {
            name: " ".join(user.row(name)).partition("leaves ")[2][0]
            for name in ("base", "source", "patched")
        }
        assert left == {"base": pair.base[-1], "source": pair.source[-1], "patched": pair.target}
        assert "no saved subspace" in await user.press("k")
        assert "patch off" in await user.press("K")
        await user.press(" ", ".")
        await user.press("E")
        assert "Sequence 2 of 16" in user.text
        assert user.row("base")[1] == pair.on
