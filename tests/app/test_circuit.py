"""The Circuit screen, on the shipped `induction`, against the commands."""

import shutil

import pytest

from ialg import measure
from ialg.exports.diagram.text import weight_text
from ialg.runs import places
from ialg.runs.folder import open_run

INDUCTION = open_run("induction").path
FEW = {"n": 6, "facts": 24}


@pytest.fixture
def induction():
    """With its first and last checkpoints alone."""
    run = open_run(shutil.copytree(INDUCTION, places.runs_folder() / "two"))
    for step in run.steps()[1:-1]:
        run.checkpoint(step).unlink()
    return run


async def open_circuit(user, *keys):
    user.lab.set_options("circuit", FEW)
    user.lab.set_options("eval", {"n": 32})
    return await user.press("9", *keys)


async def test_the_diagram_is_walked_cut_kept_and_followed_through_training(using, induction):
    found = measure("circuit", induction, **FEW)
    edges = found.edges[:12]
    key = next(edge for edge in edges if edge.route == "K")
    async with using(induction, size=(80, 24)) as user:
        text = await open_circuit(user)
        assert f"[{key.sender} previous token" in text and f"[{key.receiver} induction" in text
        assert all((e.route or "") + weight_text(found.share(e.effect)) in text for e in edges)
        alone = measure("circuit", induction, only=[str(e.edge) for e in edges], **FEW)
        assert float(user.row("faithfulness")[0]) == round(alone.faithfulness[0].value, 2)

        while user.lab.state.circuit.cursor != key.sender:
            await user.press("right")
        assert f"{key.sender} into the keys of {key.receiver}" in await user.press("down")
        assert "K×cut" in await user.press("space")
        cut = measure("eval", induction, n=32, ablate=[str(key.edge)]).results[1]
        row = next(line for line in user.text.splitlines() if line.startswith(f"│{cut.name}"))
        assert cut.accuracy < 1 and f"{cut.accuracy:.2f}".lstrip("0") in row.split()
        assert f"off: {key.edge}" in await user.press("3")

        await user.press("9", "c", "C", "+")
        assert user.lab.state.interventions.keep == tuple(str(e.edge) for e in found.edges[:13])
        assert "only 13 edges" in user.text and "13 of 257 edges" in user.text

        final = await user.press("C", "-")
        start = await user.press("[")
        assert "no clear gap" in start and "K ··" in start and "found at 1,000" in start
        for box in ("[embed", f"[{key.sender}", f"[{key.receiver}", "[logits"):
            assert start.index(box) == final.index(box)
        assert f"faithfulness of {len(found.smallest.members)} edges" in await user.press("a")

        await user.press("a", "enter")
        assert user.lab.state.screen == "sequence"
        assert user.lab.state.prompt.text.split() == found.example[0].split()[1:-1]
        assert "{}.{}".format(*user.lab.head) == key.receiver


async def test_a_roomy_terminal_shows_every_pane_and_exports_what_is_drawn(using, induction):
    async with using(induction, size=(160, 48)) as user:
        text = await open_circuit(user, "down", "down")  # typed before there is a diagram
        assert user.lab.state.circuit.cursor not in (None, "embed")
        assert all(words in text for words in ("smallest circuit", "whole gap", "20 of 257"))
        await user.press("-", "-")
        export = user.app.lab_screen.export()
        assert len(export.view().panels[0].links) == 18 and "--only" in export.command
        assert "attribution" in await user.press("s")
        assert "step 0, 18 of 257 edges, repeat" in await user.press("home", "M")


async def test_the_tour_finds_the_edge_from_the_previous_token_head(using, induction):
    async with using(induction) as user:
        await user.app.action_tour("circuit")
        await open_circuit(user)
        await user.press("t")
        assert "(previous token) feeds" in user.words and "(induction)" in user.words
        await user.press("t")
        assert "K×cut" in user.text and "switched off" in user.words
        assert "step 0," in await user.press("t") and not user.lab.state.interventions
