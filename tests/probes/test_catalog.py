import json
import subprocess
import sys
from itertools import pairwise

import pytest

from ialg import InputError, measure
from ialg.results import to_json

FIT = {"n": 8, "facts": 8, "updates": 3}
SMALL = {
    "eval": {"n": 8, "ablate": ["0.1", "mlp.0"], "mode": "mean", "show": "wrong"},
    "eval-history": {"n": 8, "checkpoints": 3, "ablate": ["1.0"]},
    "heads": {"n": 1},
    "heads-history": {"n": 8, "checkpoints": 3, "score": "ablation", "dist": "cancel"},
    "minimal-heads": {"n": 8},
    "subspace": FIT | {"rank": 2, "n": 2, "ablate": ["0.0"]},
    "subspace-ranks": FIT | {"ranks": [1, 2]},
    "subspace-readout": FIT | {"rank": 2},
    "sequence": {"text": "x*y = z; yx=", "ablate": ["0.0"]},
}


@pytest.mark.parametrize("name", SMALL)
def test_a_result_is_json_says_what_it_was_measured_on_and_reproduces(run, name):
    told = []
    result = measure(name, run, progress=lambda done, what: told.append(done), **SMALL[name])
    data = json.loads(json.dumps(to_json(result), allow_nan=False))
    assert data["experiment"] == name and data["measured_on"]["step"] == 40
    assert result.view().panels and "tiny at step 40" in str(result)
    assert told[0] >= 0 and told[-1] <= 1 and all(a <= b + 1e-9 for a, b in pairwise(told))

    again = {}
    exec(data["reproduce"]["python"], again)
    assert to_json(again["result"]) == data


def test_the_catalog_imports_no_torch():
    code = "import sys, ialg.experiments as e; list(e.EXPERIMENTS); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_an_unknown_experiment_or_option_gets_the_nearest_name(tiny_run):
    with pytest.raises(InputError, match="Did you mean 'heads'"):
        measure("head", tiny_run)
    with pytest.raises(InputError, match="Did you mean 'score'"):
        measure("heads", tiny_run, scores="ablation")
