import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ialg import InputError, measure
from ialg.algebra.sampler import draw
from ialg.algebra.text import format_facts
from ialg.probes.engine.stand_ins import stand_ins
from ialg.task import Batch


def batch(answers, length=4, seed=0):
    tokens = np.random.default_rng(seed).integers(1000, size=(len(answers), length))
    return Batch("mine", "", tokens, np.array(answers), np.zeros(len(answers)))


@pytest.mark.parametrize("mode", ["resample", "mean"])
def test_ablation_does_not_depend_on_a_files_order_or_template(planted, tmp_path, mode):
    def ablated(lines):
        (tmp_path / "set.txt").write_text("\n".join(lines))
        options = {"file": tmp_path / "set.txt", "ablate": ["1.1"], "mode": mode}
        return measure("eval", planted, **options).results[0]

    lines = format_facts(draw("copy", 200, 4, 0).facts)
    shuffled, by_answer = ablated(lines), ablated(sorted(lines, key=lambda line: line[-1]))
    assert shuffled.accuracy == by_answer.accuracy < 0.15
    swapped = (line.translate(str.maketrans(line[-1] + "7", "7" + line[-1])) for line in lines)
    one_answer = ablated(swapped)
    assert one_answer.intact == 1 and one_answer.accuracy < 0.15


def test_a_stand_ins_answer_is_independent_of_the_bases_in_a_skewed_set():
    skewed = batch([0] * 1800 + [1] * 600)
    (others,), _ = stand_ins([skewed], None)
    for answer in (0, 1):
        assert others.answers[skewed.answers == answer].mean() == pytest.approx(0.5, abs=0.06)


@given(st.lists(st.integers(-1, 3), min_size=2, max_size=12), st.randoms())
def test_each_sequence_gets_another_one_whatever_their_order(answers, random):
    one = batch([4, *answers])
    order = np.array(random.sample(range(len(one)), len(one)))
    (first,), (second,) = (stand_ins([rows], None)[0] for rows in (one, one[order]))
    assert (first.tokens != one.tokens).any(1).all()
    assert (first.tokens[order] == second.tokens).all()


def test_a_length_with_one_answer_draws_on_the_other_lengths():
    found, notes = stand_ins([batch([0] * 40, 3), batch([1] * 40, 6)], None)
    assert [others.tokens.shape for others in found] == [(40, 3), (40, 6)]
    assert all(0.25 < others.answers.mean() < 0.75 for others in found)
    assert "For 80 of the sequences" in notes[0]
    with pytest.raises(InputError, match="another answer"):
        stand_ins([batch([0] * 40)], None)
