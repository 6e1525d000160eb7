"""A training leaves the process that calls it as it was, and runs on other devices."""

from pathlib import Path

import pytest
import torch
from msgspec.structs import replace
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import ialg
from ialg.tasks import make_task
from ialg.training import estimate
from ialg.training.machine import settle
from ialg.training.recipes import make_config
from ialg.training.trainer import Inputs, Trainer

TINY = Path(__file__).parents[1] / "tiny.toml"


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_training_ignores_and_keeps_the_callers_state(tiny_run, contents, tmp_path, mode):
    threads, random = torch.get_num_threads(), torch.get_rng_state()
    try:
        torch.set_num_threads(3)
        torch.set_default_dtype(torch.float64)
        with mode(), torch.autocast("cpu"):
            run = ialg.train(config=TINY, out=tmp_path)
            assert not torch.is_grad_enabled()
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (3, torch.float64)
    finally:
        torch.set_num_threads(threads)
        torch.set_default_dtype(torch.float32)
    assert torch.equal(torch.get_rng_state(), random)
    assert contents(run.path / "steps") == contents(tiny_run.path / "steps")


def test_the_library_never_tunes_the_allocator(tmp_path):
    from ialg.model.memory import keep_freed_memory

    before = keep_freed_memory.cache_info()
    ialg.fork(ialg.train(config=TINY, out=tmp_path / "a", steps=1), out=tmp_path / "b")
    assert keep_freed_memory.cache_info() == before


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    assert ialg.train(config=TINY, out="~/run", steps=1).path == tmp_path / "home" / "run"
    assert ialg.fork("~/run", out="~/fork").path == tmp_path / "home" / "fork"


class RefusesFloat64(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        assert getattr(result, "dtype", None) != torch.float64, function
        return result


def test_an_update_uses_only_what_mps_has(tiny):
    config = tiny("locality.free_layers=1")
    task = make_task(config.task)
    with FakeTensorMode(), RefusesFloat64():
        trainer = Trainer(settle(config, task, 1), task)
        weights = [torch.zeros(w.shape, device="mps") for w in trainer.model.parameters()]
        for weight in weights:
            weight.grad = torch.zeros_like(weight)
        # Autograd needs a real device, so the gradients that are clipped stand in for its own.
        trainer.model.parameters = lambda: weights
        trainer.update(Inputs(torch.zeros(2, 9).long(), None, torch.ones(2, 8), None))


def test_a_dry_run_builds_no_large_model(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr(estimate, "_TRIAL_SECONDS", 0.01)
    monkeypatch.setattr(estimate, "Trainer", lambda c, task: built.append(c) or Trainer(c, task))
    config = make_config("paper", settings=["model.layers=64", "machine.pass_tokens=200"])
    config = replace(config, stages=(replace(config.stages[0], lengths=(20,)),))
    cost = estimate.estimate(config, tmp_path, timed=True)
    assert config.model.parameters > 8e8 and built[0].model.parameters < 4e6
    assert cost.seconds > 86_400
