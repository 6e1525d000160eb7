"""Over the whole catalog: each option changes what is measured, or is refused."""

import json
import shutil
from contextlib import suppress

import numpy as np
import pytest

import ialg
from ialg import InputError
from ialg.algebra.sampler import draw
from ialg.algebra.text import format_facts
from ialg.experiments import EXPERIMENTS
from ialg.model.transformer import Transformer
from ialg.option_fields import option_fields
from ialg.probes.circuits.contrast import Contrast
from ialg.probes.engine import running
from ialg.results import to_json
from tests.pretrained.folders import write_model

SMALL = {"updates": 2, "checkpoints": 2, "controls": 1, "random_circuits": 1, "shots": 2}
SMALL |= {"rank": 2, "ranks": [2], "lengths": [8], "scales": [1], "edges": 3}
# The options without which an experiment would be slow, or could not run on a tiny model.
USUAL = {
    "heads": {"score": "ablation"},
    "heads-history": {"score": "ablation"},
    "probe": {"at": "-1", "n": 48},
    "probe-history": {"at": "-1", "n": 48},
    "circuit": {"faithfulness": False, "random_circuits": 3},
    "identity-pca": {"layer": 1},
    "subspace": {"layer": 1},
    "subspace-history": {"layer": 1},
    "subspace-readout": {"layer": 1},
    "subspace-ranks": {"layers": [1]},
    "lengths": {"dists": ["train"]},
    "structures": {"structures": ["C4"]},
    "fact-attention": {"head": "1.0"},
    "head-output": {"head": "1.0"},
    "misleading": {"head": "1.0"},
    "copy-control": {"heads": ["1.0"]},
    "steering": {"layer": 1},
    "function-vectors": {"heads": 2, "n": 2},
    "passage": {"before": 0},
    "loss-components": {"checkpoints": 3},
    "report": {"size": 0.01, "only": ["copy"]},
}
# Another value for each option that is not a number, a switch or one of a few words.
OTHER = {"dist": "identity", "dists": ["copy"], "pairs": "commute", "kind": "elimination"}
OTHER |= {"patched": ["0.0"], "ablate": ["0.0", "mlp.0"], "keep": ["embed->logits"], "mix": 0.1}
OTHER |= {"structures": ["C5"], "score": "previous-token", "into": ["1.1"], "at": "-2", "facts": 9}
OTHER |= {"layers": [0], "ranks": [3], "lengths": [9], "scales": [3], "head": "0.1", "layer": 0}
OTHER |= {"heads": ["0.1"], "text": "ab=c,ab=", "label": "side", "site": "resid", "row": 1}
OTHER |= {"source": "ab=d,ab=", "only": ["embed->logits"], "thumbnails": 4, "size": 0.02}
OTHER |= {"most": 2, "receivers": 1, "senders": 1}
OF_TEXT = {"facts": 32, "text": "ab cd ab cd", "before": 1, "after": 1}
OF_TEXT |= {"heads": 3, "layer": 2, "patch": "none", "corpus": __file__}
USERS_LENGTH = 24  # tokens in the prompts of the user's file, batch and pairs
# Options that matter only together with another, or only past a tiny model's reach.
WITH = {
    "mode": {"ablate": ["0.0"]},
    "random_circuits": {"faithfulness": True, "random_circuits": 1},
    "target": {"faithfulness": True},
    "most": {"show": "all"},
    "hold_patterns": {"ablate": ["0.0"]},
}

# The tiny models have no mechanism, so too few heads are found for these limits to bind.
WITHOUT_ROOM = {
    "minimal-heads": {"controls"},
    "induction-ablation": {"controls"},
    "head-paths": {"receivers"},
}


