"""What shipped runs open with is what their commands give. `scripts/store_results.py` makes it."""

import json
import re

import numpy as np
import pytest

from ialg.probes.loaded import load_run
from ialg.results import to_json
from ialg.runs import places
from ialg.runs.folder import open_run
from ialg_tui.widgets.accuracy import Accuracy
from ialg_tui.widgets.circuit_diagram import CircuitDiagram
from ialg_tui.widgets.lines import BLUE, ORANGE
from ialg_tui.worker.client import Worker
from ialg_tui.worker.stored import FOLDER, read_result
from scripts.store_results import commands

SHIPPED = places.SHIPPED


def stored(run, name):
    return json.loads((SHIPPED / run / FOLDER / f"{name}.json").read_text("utf-8"))


def assert_close(found, expected, at=""):
    """Other CPUs round otherwise, which can also turn a few predictions."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), at
        for key in expected:
            assert_close(found[key], expected[key], f"{at}.{key}")
    elif isinstance(expected, list):
        for place, pair in enumerate(zip(found, expected, strict=True)):
            assert_close(*pair, f"{at}[{place}]")
    else:
        assert found == (
            pytest.approx(expected, abs=5e-3) if isinstance(expected, float) else expected
        ), at


@pytest.mark.parametrize("name", places.SHIPPED_NAMES)
def test_each_shipped_run_has_its_results_whole_and_from_its_own_weights(name):
    run = open_run(SHIPPED / name)
    files = {path.stem: path for path in (run.path / FOLDER).glob("*.json")}
    assert files.keys() == dict(commands(run)).keys()
    for path in files.values():
        result = read_result(path)
        assert to_json(result) == stored(name, path.stem)
        assert result.measured_on.weights == load_run(run, result.measured_on.step).model.key
        assert result.view().panels


@pytest.mark.parametrize(("run", "name"), [("demo", "patch"), ("induction", "circuit")])
def test_a_stored_result_is_what_its_command_prints(command_line, run, name):
    expected = stored(run, name)
    found = command_line(expected["reproduce"]["command"])
    for result in (found, expected):  # edges of nearly one size may change places
        if "edges" in result:
            result["edges"] = sorted(
                result["edges"][:3], key=lambda e: (e["sender"], e["receiver"], e["route"])
            )
    key = "edges" if "edges" in expected else "effects"
    assert_close(found[key], expected[key])


def test_a_figure_that_was_not_finite_is_read_back_so(tmp_path):
    data = stored("induction-1l", "patch")
    data["effects"][0]["effect"] = data["base_interval"][0] = None
    (tmp_path / "patch.json").write_text(json.dumps(data))
    result = read_result(tmp_path / "patch.json")
    assert np.isnan([result.effects[0].effect, result.base_interval[0]]).all()
    assert to_json(result) == data


def test_a_stored_subspace_scores_as_its_fit_said(command_line):
    expected = stored("demo", "subspace.closure")
    found = command_line(f"ialg subspace demo --patch {expected['name']} -n 256")
    assert found["low"] <= expected["accuracy"] <= found["high"]
    assert found["controls"]["untrained"] < 0.3


def test_stored_findings_are_what_the_report_gives(command_line):
    found = command_line("ialg report demo --only copy,commute")["findings"]
    expected = {finding["id"]: finding for finding in stored("demo", "report")["findings"]}
    assert len(found) == 2
    for finding in found:
        for key in ("measured", "holds", "rule", "commands"):
            assert_close(finding[key], expected[finding["id"]][key])


@pytest.mark.parametrize("name", ["demo", "induction-1l"])
async def test_a_shipped_run_opens_with_its_results(using, monkeypatch, name):
    monkeypatch.setattr(places, "SHIPPED", SHIPPED)
    monkeypatch.setattr(Worker, "want", lambda *_, **__: None)  # so that nothing is measured
    async with using(name, size=(180, 50)) as user:
        for screen in "4689":
            await user.press(screen)
            panes = [pane for pane in user.app.screen.in_sight() if hasattr(pane, "now")]
            kept = [p for p in panes if not isinstance(p, Accuracy | CircuitDiagram)]
            assert kept
            assert [pane for pane in kept if not pane.now.final] == [], screen


async def test_findings_give_claims_the_room_and_say_that_they_are_of_the_intact_model(
    using, monkeypatch
):
    monkeypatch.setattr(places, "SHIPPED", SHIPPED)
    async with using("demo", size=(160, 48)) as user:
        assert "tested intact" not in await user.press("6")
        for finding in user.app.screen.claims.listed()[4:9]:
            assert re.search(rf"{re.escape(finding.claim)} +[\d.]+ +{finding.what} ", user.text)
        user.lab.toggle("3.4")
        assert "tested intact" in await user.settled()


async def test_a_large_terminal_shows_every_probe_and_a_negative_edge_in_orange(using, monkeypatch):
    monkeypatch.setattr(places, "SHIPPED", SHIPPED)
    async with using("induction", size=(180, 50)) as user:
        assert "more cells" not in await user.press("8")
        assert "underlined" not in user.text  # the source is another sequence altogether
        await user.find("open demo")
        assert "what differs is underlined" in await user.press("8")
        await user.press("9")
        colours = {
            strip.text.split()[1][0]: part.style.color.name
            for strip in user.app.screen.query_one(CircuitDiagram).lines
            for part in strip
            if "▇" in part.text
        }
        assert colours == {"+": BLUE, "-": ORANGE}
