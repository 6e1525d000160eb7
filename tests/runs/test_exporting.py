import csv

import ialg
from ialg.runs.exporting import metrics_csv
from ialg.runs.metrics import Metrics


def rows_of(metrics):
    return list(csv.DictReader("".join(metrics_csv(metrics)).splitlines()))


def test_the_csv_holds_every_recorded_value(tiny_run):
    metrics = tiny_run.metrics()
    rows = rows_of(metrics)
    for name in metrics.names:
        found = [(int(row["step"]), float(row[name])) for row in rows if row[name]]
        assert found == list(zip(*metrics.curve(name), strict=True))


def test_gaps_stay_empty_and_a_metrics_name_stays_text(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text('{"step":0,"=1+1":10.0}\n{"step":100,"=1+1":null,"b":1e-30}\n')
    metrics = Metrics(path)
    metrics.refresh()
    assert rows_of(metrics) == [
        {"step": "0", "'=1+1": "10", "b": ""},
        {"step": "100", "'=1+1": "", "b": "1e-30"},
    ]


def test_a_run_without_metrics_gives_only_a_header(tmp_path):
    assert list(metrics_csv(Metrics(tmp_path / "none"))) == ['"step"\n']


def test_an_export_is_a_config_and_weights(tiny_run, tmp_path):
    folder = ialg.export_run(tiny_run, tmp_path / "out")
    assert sorted(f.name for f in folder.iterdir()) == ["config.json", "model.safetensors"]
