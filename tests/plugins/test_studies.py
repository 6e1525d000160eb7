import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ialg
import ialg_tui

SCRIPT = """
import json, sys, ialg
from ialg.experiments import EXPERIMENTS
from ialg_tui.cli import app
run = sys.argv[1]
app(["--help"], standalone_mode=False)
ialg.measure("heads", run, n=4)
accuracy = ialg.measure("eval", run, n=16).results[0].accuracy
print(json.dumps([ialg.__file__, accuracy, list(EXPERIMENTS)]))
"""


@pytest.mark.parametrize(
    ("deleted", "run", "kept", "gone"),
    [("algebra", "induction", "icl", "lengths"), ("induction", "demo", "lengths", "icl")],
)
def test_one_study_works_with_the_other_deleted(tmp_path, deleted, run, kept, gone):
    package = shutil.copytree(Path(ialg.__file__).parent, tmp_path / "ialg")
    shutil.rmtree(package / deleted)
    paths = os.pathsep.join([str(tmp_path), str(Path(ialg_tui.__file__).parents[1])])
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", SCRIPT, ialg.open_run(run).path],
        env=os.environ | {"PYTHONPATH": paths},
    )
    file, accuracy, experiments = json.loads(printed.splitlines()[-1])
    assert Path(file).parent == package
    assert accuracy > 0.7
    assert kept in experiments
    assert gone not in experiments
