"""A large terminal has something to show even before anything was fitted, tested or compared."""

import re

import pytest

from tests.pretrained.folders import write_model

LARGE = (180, 50)


@pytest.fixture
def model(tmp_path):
    return str(write_model(tmp_path / "llama", "llama"))


async def test_before_a_fit_subspaces_maps_the_pairs_that_it_would_be_for(using, run, command_line):
    async with using(run, size=LARGE) as user:
        user.lab.set_options("patch", {"n": 4})
        user.lab.set_options("subspace", {"n": 16, "updates": 2, "rank": 2})
        assert "patching roles" in await user.press("4")
        swept = command_line(f"ialg patch {run.path} --pairs closure --over roles -n 4")
        best = max(swept["effects"], key=lambda one: abs(one["effect"] or 0))
        assert best["part"] in user.text
        assert "patching roles" not in await user.press("enter")
        assert "the first pairs" in user.text


async def test_a_pretrained_model_has_a_curve_its_claims_in_full_and_runs_to_look_at(
    using, run, model
):
    async with using(model=model, size=LARGE) as user:
        assert "Loss by position" in await user.press("1")
        assert "has no training curves" in user.words
        assert len(re.findall("holds if", await user.press("6"))) >= 3
        await user.press("7")
        await user.until(lambda: "loss by step" in user.text)
        assert not user.lab.state.compared
