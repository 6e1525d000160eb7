import json

import pytest
from typer.testing import CliRunner

from ialg_tui.cli import app


class Command:
    """Runs `ialg` in this process."""

    def __call__(self, *words, status=0):
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    def json(self, *words):
        return json.loads(self(*words, "--json").stdout, parse_constant=pytest.fail)

    def refusal(self, *words):
        result = self(*words, status=2)
        assert not result.stdout
        return result.stderr


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command()
