"""A training leaves the process that calls it as it was, and runs on other devices."""

import subprocess
import sys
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
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"
        with mode(), torch.autocast("cpu"):
            run = ialg.train(config=TINY, out=tmp_path)
            assert not torch.is_grad_enabled()
        assert (torch.get_num_threads(), torch.get_default_dtype()) == (3, torch.float64)
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"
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


def test_an_update_uses_only_what_mps_has(tiny, monkeypatch):
    config = tiny("locality.free_layers=1")
    task = make_task(config.task)
    trainer, clip = Trainer(settle(config, task, 1), task), torch.nn.utils.clip_grad_norm_
    clipped = []

    def clip_on_mps(own, *arguments, **options):
        """Autograd needs a real device, so fake gradients stand in for its own."""
        shapes = [weight.shape for weight in own]
        with FakeTensorMode():
            weights = [torch.zeros(shape, device="mps") for shape in shapes]
            for weight in weights:
                weight.grad = torch.zeros_like(weight)
            clipped.append(clip(weights, *arguments, **options).device.type)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", clip_on_mps)
    with RefusesFloat64():
        trainer.update(Inputs(torch.zeros(2, 9).long(), None, torch.ones(2, 8), None))
    assert clipped == ["mps"]


def test_a_dry_run_builds_no_large_model(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr(estimate, "_TRIAL_SECONDS", 0.01)
    monkeypatch.setattr(estimate, "Trainer", lambda c, task: built.append(c) or Trainer(c, task))
    config = make_config("paper", settings=["model.layers=64", "machine.pass_tokens=200"])
    config = replace(config, stages=(replace(config.stages[0], lengths=(20,)),))
    cost = estimate.estimate(config, tmp_path, timed=True)
    assert config.model.parameters > 8e8 and built[0].model.parameters < 4e6
    assert cost.seconds > 86_400


def test_a_training_without_the_compiler_never_imports_it(tmp_path):
    code = (
        f"import ialg, sys; ialg.train(config={str(TINY)!r}, out={str(tmp_path)!r}, steps=1);"
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
