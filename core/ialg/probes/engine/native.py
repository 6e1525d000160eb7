"""Our own transformer, as probes see it."""

from functools import cached_property

import torch
from torch import Tensor, nn

from ialg.errors import InputError
from ialg.model.sites import BLOCK_SITES, Hooks, Sites, locate
from ialg.model.transformer import Block, Transformer
from ialg.probes.engine.incremental import Incremental
from ialg.probes.engine.model import Model, Projections, Shape, Unembedding
from ialg.probes.engine.trace import Trace
from ialg.task import Task

_NARROW = 256  # a wider model keeps all threads busy with one chunk


class Native(Model):
    def __init__(self, module: Transformer, key: str = "", task: Task | None = None) -> None:
        c = module.config
        self.module, self.key, self.task = module, key, task
        self.device = str(module.embed.weight.device)
        self.shape = Shape(c.layers, c.heads, c.width, c.vocabulary, c.mlp_width > 0, c.parallel)
        self.chunk_tokens = 2048 if self.device == "cpu" else self.shape.gpu_chunk_tokens
        self.parameters = c.parameters
        self.rotary = c.positions == "rotary"

    @property
    def reentrant(self) -> bool:
        return self.device == "cpu" and self.shape.width <= _NARROW

    def forward(self, tokens: Tensor, hooks: Hooks, last: bool) -> Tensor:
        module, sites, final = self.module, Sites(hooks), self.shape.layers - 1
        # A hook sees every position, so one past the last layer's keys keeps that layer whole.
        names = (name for layer, name in map(locate, hooks) if layer == final)
        whole = any(name in BLOCK_SITES and BLOCK_SITES[name].stage != "keys" for name in names)
        last = last and not any(site.startswith("ln_final") for site in hooks)
        x = module.run_blocks(module.embedding(tokens, sites), sites, last=last and not whole)
        return module.logits(x[:, -1:] if last else x, sites)

    def trace(self, tokens: Tensor) -> Trace:
        return Incremental(self.forward, tokens, self.module)

    def attention_output(self, layer: int) -> tuple[Tensor, Tensor]:
        attn = self._block(layer).attn
        weight, bias = attn.by_head(attn.out.weight.detach().T, 0), attn.out.bias
        return weight, weight.new_zeros(self.shape.width) if bias is None else bias.detach()

    def attention_input(self, layer: int) -> Projections:
        attn, norm = self._block(layer).attn, self._block(layer).ln1
        weights, biases = zip(*map(attn.weights, range(3)), strict=True)
        weight = torch.stack([attn.by_head(weight, 0).mT for weight in weights])
        bias = None if biases[0] is None else torch.stack([attn.by_head(b, 0) for b in biases])
        return Projections.folded(weight, bias, norm.weight, norm.bias, norm.epsilon, norm.centres)

    @property
    def embedding(self) -> Tensor:
        return self.module.embed.weight.detach()

    @cached_property
    @torch.no_grad()
    def unembedding(self) -> Unembedding:
        module, norm = self.module, self.module.ln_final
        weight = (module.embed if module.unembed is None else module.unembed).weight.detach().T
        bias = weight.new_zeros(self.shape.vocabulary) if norm.bias is None else norm.bias @ weight
        matrix = weight if norm.weight is None else norm.weight[:, None] * weight
        return Unembedding(matrix, bias, norm.epsilon, norm.centres)

    def _block(self, layer: int) -> Block:
        block = self.module.blocks[layer]
        assert isinstance(block, Block)
        return block


class _UnderHooks(Native):
    """A caller's hooks stay in force. They expect whole passes, one at a time."""

    reentrant = False

    def forward(self, tokens: Tensor, hooks: Hooks, last: bool) -> Tensor:
        logits: Tensor = self.module(tokens, hooks)
        return logits

    def trace(self, tokens: Tensor) -> Trace:
        return Model.trace(self, tokens)


def as_model(model: object) -> Model:
    """The engine's view of a caller's model."""
    if isinstance(model, Model):
        return model
    if not isinstance(model, Transformer):
        raise InputError(f"Give a model from ialg.load, and not a {type(model).__name__}.")
    hooked: object = getattr(model, "active_hooks", dict)() or any(
        map(torch_hooks, model.modules())
    )
    return (_UnderHooks if hooked else Native)(model, task=getattr(model, "task", None))


def torch_hooks(module: nn.Module) -> int:
    """torch lists a module's hooks only through the handle of one more."""
    count = 0
    for register in (module.register_forward_hook, module.register_forward_pre_hook):
        with register(lambda *_: None) as handle:
            count += len(handle.hooks_dict_ref() or ()) - 1
    return count
