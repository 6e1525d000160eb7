import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"
os.environ.setdefault("IALG_DEVICE", "cpu")

settings.register_profile("ialg", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("ialg")


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path_factory, monkeypatch):
    """No test touches the user's runs or saved state."""
    monkeypatch.setenv("IALG_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def tiny_run(tmp_path_factory):
    """A finished run of tiny.toml. Copy it before changing it."""
    from ialg.training.loop import train
    from ialg.training.recipes import make_config

    config = make_config(file=Path(__file__).with_name("tiny.toml"))
    return train(config, tmp_path_factory.mktemp("runs") / "tiny")


def pytest_configure(config):
    """Only the tests marked `download` may reach the Hugging Face Hub."""
    if "not download" in config.option.markexpr:
        os.environ["HF_HUB_OFFLINE"] = "1"
        os.environ.pop("HF_HUB_ETAG_TIMEOUT", None)  # a socket to the mock Hub refuses a huge one
