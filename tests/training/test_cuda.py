"""Training on a real GPU. Without one, these are skipped."""

import pytest
import torch

import ialg
from ialg.training.loop import resume, train
from tests.training.breaks import INTERVENTIONS, after

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

VARIANTS = [
    (),
    ("locality.toll=0", "optimiser.name=adamw", "others_scored=0.5"),
    ("locality.skip_dropout=0.3", "others_scored=0.2", "machine.pass_tokens=120"),
    ("symmetric=true", "model.width=64", "model.mlp_width=64"),
    (INTERVENTIONS,),
]


@pytest.mark.parametrize("settings", VARIANTS)
def test_a_gpu_follows_the_cpus_loss(tiny, tmp_path, settings):
    here = train(tiny(*settings), tmp_path / "cpu")
    there = train(tiny(*settings, "machine.device=cuda"), tmp_path / "cuda")
    losses = [run.metrics().curve("loss")[1] for run in (here, there)]
    # Rounding grows as it trains: another order of summing moves the CPU's own loss by 0.7%.
    assert losses[1] == pytest.approx(losses[0], rel=0.01)
    assert ialg.measure("eval", there, n=8, device="cpu").measured_on.device == "cpu"


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("settings", VARIANTS)
def test_a_run_resumed_on_a_gpu_equals_an_unbroken_one(
    tiny, contents, tmp_path, settings, precision
):
    config = tiny(*settings, "machine.device=cuda", f"machine.precision={precision}")
    whole = train(config, tmp_path / "whole")
    run = train(config, tmp_path / "broken", interrupted=after(13))
    assert run.state() == "stopped"
    resume(run)
    assert contents(run.path).items() >= contents(whole.path).items()
