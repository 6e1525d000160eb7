import pytest

from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import run


def test_a_model_that_copies_ba_is_always_misled_until_that_head_is_off(oracle):
    result = run("misleading", oracle, head=planted.COPIER, n=30)
    assert (result.model.lure.value, result.model.answer.value) == (1, 0)
    assert (result.head_alone.lure.value, result.overruled.value) == (1, 0)
    assert result.attention.value == pytest.approx(1)
    off = run("misleading", oracle, head="1.0", n=30, ablate=[planted.COPIER], mode="zero")
    assert off.model.lure.value == off.head_alone.lure.value == 0
