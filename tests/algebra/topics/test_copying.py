from dataclasses import replace

import torch

from tests.algebra.topics import oracle as planted
from tests.algebra.topics.oracle import Oracle, run


class Carrier(Oracle):
    """Its copying head carries the answer of an identity query too."""

    def forward(self, tokens, hooks, last):
        site = "blocks.1.attn.hook_z"

        def carry(z):
            z = torch.stack([z.sum(2), *torch.zeros_like(z).unbind(2)[1:]], 2)
            return hooks.get(site, lambda x: x)(3 * z)

        return super().forward(tokens, {**hooks, site: carry}, last)


def test_the_copying_effect_takes_its_sources_from_the_distribution_asked_for(oracle):
    usual, identity = (
        run("heads", oracle, score="copy-effect", joint=0, n=32, dist=dist)
        for dist in (None, "identity")
    )
    assert usual.scores[1, 0] > 0.9 > 0.05 > abs(identity.scores[1, 0])
    assert identity.scores[1, 1] > 0.2
    assert "identity" in identity.measured_on.sequences


def test_the_control_tells_a_copying_head_from_one_that_carries_any_answer(oracle):
    specific = run("copy-control", oracle, n=32)
    general = run("copy-control", replace(oracle, model=Carrier()), heads=["1.0"], n=32)
    assert specific.heads[0] == planted.COPIER
    assert specific.effects["copy"]["1.0"].value > 0.9 < general.effects["copy"]["1.0"].value
    assert abs(specific.without_copy(["1.0"])[1].value) < 0.05
    source, effect = general.without_copy(["1.0"])
    assert source == "identity" and effect.value > 0.6


def test_a_head_that_carries_any_answer_fails_the_claims_that_need_the_control(oracle):
    only = ["copy-head", "copy-specific", "copy-heads"]
    report = run("report", replace(oracle, model=Carrier()), only=only, size=0.15)
    assert [finding.holds for finding in report.findings] == [True, False, False]
