from dataclasses import replace

import pytest

from ialg.opening import open_model
from ialg.training.loop import train
from ialg.training.recipes import make_config
from tests.algebra.topics.oracle import Oracle

_PLAIN = """
steps = 12
batch_tokens = 500
task = { withhold_zero = true }
model = { layers = 2, heads = 2, width = 16, mlp_width = 16, rotary_dims = 4, init = "gpt2" }
tracking = { every = 4, sequences = 8, checkpoints = 10 }
machine = { device = "cpu", precision = "float32", threads = 1, compile = false }
stages = [{ name = "main", lengths = [20, 100] }]
"""


@pytest.fixture(scope="session")
def make_run(tmp_path_factory):
    """Trains a few steps in one stage, with contexts long enough for every claim."""

    def make(name, *settings):
        folder = tmp_path_factory.mktemp("plain")
        (folder / "config.toml").write_text(_PLAIN)
        return train(make_config(file=folder / "config.toml", settings=settings), folder / name)

    return make


@pytest.fixture(scope="session")
def plain_run(make_run):
    return make_run("plain")


@pytest.fixture(scope="session")
def oracle(plain_run):
    return replace(open_model(plain_run), model=Oracle())
