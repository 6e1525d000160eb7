"""Choosing a device, and that the fake one refuses what a real one does."""

import numpy as np
import pytest
import torch

from ialg import InputError, ablate, evaluate, load, measure, sample
from ialg.devices import VARIABLE, choose_device
from tests.devices.pretend import PretendGpu


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x.numpy(),
        lambda x: np.asarray(x[0] + 1),
        lambda x: x.double(),
        lambda x: x.sum(dtype=torch.float64),
        lambda x: x + torch.ones(2),
        lambda x: torch.cat([x, x.cpu()]),
        lambda x: torch.ones(2)[x[0].long()],
        lambda x: x.index_select(0, torch.tensor([0])),
        lambda x: torch.nn.Linear(2, 2)(x),
        lambda x: torch.randn(2, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_fake_gpu_refuses_what_a_real_one_does(fault):
    with PretendGpu(), pytest.raises((TypeError, RuntimeError), match=r"device|float64"):
        fault(torch.ones(2, 2).to("mps"))


def test_auto_takes_a_gpu_unless_the_environment_names_a_device(monkeypatch, tiny_run):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.delenv(VARIABLE)
    with PretendGpu() as gpu:
        assert measure("eval", tiny_run, n=2).measured_on.device == "mps:0" and gpu.operations
        monkeypatch.setenv(VARIABLE, "cpu")
        assert (choose_device("auto"), choose_device("mps")) == ("cpu", "mps")


@pytest.mark.parametrize(
    ("name", "message"),
    [("gpu", "no device 'gpu'"), ("cuda:-1", "no device"), (0, "no device"), ("cuda:99", "finds")],
)
def test_a_device_that_is_not_here_is_refused(name, message, tiny_run):
    with pytest.raises(InputError, match=message):
        measure("eval", tiny_run, device=name)


def test_a_full_device_is_a_message(tiny_run, monkeypatch):
    def full(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    monkeypatch.setattr(torch.nn.functional, "layer_norm", full)
    with pytest.raises(InputError, match="--device cpu"):
        measure("eval", tiny_run, n=3, seed=987)


def test_a_loaded_model_is_measured_where_it_was_put(tiny_run):
    batch = sample("copy", n=8, facts=8)
    here = evaluate(load(tiny_run), batch, ablate("1.1", "mean")).probabilities
    with PretendGpu():
        for model in (load(tiny_run, device="mps"), load(tiny_run).to("mps")):
            assert model(batch).device.type == "mps"
            there = evaluate(model, batch, ablate("1.1", "mean")).probabilities
            assert there == pytest.approx(here, abs=1e-5)
