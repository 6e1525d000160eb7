"""A task is one module and one line: this one then trains, and is probed, like the others."""

import numpy as np
import pytest

import ialg
from ialg.experiments import EXPERIMENTS
from ialg.probes.heads import HEAD_SCORES
from ialg.task import Batch, Task, TrainBatch
from ialg.tasks import TASKS

CONFIG = """
steps = 60
batch_tokens = 192
task = { name = "counting" }
model = { layers = 2, heads = 2, width = 16, mlp_width = 0, rotary_dims = 4, vocabulary = 10 }
optimiser = { embedding_rate = 0.03 }
machine = { device = "cpu", precision = "float32", compile = false }
stages = [{ lengths = [24] }]
"""


class Counting(Task):
    """Digits that count up, modulo 10."""

    vocabulary = tuple("0123456789")
    mechanisms = ("next",)
    measures = ("loss", "answer_loss", "next")
    usual_length = 24

    def __init__(self, table):
        self.chance_levels = {"next": 0.1}

    def resolved(self):
        return {}

    def tokens_in(self, length):
        return length

    def check(self, data, length):
        pass

    def train_batch(self, rng, data, n, length):
        tokens = (rng.integers(10, size=(n, 1)) + np.arange(length + 1)) % 10
        return TrainBatch(tokens, np.ones(length, bool))

    def test_set(self, name, n, length, seed):
        tokens = self.train_batch(np.random.default_rng(seed), {}, n, length).tokens
        return Batch(name, f"{n} counts", tokens[:, :-1], tokens[:, -1], np.full(n, 0.1))

    def tracker(self, n):
        batch = self.test_set("next", n, self.usual_length, 0)

        def track(predict):
            predicted = predict(batch.tokens, last=True)
            loss = -float(predicted[np.arange(n), batch.answers].mean())
            right = float((predicted.argmax(1) == batch.answers).mean())
            return {"loss": loss, "answer_loss": loss, "next": right}

        return track


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "counting", f"{__name__}:Counting")
    (tmp_path / "counting.toml").write_text(CONFIG)
    return ialg.train(config=tmp_path / "counting.toml")


def test_a_new_task_trains_and_takes_every_general_experiment(run):
    assert ialg.measure("eval", run).results[0].accuracy == 1
    assert ialg.measure("eval", run, 0).results[0].accuracy < 0.5
    for name, score in HEAD_SCORES.items():
        if score.tasks is None:
            assert np.shape(ialg.measure("heads", run, score=name, n=8).scores) == (2, 2)
    for name, kind in EXPERIMENTS.items():
        if kind.tasks is None and name != "report":
            assert run.name in ialg.measure(name, run).view().measured_on
