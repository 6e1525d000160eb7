import shutil

import msgspec
import pytest
import tomli_w
import torch

from ialg.config import RunConfig, Stage
from ialg.model.config import ModelConfig
from ialg.model.init import initialise
from ialg.runs.folder import Manifest, open_run
from ialg.runs.weights import write_tensors

PLANTED = ModelConfig(layers=2, heads=4, width=160, mlp_width=0, positions="learned", context=64)
SMALL = {"layers": 3, "heads": 2, "width": 16, "mlp_width": 24, "rotary_dims": 4}
SHAPES = {
    "small": {},
    "paper": {
        "biases": "all",
        "norm_gains": True,
        "tied": True,
        "activation": "gelu",
        "rotary_dims": 8,
        "vocabulary": 32,
    },
    "attention-only": {"mlp_width": 0, "positions": "learned", "layers": 2},
    "smeared": {"smeared_keys": True},
    "llama": {
        "norm": "rms",
        "norm_gains": True,
        "gated_mlp": True,
        "activation": "silu",
        "kv_heads": 1,
        "d_head": 6,
    },
    "parallel": {"parallel": True, "layers": 2},
    "one-layer": {"layers": 1},
}


def random_transformer(**changes):
    """Every weight matters: none is left at zero or one."""
    module = initialise(ModelConfig(**SMALL | changes), 0, all_random=True).requires_grad_(False)
    generator = torch.Generator().manual_seed(1)
    for weight in module.parameters():
        weight += 0.2 * torch.randn(weight.shape, generator=generator)
    return module


@pytest.fixture(scope="session")
def module():
    return random_transformer()


@pytest.fixture(scope="session", params=SHAPES)
def any_module(request):
    return random_transformer(**SHAPES[request.param])


@pytest.fixture
def run(tiny_run, tmp_path):
    """A copy of the tiny run, which a test may change."""
    return open_run(shutil.copytree(tiny_run.path, tmp_path / "tiny"))


def planted_copier():
    """Heads 0.0 and 0.2 fetch a fact's operands, and 1.1 copies the answer of the fact that has
    the query's. It reads up to 4 facts. The other heads write noise where nothing reads it.
    """
    module = initialise(PLANTED, 0, all_random=True).requires_grad_(False)
    token, position, first, second, answer, unread = 0, 19, 39, 55, 71, 87  # in the residual
    symbols, width = torch.arange(16), PLANTED.head_width
    module.embed.weight.copy_(torch.eye(19, 160))
    module.pos_embed.weight.zero_()[:20, position:first] = torch.eye(20)
    module.unembed.weight.zero_()[symbols, answer + symbols] = 3

    def head(layer, index):
        attn = module.blocks[layer].attn
        q, k, v = attn.qkv.weight.view(3, 4, width, 160)[:, index].zero_()
        return q, k, v, attn.out.weight.view(160, 4, width)[:, index].zero_()

    for block in module.blocks:
        block.attn.out.weight[:unread] = 0
        block.attn.out.weight *= 0.05
    for index, slot, place in ((0, 1, first), (2, 2, second)):
        q, k, v, out = head(0, index)
        for p in range(20):
            q[p - p % 5 + slot if p % 5 >= 3 else 0, position + p] = k[p, position + p] = 2
        v[symbols, token + symbols], out[place + symbols, symbols] = 1, 0.11
    q, k, v, out = head(1, 1)
    q[:32, first:answer] = k[:32, first:answer] = 2 * torch.eye(32)
    q[32, token + 16], k[32, position + 4 : first : 5] = 2, 2  # from `=` to an answer
    v[symbols, token + symbols], out[answer + symbols, symbols] = 1, 0.16
    return module


@pytest.fixture
def planted(tmp_path):
    """A run whose step 0 is random, and whose step 10 is the planted copier."""
    config = RunConfig(
        steps=10, model=PLANTED, task={"name": "algebra", "facts": 4}, stages=(Stage(lengths=(8,)),)
    )
    (tmp_path / "planted/steps").mkdir(parents=True)
    manifest = msgspec.to_builtins(Manifest(config=config))
    (tmp_path / "planted/run.toml").write_text(tomli_w.dumps(manifest))
    run = open_run(tmp_path / "planted")
    write_tensors(run.checkpoint(0), initialise(PLANTED, 0, all_random=True).state_dict())
    write_tensors(run.checkpoint(10), planted_copier().state_dict())
    return run
