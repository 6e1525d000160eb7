"""Every experiment gives the CPU's figures on a fake GPU, and on a real one where there is one."""

import shutil
from contextlib import nullcontext

import pytest
import torch

from ialg import measure, train
from ialg.experiments import EXPERIMENTS
from ialg.probes.heads import HEAD_SCORES, unused_options
from ialg.results import to_json
from tests.devices.pretend import PretendGpu
from tests.pretrained.folders import write_model, write_series

DEVICES = ["mps", *(["cuda"] if torch.cuda.is_available() else [])]
SMALL = {"n": 8, "updates": 2, "checkpoints": 2, "controls": 1, "random_circuits": 1, "shots": 2}
TINY = ["model.width=16", "model.heads=2", "tracking.sequences=4", "machine.device=cpu"]
NEEDED = {
    **{name: {"n": 64} for name in ("probe", "probe-history")},
    "subspace": {"rank": 2},
    "subspace-readout": {"rank": 2},
    "subspace-ranks": {"ranks": [2]},
    "lengths": {"lengths": [6, 8]},
    "function-vectors": {"heads": 2, "n": 2},
    "passage": {"before": 0},
    "loss-components": {"checkpoints": 3},
    "report": {"size": 0.01},
}
MORE = [
    ("eval", "algebra", {"ablate": ["0.1", "mlp.0.3", "0.0->1.1.k", "1.0.q@-1"], "mode": mode})
    for mode in ("mean", "resample", "zero")
] + [
    ("heads", "algebra", {"score": "ablation", "mode": "mean"}),
    ("circuit", "algebra", {"method": "integrated", "by": "roles"}),
    ("patch", "algebra", {"over": "positions", "n": 2, "facts": 4}),
    ("patch", "algebra", {"over": "neurons", "method": "integrated"}),
    ("heads-history", "series", {"n": 2}),
    *(
        (name, "bridged", {"n": 4, "facts": 16} | options)
        for name, options in {
            "eval": {"ablate": ["0.1", "1.2.k"], "mode": "mean"},
            "heads": {"score": "copying"},
            "patch": {},
            "circuit": {"check": 2},
            "subspace": {},
        }.items()
    ),
    ("icl", "pretrained", {"ablate": ["0.1"], "hold_patterns": True}),
    *(
        ("heads", (s.tasks or ("induction",))[0], {"score": name})
        for name, s in HEAD_SCORES.items()
    ),
]


def cases():
    for name, kind in EXPERIMENTS.items():
        task = (kind.tasks or ("algebra",))[0]
        yield name, task, {}
    yield from MORE


@pytest.fixture(scope="module")
def subjects(tiny_run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    return {
        "algebra": {"run": shutil.copytree(tiny_run.path, folder / "tiny")},
        "induction": {"run": train("induction", folder / "induction", settings=TINY, steps=2)},
        "bridged": {"model": write_model(folder / "qwen3", "qwen3")},
        "series": {"run": write_series(folder / "series", (10, 20))},
        "pretrained": {
            "model": write_model(folder / "llama", "llama", max_position_embeddings=512),
        },
    }


def figures(data):
    if isinstance(data, dict):
        return [x for value in data.values() for x in figures(value)]
    if isinstance(data, list):
        return [x for value in data for x in figures(value)]
    return [data] if isinstance(data, float) else []


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("name", "task", "options"), list(cases()), ids=str)
def test_an_experiment_gives_the_cpus_figures(name, task, options, device, subjects):
    small = {
        key: value for key, value in SMALL.items() if key in EXPERIMENTS[name].__struct_fields__
    }
    if "score" in options:
        small = {key: small[key] for key in small.keys() - unused_options(task, options)}
    if name == "continuity":  # by default it reads whatever models have been downloaded
        small |= {"models": [subjects["pretrained"]["model"]], "n": 2}
    if task == "bridged":
        pytest.importorskip("transformer_lens")
    asked = subjects[task] | small | NEEDED.get(name, {}) | options
    with PretendGpu() if device == "mps" else nullcontext():
        there = to_json(measure(name, **asked, device=device))
    here = to_json(measure(name, **asked, device="cpu"))
    assert there["measured_on"]["device"].startswith(device)
    assert figures(there) == pytest.approx(figures(here), rel=1e-2, abs=1e-3)
