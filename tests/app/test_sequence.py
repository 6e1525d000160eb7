"""One sequence under the microscope, and puzzles."""

import numpy as np
import pytest
from textual import events

import ialg
from ialg.algebra import solvers
from ialg.algebra.ideal import Prior, posteriors
from ialg.algebra.text import parse
from ialg.exports.cells import heat_text
from ialg_tui.algebra.puzzles import puzzle


async def test_the_prediction_follows_each_edit(using, run):
    async with using(run, size=(160, 48)) as user:

        def check(text):
            assert user.lab.state.prompt.text == text
            expected = ialg.measure("sequence", run, text=text)
            sure = heat_text(expected.probabilities.max())
            assert user.row("model:")[:2] == [expected.prediction, f"({sure})"]

        await user.press("5", "W")
        await user.enter("a*b=c; ac=d; ba=c; ab=?")
        check(",ab=c,ac=d,ba=c,ab=?")
        assert all(
            title in user.text for title in ("Cayley table", "logit lens", "logit attribution")
        )
        assert user.row("closure").count("x") == 2  # c and d are answers in the row of a
        assert user.row("copy").count("●") == user.row("commute").count("●") == 1

        await user.press("left", "d")
        check(",ab=c,ac=d,ab=?")
        assert "●" not in user.row("commute")
        await user.press("enter")
        await user.enter("bd=a")
        check(",ab=c,bd=a,ab=?")
        await user.press("j")
        check(",ab=c,ac=c,bd=a,ab=?")
        assert user.row("identity").count("●") == 1
        await user.press("R")
        assert len({*zip(user.lab.state.prompt.text, ",ab=c,ac=c,bd=a,ab=?", strict=True)}) == 7
        await user.press("u")
        check(",ab=c,ac=c,bd=a,ab=?")


async def test_pasted_lines_become_a_list_and_bad_ones_get_a_notice(using, run):
    async with using(run, size=(80, 24)) as user:
        await user.press("5")
        user.app.post_message(events.Paste("xy=z,xy=\nab=c,ba=c\n"))
        assert "Sequence 1 of 2" in await user.settled()
        assert "xy=z xy=?" in user.text
        assert "ab=c ba=?" in await user.press(".")

        user.app.post_message(events.Paste("ab=c,ab=\n[red]\x1b[2J"))
        assert "ab=c ba=?" in await user.settled()
        assert "Line 2" in user.notice
        assert "\x1b" not in user.notice
        await user.press("d")
        assert "That is the query" in user.notice


def commuting_groups(order):
    return [f"C{order}", *(["D2"] if order == 4 else [])]


@pytest.mark.parametrize("number", range(20))
def test_a_puzzle_is_solved_by_its_algorithm_alone_and_has_one_answer(number):
    posed = puzzle(number)
    facts = parse(posed.text, "it").facts(0)
    found = solvers.candidates(facts[None])[0]
    solving = [
        name
        for name, members in zip(solvers.ALGORITHMS, found, strict=True)
        if members.nonzero()[0].tolist() == [facts[-1, 2]]
    ]
    assert solving == [posed.algorithm]
    any_group = Prior(mix=0, structures=tuple(commuting_groups(posed.elements)))
    assert posteriors(facts[None], any_group)[0, facts[-1, 2]] > 0.999
    assert posed.reasoning.endswith(f"{posed.answer}.")


async def test_a_puzzle_hides_the_answers_until_it_has_yours(using, run):
    posed = puzzle(0)
    model = ialg.measure("sequence", run, text=posed.text).prediction
    async with using(run, size=(80, 24)) as user:
        assert "says" not in await user.press("!")
        absent = next(symbol for symbol in "0123456789abcdef" if symbol not in posed.text)
        assert "You say" not in await user.press(absent)
        assert f"{absent} is not in this puzzle" in user.notice
        await user.press(posed.answer)
        assert f"You say {posed.answer}, which is right." in user.text
        assert f"The model says {model}," in user.text
        assert posed.reasoning in user.words
        assert "puzzle 2" in await user.press("n")
        assert "puzzle 3" in await user.press("q", "!")


async def test_the_ideal_posterior_stands_beside_the_models(using, run):
    expected = ialg.measure("sequence", run, dist="holdout", facts=5)
    async with using(run, size=(120, 30)) as user:
        user.lab.set_options("sequence", {"dist": "holdout", "facts": 5})
        await user.press("5")
        shown = np.unique(expected.facts)
        assert 0.05 < expected.ideal.max() < 0.95
        assert {heat_text(p) for p in expected.ideal[shown]} <= {*user.row("ideal")}
