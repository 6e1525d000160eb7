"""The map of patches, the user's own pairs, and probes."""

import json

import numpy as np

import ialg
from ialg.exports.cells import heat_text
from ialg_tui.widgets.lines import tight
from ialg_tui.widgets.patching import EffectMap

PAIRS = [
    {
        "base": f"{pad}ab={x},de=f,ab=",
        "source": f"{pad}ab={y},de=f,ab=",
        "answer": x,
        "source_answer": y,
    }
    for pad in ("", "12=3,")
    for x, y in ("c4", "45", "56")
]


def cells(user, name):
    return " ".join(user.row(name)).translate(str.maketrans("[]x", "   ")).split()


async def test_space_on_the_largest_cell_switches_that_patch_on(using, run):
    swept = ialg.measure("patch", run, over="roles")
    largest, second = sorted(swept.effects, key=lambda one: -abs(np.nan_to_num(one.effect)))[:2]
    async with using(run, size=(180, 50)) as user:
        await user.press("8")
        row = [one.effect for one in swept.effects if one.part.endswith("@same.answer")]
        assert cells(user, "same.answer") == [tight(effect, 5).strip() for effect in row]
        assert "scale" in user.text

        assert f"from the source: {largest.part} " in await user.press(" ")
        (shown,) = user.app.screen.accuracy.now.answer.result.results
        assert abs(shown.score.change.value - largest.effect) < 1e-4
        assert f"{heat_text(swept.base)} → {heat_text(swept.base + largest.effect)}" in user.text

        await user.press("b")  # the best first, as on the grid of heads
        assert user.app.screen.effects.chosen() == largest.part
        await user.press("b", " ")
        assert {*user.lab.state.interventions.patched} == {largest.part, second.part}
        assert "intact patched" in await user.press("3")
        assert "without the patches" in user.text
        await user.press("8", "E")
        assert {*user.app.screen.facts.now.job.request.ablate} == {largest.part, second.part}
        assert "from the source" not in await user.press("u", "u", "u")


async def test_a_file_of_pairs_of_mixed_lengths_is_swept_and_followed_as_it_is_edited(
    using, run, tmp_path
):
    file = tmp_path / "mine.jsonl"
    file.write_text("".join(f"{json.dumps(pair)}\n" for pair in PAIRS))
    expected = ialg.measure("patch", run, pairs=file, over="positions")
    async with using(run, size=(80, 24)) as user:
        await user.press("8", "O")
        assert "Pairs: mine.jsonl" in await user.enter("mine.jsonl")
        effects = user.app.screen.effects
        assert effects.now.answer.result.effects == expected.effects
        await user.pilot.click(EffectMap, offset=(8, 9))
        assert "from the source: resid.0@" in await user.press(" ")
        assert "logit-diff of mine" in user.text
        assert "patching heads" in await user.press("s", "s")
        assert "what differs is underlined" in await user.press("v", "v")

        file.write_text(json.dumps(PAIRS[0]) + "\n" + json.dumps(PAIRS[0] | {"source": "ab="}))
        await user.until(lambda: "ine 2" in user.words)


async def test_probes_wait_to_be_asked_and_stand_beside_their_controls(using, run):
    expected = ialg.measure("probe", run, pairs="copy", over="roles", n=64)
    best = max(
        expected.scores, key=lambda one: abs(np.nan_to_num(one.accuracy - expected.majority))
    )
    async with using(run, size=(80, 24)) as user:
        user.lab.set_options("probe", {"n": 64})
        await user.press("8", "V")
        assert "M fits one" in user.words
        await user.press("M")
        assert f"{best.part} {heat_text(best.accuracy)}" in user.words
        assert (
            f"shuffled {heat_text(best.shuffled)}, untrained {heat_text(best.untrained)}"
            in user.words
        )
