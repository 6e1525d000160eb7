import re
import subprocess
from pathlib import Path

import ialg
from ialg_tui.worker import process
from tests.plugins.conftest import ECHO, _echo_run, no_plugin_stays, theirs  # noqa: F401


async def test_a_plugins_experiment_runs_in_the_real_worker(using, theirs, monkeypatch):  # noqa: F811
    monkeypatch.setattr(process, "subprocess", subprocess)
    Path("mine.py").write_text(ECHO.read_text().replace("self.times *", "2 // self.times *"))
    ialg.load_plugin("mine.py")
    async with using(ialg.open_run(theirs), size=(160, 48)) as user:
        assert "size" in user.text
        user.lab.change(experiment="count-tokens")
        assert "The size of the vocabulary" in await user.press("2")
        assert user.row("8") == []
        user.lab.set_options("count-tokens", {"times": 0})
        await user.settled()
        pane = "".join(row.partition("┃│")[2] for row in user.text.splitlines())  # it wraps
        assert re.search(r"mine.py,line\d+:ZeroDivisionError", re.sub(r"[\s│]", "", pane))
