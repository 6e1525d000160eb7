"""Mean ablation under torch's own fake tensors, which know nothing of the fake GPU's rules."""

import numpy as np
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from ialg import ablate
from ialg.probes.engine.model import Model, Shape
from ialg.probes.engine.running import chunks


class OneSite(Model):
    """On `meta`, since torch copies no fake tensor to an MPS device that is not there."""

    shape, device = Shape(1, 2, 8, 19, has_mlps=True), "meta"
    attention_output = attention_input = embedding = unembedding = None

    def forward(self, tokens, hooks, last):
        x = torch.ones(*tokens.shape, 8, device=tokens.device)
        return hooks.get("blocks.0.hook_mlp_out", lambda x: x)(x)


class Types(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        if torch.is_tensor(result):
            self.seen.add((result.device.type, result.dtype))
        return result


def test_mean_ablation_sums_in_float64_and_never_on_the_device():
    with FakeTensorMode(allow_non_fake_inputs=True), Types() as types:
        for chunk in chunks(OneSite(), np.arange(12).reshape(3, 4)):
            (logits,) = chunk.logits([[ablate("mlp.0", "mean")]], last=False)
    assert logits.device.type == "meta"
    assert ("cpu", torch.float64) in types.seen and ("meta", torch.float64) not in types.seen
