"""A model whose circuits are written by hand, so that every figure can be worked out on paper.

A residual's first 19 numbers are the logits, and its last says that an operand is an identity.
"""

import numpy as np
import torch

from ialg.experiments import make_request, measure
from ialg.probes.engine.model import Model, Shape, Unembedding

FLAG, WIDTH = 19, 20
COPIER, PROMOTER, DEMOTER = "1.0", "1.1", "1.2"
COPY, PROMOTION, DEMOTION, DISTANCE = 20.0, 4.0, 2.0, 3.0


def parse(tokens):
    """The context's facts, and the query's operands."""
    *context, query = (tokens[i : i + 5] for i in range(0, len(tokens), 5))
    return [(f[1], f[2], f[4]) for f in context], query[1], query[2]


def shown_identities(context, a, b):
    return [e for e in {a, b} if any((x, z) == (e, y) or (y, z) == (e, x) for x, y, z in context)]


def copied(context, a, b):
    """The facts `ab=`, or else the facts `ba=`, by index."""
    same, commuted = ([i for i, f in enumerate(context) if f[:2] == p] for p in ((a, b), (b, a)))
    return same or commuted


class Oracle(Model):
    shape = Shape(layers=2, heads=3, width=WIDTH, vocabulary=19, has_mlps=False)
    attention_input = embedding = None  # it has no such weights

    def __init__(self, blind_to=None):
        self.blind_to = blind_to  # a symbol that it never takes for an identity

    def attention_output(self, layer):
        return torch.eye(WIDTH).expand(3, -1, -1), torch.zeros(WIDTH)

    @property
    def unembedding(self):
        return Unembedding(1e4 * torch.eye(WIDTH, 19), torch.zeros(19), 1e8, centres=False)

    def forward(self, tokens, hooks, last):
        n, positions = tokens.shape
        embed, z = np.zeros((n, WIDTH), "f"), np.zeros((2, n, 3, WIDTH), "f")
        pattern = np.full((2, n, 3, positions), 1 / positions, "f")
        for i, row in enumerate(tokens.tolist()):
            context, a, b = parse(row if row[-1] == 16 else [*row, row[-1], 16])
            embed[i, 17] = 1  # with nothing to go on, it says the unused token
            z[0, i, 0, 18] = -0.01 * a  # a little spread, across the line between the clusters
            if facts := copied(context, a, b):
                z[1, i, 0, context[facts[0]][2]] = COPY
                pattern[1, i, 0] = np.isin(range(positions), 5 * np.array(facts) + 4) / len(facts)
            else:
                z[1, i, 1, [a, b]] = PROMOTION
            if identities := [e for e in shown_identities(context, a, b) if e != self.blind_to]:
                z[0, i, 1, FLAG], z[1, i, 2, identities] = DISTANCE, -DEMOTION
                pattern[1, i, 2] = (places := np.isin(row, identities)) / places.sum()

        def site(name, activation, axis=1):
            """Every position shows what the last does."""
            shape = [positions if i == axis else -1 for i in range(activation.ndim + 1)]
            hook = hooks.get(name, lambda x: x)
            return hook(activation.unsqueeze(axis).expand(shape)).select(axis, -1)

        x = torch.from_numpy(embed)
        for layer, (heads, looks) in enumerate(zip(z, pattern, strict=True)):
            x, heads = site(f"blocks.{layer}.hook_resid_pre", x), torch.from_numpy(heads)
            if layer == 1:  # the promoter waits for the flag
                heads[:, 1] *= x[:, FLAG, None] > 0.75 * DISTANCE
            site(f"blocks.{layer}.attn.hook_pattern", torch.from_numpy(looks), 2)
            heads = site(f"blocks.{layer}.attn.hook_z", heads)
            x = x + site(f"blocks.{layer}.hook_attn_out", heads.sum(1))
            x = site(f"blocks.{layer}.hook_resid_post", x)
        return self.unembedding(x)[:, None].expand(-1, positions, -1)


def run(name, loaded, **options):
    return measure(loaded, None, make_request(name, options))
