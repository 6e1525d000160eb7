"""A plugin that adds one of everything. The answer is the first token."""

from dataclasses import dataclass

import numpy as np

from ialg import plugin
from ialg.views import Table


class Echo(plugin.SampledTask):
    vocabulary = tuple("abcd")
    usual_length = 5

    def sample(self, rng, n, length):
        tokens = rng.integers(4, size=(n, length))
        return np.column_stack([tokens, tokens[:, 0]])


def first_changed(task, n, length, seed):
    base = task.test_set("test", n, length, seed)
    changed = np.column_stack([base.tokens, base.answers])
    changed[:, [0, -1]] = (changed[:, [0, -1]] + 1) % 4
    source = task.batch("changed", "the first token changed", changed)
    return plugin.Pairs(base, source, source.answers)


@dataclass(frozen=True, kw_only=True, repr=False)
class Counted(plugin.Result):
    count: int

    def view(self):
        return self._view("Tokens", Table("", ("count",), ((self.count,),)))


class CountTokens(plugin.Request, frozen=True, kw_only=True):
    """Count the vocabulary."""

    name, title, topic = "count-tokens", "The size of the vocabulary", "Echoes"

    times: int = 1

    def run(self, loaded, progress):
        count = self.times * len(loaded.task.vocabulary)
        return Counted(measured_on=loaded.measured_on(self, "no sequences"), count=count)


def four_tokens(context):
    counted = context.measure(CountTokens(), Counted)
    return plugin.Verdict(counted.count == 4, counted.count, "tokens", counted)


plugin.add_task("echo", Echo)
plugin.add_pairs("echo", "first-changed", first_changed)
plugin.add_role("echo", "first", lambda task, tokens: np.arange(tokens.shape[1]) == 0)
plugin.add_measure("echo", "size", lambda task, model: np.abs(model.weight("embed.weight")).mean())
plugin.add_head_score("number", lambda loaded, request, progress: [[0, 1]], "Its number")
plugin.add_experiments(CountTokens)
plugin.add_claims("echo", plugin.Claim("four", four_tokens, "It has four tokens.", "4", "4"))
plugin.add_preset(
    "echo",
    """
    # Repeat the first token.
    steps = 60
    batch_tokens = 320
    task = { name = "echo" }
    model = { layers = 1, heads = 2, width = 16, mlp_width = 0, positions = "learned", context = 8 }
    optimiser = { matrix_rate = 0.03, embedding_rate = 0.03 }
    tracking = { checkpoints = 10, sequences = 32 }
    machine = { device = "cpu", precision = "float32", threads = 1, compile = false }
    """,
)