@pytest.fixture(scope="module")
def given(tiny_run, tmp_path_factory):
    """By task: what to measure on, and the options that name files or are Python's objects."""
    folder = tmp_path_factory.mktemp("catalog")
    run = shutil.copytree(tiny_run.path, folder / "tiny")
    lines = format_facts(draw("copy", 48, 5, 7).facts)
    rows = [{"prompt": s[:-1], "answer": s[-1], "side": i % 2} for i, s in enumerate(lines)]
    (folder / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    np.save(folder / "v.npy", np.linspace(-2, 2, 16))
    tiny = ["model.width=16", "model.heads=2", "tracking.sequences=4", "machine.compile=false"]
    text_run = ialg.train("induction", folder / "induction", settings=tiny, steps=3).path
    model = write_model(folder / "llama", "llama", max_position_embeddings=512)
    objects = {
        "interventions": [ialg.ablate("0.1", "zero")],
        "batch": ialg.sample("copy", 48, 5, 3),
        "metric=": lambda logits: logits[:, 3],
        "pairs=": tiny_run.task.pairs("copy", 8, 5, 3),
    }
    files = {"file": folder / "mine.jsonl", "steer": [f"resid.1={folder / 'v.npy'}"]}
    twin = shutil.copytree(run, folder / "second")
    saved = ialg.measure("subspace", run, n=8, rank=3, layer=0, updates=2).name
    others = {"others": [shutil.copytree(text_run, folder / "twin")], "models": [model]}
    return {
        "algebra": (
            {"run": run},
            OTHER | files | objects | {"patch": saved, "pretrained": [model], "others": [twin]},
        ),
        "induction": ({"run": text_run}, OTHER | OF_TEXT | files | others),
        "pretrained": ({"model": model}, OTHER | OF_TEXT | others),
    }


def alternatives(field, now, others):
    if field.choices:  # of which one may spell out the default
        return [choice for choice in field.choices if choice != now][:2]
    if field.type is bool:
        return [not now]
    if field.name in others and isinstance(others[field.name], list) == (field.type is tuple):
        return [others[field.name]]
    return [now / 2 if field.type is float else now + 1]


def figures(data):
    """Without the words that a result says of itself, which could change alone."""
    if isinstance(data, dict):
        return {
            k: figures(v) for k, v in data.items() if k not in ("measured_on", "about", "notes")
        }
    return [figures(value) for value in data] if isinstance(data, list) else data


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_option_changes_what_is_measured_or_is_refused(name, given, monkeypatch, tmp_path):
    kind, fed, lengths = EXPERIMENTS[name], [], set()
    subject, others = given[(kind.tasks or ("algebra",))[0]]
    fields = {field.name: field for field in option_fields(kind)}
    usual = {k: v for k, v in (SMALL | {"n": 8}).items() if k in fields} | USUAL.get(name, {})
    if "models" in fields:  # by default it reads whatever models have been downloaded
        usual |= {"models": others["models"], "n": 2}
        others = others | {"models": [write_model(tmp_path / "neox", "neox")]}

    def begin(chunk, *arguments, original=running.Chunk.__init__):
        original(chunk, *arguments)
        fed.append((chunk.tokens.tolist(), []))
        lengths.add(chunk.tokens.shape[1])

    def embed(model, tokens, *arguments, original=Transformer.embedding):
        lengths.add(tokens.shape[1])
        return original(model, tokens, *arguments)

    def bind(chunk, variants, last, original=running.Chunk.bind):
        fed[-1][1].extend(one.name for each in variants for one in each)
        return original(chunk, variants, last)

    def logits(chunk, variants, original=running.Chunk.logits, **options):
        for found in original(chunk, variants, **options):
            fed[-1][1].append(float(found.sum()))
            yield found

    def contrast(self, comparison, pairs, original=Contrast.__init__):  # circuits run their own
        original(self, comparison, pairs)
        fed.append((pairs.base.tokens.tolist(), []))

    monkeypatch.setattr(Contrast, "__init__", contrast)
    monkeypatch.setattr(running.Chunk, "__init__", begin)
    monkeypatch.setattr(Transformer, "embedding", embed)
    monkeypatch.setattr(running.Chunk, "bind", bind)
    monkeypatch.setattr(running.Chunk, "logits", logits)

    def measured(options):
        fed.clear()
        lengths.clear()
        data = to_json(ialg.measure(name, **subject, **options))
        return figures(data | {"reproduce": None}), list(fed)

    before, ignored = measured(usual), []
    python = [key for key in ("interventions", "batch", "metric=", "pairs=") if key in others]
    for key in [*fields.keys() - {"out"}, *python]:
        option, start = key.rstrip("="), usual | WITH.get(key, {})
        if key in python:
            values = [others[key]]
        else:
            values = alternatives(fields[key], start.get(key, fields[key].default), others)
        if brings_sequences := key in ("file", "batch", "pairs="):
            start.pop("n", None)
        with suppress(InputError):
            unchanged = measured(start) if key in WITH else before
            afters = (measured(start | {option: value}) for value in values)
            after = next((after for after in afters if after != unchanged), None)
            if after is None or (brings_sequences and USERS_LENGTH not in lengths):
                ignored.append(key)
    assert set(ignored) <= WITHOUT_ROOM.get(name, set())
