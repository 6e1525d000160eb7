"""Choosing a device, and that the fake one refuses what a real one does."""

import numpy as np
import pytest
import torch

from ialg import InputError, measure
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
