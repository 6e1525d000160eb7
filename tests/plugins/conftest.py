import os
import shutil
import sys
from pathlib import Path

import pytest

import ialg
from ialg import registry
from ialg.runs import plugins
from tests.cli.conftest import cli  # noqa: F401

ECHO = Path(__file__).with_name("echo.py")
EXAMPLES = Path(__file__).parents[2] / "examples"


def as_a_new_process():
    """No plugin is loaded, or named."""
    for module in ["__main__", *filter(registry.file_of, sys.modules)]:
        kept = sys.modules.get(module)
        registry.unload(module)
        if module == "__main__":
            sys.modules[module] = kept
    os.environ.pop(registry.ENVIRONMENT, None)
    plugins._RECALLED.clear()


@pytest.fixture(autouse=True)
def no_plugin_stays():
    yield
    as_a_new_process()


@pytest.fixture(scope="session")
def _echo_run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IALG_HOME", str(tmp_path_factory.mktemp("home")))
        ialg.load_plugin(ECHO)
        run = ialg.train("echo", tmp_path_factory.mktemp("runs") / "echo")
    as_a_new_process()
    return run.path


@pytest.fixture
def theirs(_echo_run, tmp_path):
    """A run of echo.py, as if someone had sent it."""
    return shutil.copytree(_echo_run, tmp_path / "theirs")
