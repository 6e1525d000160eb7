import json
from pathlib import Path

from typer.testing import CliRunner

from ialg.runs.folder import open_run
from ialg_tui.cli import app

TINY = str(Path(__file__).parents[1] / "tiny.toml")


def sweep(out, *axes):
    return CliRunner().invoke(
        app, ["sweep", *axes, "--config", TINY, "--steps", "10", "--out", str(out), "--json"]
    )


def test_a_sweep_trains_each_combination_once_and_tables_it(tmp_path):
    first = sweep(tmp_path, "seed=0,1", "model.layers=1,2")
    rows = json.loads(first.stdout)["runs"]
    runs = [open_run(row["run"]) for row in rows]
    assert [(r.config.seed, r.config.model.layers) for r in runs] == [
        (0, 1),
        (0, 2),
        (1, 1),
        (1, 2),
    ]
    for row, run in zip(rows, runs, strict=True):
        finals = {skill["measure"]: skill["final"] for skill in row["skills"]}
        assert finals["closure"] == run.metrics().at("closure", 10)
    assert sweep(tmp_path, "seed=0,1", "model.layers=1,2").stdout == first.stdout
    assert "another config" in sweep(tmp_path, "seed=5").stderr


def test_one_bad_point_refuses_the_sweep_before_any_work(tmp_path):
    refused = sweep(tmp_path / "out", "model.heads=2,3")
    assert (refused.exit_code, (tmp_path / "out").exists()) == (2, False)
