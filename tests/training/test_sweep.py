import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ialg
from ialg.runs.folder import open_run
from ialg_tui.cli import app

TINY = str(Path(__file__).parents[1] / "tiny.toml")


def sweep(out, *axes, jobs="1"):
    fixed = ["--config", TINY, "--steps", "4", "--jobs", jobs, "--out", str(out), "--json"]
    return CliRunner().invoke(app, ["sweep", *axes, *fixed], catch_exceptions=False)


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
        assert finals["structure"] == run.metrics().at("structure", 4)
    assert sweep(tmp_path, "seed=0,1", "model.layers=1,2").stdout == first.stdout
    assert "another config" in sweep(tmp_path, "seed=5").stderr


def test_one_bad_point_refuses_the_sweep_before_any_work(tmp_path):
    refused = sweep(tmp_path / "out", "model.heads=2,3")
    assert (refused.exit_code, (tmp_path / "out").exists()) == (2, False)


def test_runs_keep_their_own_labels_when_a_sweep_is_reordered_and_widened(tmp_path):
    sweep(tmp_path, "machine.precision=float32,bfloat16")
    again = sweep(tmp_path, "machine.precision=bfloat16,float32", "seed=0,1")
    rows = json.loads(again.stdout)["runs"]
    assert [Path(row["run"]).name for row in rows] == ["run-2", "run-3", "run-1", "run-4"]
    for row in rows:
        config = open_run(row["run"]).config
        assert row["settings"] == [
            f"seed={config.seed}",
            f"machine.precision={config.machine.precision}",
        ]


@pytest.mark.parametrize(
    "axes",
    [("seed=0,1", "seed=5"), ("seed=0,1", "--set", "seed=5"), ("steps=5,6",), ("seed=0,0x0",)],
)
def test_a_value_that_would_be_dropped_or_repeated_is_refused(tmp_path, axes):
    refused = sweep(tmp_path / "out", *axes)
    assert "given twice" in refused.stderr or "the same run" in refused.stderr
    assert not (tmp_path / "out").exists()


def test_runs_side_by_side_equal_runs_in_turn_and_one_fault_stops_no_other(contents, tmp_path):
    axes = (
        'interventions=[],[{part="0.0", action="ablate"}]',
        "optimiser={matrix_rate=1e6, matrix_decay=1e6},{matrix_rate=0.01}",
    )
    for jobs in "12":
        said = sweep(tmp_path / jobs, *axes, jobs=jobs).stderr
        assert "run-1: Training diverged" in said and "run-3: Training diverged" in said
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert open_run(tmp_path / "2" / "run-4").state() == "finished"


def test_python_sweeps_forks_over_seeds_and_pairs_them_with_their_twins(tiny_run, tmp_path):
    axes = ["seed=0,1", "interventions=[],[{part='attn.1', action='ablate'}]"]
    result = ialg.sweep(axes, tmp_path, fork=tiny_run, steps=1)
    losses = [open_run(row.run).metrics().at("loss", 41) for row in result.runs]
    change = result.differences[0].outcomes[0]
    assert (change.measure, change.final.n) == ("loss", 2)
    assert change.final.value == pytest.approx((sum(losses[1::2]) - sum(losses[::2])) / 2)
    assert change.final.value > 0
