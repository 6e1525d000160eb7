import pytest

from tests.algebra.topics.oracle import run


def test_the_posterior_stands_beside_the_models_probabilities(tiny_run):
    forced = run("sequence", tiny_run, text="ex=x,yy=x,ey=")
    assert forced.symbols[forced.ideal.argmax()] == "y" and forced.ideal.max() == pytest.approx(1)
    table = forced.view().panels[0]
    assert dict(zip(table.columns, next(r for r in table.rows if r[0] == "y"), strict=True))[
        "ideal"
    ] == pytest.approx(1)
    drawn = run("sequence", tiny_run, dist="holdout", facts=4)
    assert drawn.ideal.sum() == pytest.approx(1) and len(drawn.ideal) == len(drawn.probabilities)


def test_facts_that_no_world_holds_have_no_posterior_and_a_note_says_so(tiny_run):
    result = run("sequence", tiny_run, text="ab=c,ab=d,ba=")
    assert result.ideal is None and "No mixture" in result.notes[-1]
