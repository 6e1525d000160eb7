import shutil
from functools import cache

import pytest

from tests.pretrained.folders import write_model, write_series


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    return cache(lambda layout: write_model(tmp_path_factory.mktemp(layout), layout))


@pytest.fixture
def copy(folder_of, tmp_path):
    return shutil.copytree(folder_of("gpt2"), tmp_path / "my model")


@pytest.fixture(scope="session")
def series(tmp_path_factory):
    return write_series(tmp_path_factory.mktemp("series") / "output")
