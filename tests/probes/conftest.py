import shutil

import pytest
import torch

from ialg.model.config import ModelConfig
from ialg.model.init import initialise
from ialg.runs.folder import open_run

SMALL = {"layers": 3, "heads": 2, "width": 16, "mlp_width": 24, "rotary_dims": 4}
SHAPES = {
    "small": {},
    "paper": {
        "biases": "all",
        "norm_gains": True,
        "tied": True,
        "activation": "gelu",
        "rotary_dims": 8,
        "vocabulary": 32,
    },
    "attention-only": {"mlp_width": 0, "positions": "learned", "layers": 2},
    "smeared": {"smeared_keys": True},
    "one-layer": {"layers": 1},
}


def random_transformer(**changes):
    """Every weight matters: none is left at zero or one."""
    module = initialise(ModelConfig(**SMALL | changes), 0, all_random=True).requires_grad_(False)
    generator = torch.Generator().manual_seed(1)
    for weight in module.parameters():
        weight += 0.2 * torch.randn(weight.shape, generator=generator)
    return module


@pytest.fixture(scope="session")
def module():
    return random_transformer()


@pytest.fixture(scope="session", params=SHAPES)
def any_module(request):
    return random_transformer(**SHAPES[request.param])


@pytest.fixture
def run(tiny_run, tmp_path):
    """A copy of the tiny run, which a test may change."""
    return open_run(shutil.copytree(tiny_run.path, tmp_path / "tiny"))
