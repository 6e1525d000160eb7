from pathlib import Path

import pytest

from ialg.training.recipes import make_config


@pytest.fixture
def tiny():
    """Makes the tiny config, with any settings over it."""
    file = Path(__file__).parents[1] / "tiny.toml"
    return lambda *settings: make_config(file=file, settings=settings)


@pytest.fixture
def contents():
    """Gives every file of a run that does not depend on the clock."""

    def read(path):
        files = (f for f in path.rglob("*") if f.is_file() and f.name != "status.json")
        return {str(file.relative_to(path)): file.read_bytes() for file in files}

    return read
