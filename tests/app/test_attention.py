"""Attention as a matrix, as thumbnails and on the text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ialg
from ialg.exports.cells import heat_text
from ialg.runs.places import SHIPPED
from ialg_tui.drawing.matrix import LEVELS, RAMPS, half_blocks, levels, pixel_of, pixel_starts
from tests.test_file_task import write


def test_an_induction_head_is_a_stripe_that_reads_without_colour():
    pattern = np.zeros((8, 8))
    pattern[np.arange(8), [0, 0, 0, 0, 1, 2, 3, 4]] = 1
    starts = pixel_starts(8, 8)
    cells = half_blocks(levels(pattern, starts, starts), RAMPS["terminal"])
    drawn = ["".join(glyph for glyph, _ in row).rstrip() for row in cells]
    assert drawn == ["█", "█", " ▀▄", "   ▀▄"]


@given(st.integers(1, 60), st.integers(1, 40), st.integers(1, 40), st.integers(0, 99))
def test_a_pixel_shows_the_strongest_attention_of_its_tokens(tokens, high, wide, seed):
    pattern = np.tril(np.random.default_rng(seed).random((tokens, tokens)) ** 6)
    rows, columns = pixel_starts(tokens, high, 2), pixel_starts(tokens, wide, 4)
    assert len(rows) <= high and len(columns) <= wide
    found, most = levels(pattern, rows, columns), {}
    for query, key in zip(*np.tril_indices(tokens), strict=True):
        pixel = pixel_of(rows, query), pixel_of(columns, key)
        most[pixel] = max(most.get(pixel, 0), sum(pattern[query, key] >= x for x in LEVELS))
    assert all(found[pixel] == level for pixel, level in most.items())


async def test_the_matrix_has_a_cursor_and_follows_the_head_and_the_checkpoint(using, run):
    text = ",ab=c,de=f,ab=?"

    def expected(head, step, query, key):
        result = ialg.measure("attention", run, text=text, head=head, step=step)
        tokens = (f"'{result.tokens[at]}' at {at}" for at in (query, key))
        return "{} from {} to {}".format(heat_text(result.attention[query, key]), *tokens)

    async with using(run, size=(80, 24)) as user:
        await user.press("5", "W")
        await user.enter(text)
        assert "matrix of head 0.0" in await user.press("V", "V")
        await user.press("up", "up", *["left"] * 12, "right", "right")
        assert expected("0.0", 40, 11, 2) in user.text
        assert expected("0.1", 0, 11, 2) in await user.press("h", "home")
        assert "every head" in await user.press("v")
        await user.press("down", "left")
        assert user.lab.head == (1, 0)


@pytest.mark.parametrize("kind", ["induction", "files"])
async def test_a_mistake_is_examined_on_its_own_tokens(using, kind, tmp_path):
    if kind == "files":
        run = ialg.train(config=write(tmp_path / "data"), out=tmp_path / "run")
    else:
        run = ialg.open_run(SHIPPED / kind)
    async with using(run, size=(120, 30)) as user:
        user.lab.set_options("eval", {"n": 16} if kind == "induction" else {})
        await user.press("2", "home", "w")
        first = user.app.screen.list.examples()[0]
        await user.press("enter")
        assert (
            " ".join(user.app.screen.main.now.answer.result.tokens) == first.text.rpartition(" ")[0]
        )
        assert f"there it predicts '{first.prediction}'" in user.text
        before = user.lab.state.prompt
        await user.press("W")
        await user.enter("")
        drawn = [(await user.press("."), user.app.screen.main.now.answer)[1] for _ in range(2)]
        assert user.lab.state.prompt != before
        assert drawn[0].result.tokens != drawn[1].result.tokens
