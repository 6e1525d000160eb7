"""Our own transformer, as probes see it."""

from functools import cached_property, partial

import torch
from torch import Tensor

from ialg.model.memory import keep_freed_memory
from ialg.model.transformer import EPSILON, Block, Transformer
from ialg.probes.engine.incremental import Incremental
from ialg.probes.engine.model import Hooks, Model, Projections, Shape, Unembedding
from ialg.probes.engine.stages import Stages
from ialg.probes.engine.trace import Hook, Trace

_NARROW = 256  # a wider model keeps all threads busy with one chunk


class Native(Model):
    chunk_tokens = 2048

    def __init__(self, module: Transformer, key: str = "") -> None:
        c = module.config
        self.module, self.key, self.device = module, key, str(module.embed.weight.device)
        self.shape = Shape(c.layers, c.heads, c.width, c.vocabulary, c.mlp_width > 0)
        self.rotary = c.positions == "rotary"
        self._stages: dict[int, Stages] = {}  # for the latest length
        keep_freed_memory()

    @property
    def reentrant(self) -> bool:
        return self.device == "cpu" and self.shape.width <= _NARROW and not self._own_hooks()

    def forward(self, tokens: Tensor, hooks: Hooks, last: bool) -> Tensor:
        own = self._own_hooks()
        both = {s: partial(_in_turn, own[s], hooks[s]) for s in own.keys() & hooks.keys()}
        return Transformer.forward(self.module, tokens, {**own, **hooks, **both})

    def _own_hooks(self) -> Hooks:
        """Those that a user has added through TransformerLens. They stay in force."""
        hooks: Hooks = getattr(self.module, "active_hooks", dict)()
        return hooks

    def attention_output(self, layer: int) -> tuple[Tensor, Tensor]:
        out = self.module.get_submodule(f"blocks.{layer}.attn.out")
        assert isinstance(out, torch.nn.Linear)
        weight = torch.unflatten(out.weight.detach().T, 0, (self.shape.heads, -1))
        return weight, weight.new_zeros(self.shape.width) if out.bias is None else out.bias.detach()

    def attention_input(self, layer: int) -> Projections:
        block, by_head = self.module.blocks[layer], (3, self.shape.heads, -1)
        assert isinstance(block, Block)
        qkv, norm = block.attn.qkv, block.ln1
        bias = None if qkv.bias is None else torch.unflatten(qkv.bias, 0, by_head)
        weight = torch.unflatten(qkv.weight, 0, by_head).mT
        return Projections.folded(weight, bias, norm.weight, norm.bias, EPSILON)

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
        return Unembedding(matrix, bias, EPSILON)

    def trace(self, tokens: Tensor) -> Trace:
        positions = tokens.shape[1]
        if positions == 1 or self.embedding.dtype != torch.float32 or self._own_hooks():
            return super().trace(tokens)
        stages = self._stages.get(positions) or Stages(self.module, positions)
        self._stages = {positions: stages}
        return Incremental(self.forward, tokens, stages)


def _in_turn(first: Hook, second: Hook, activation: Tensor) -> Tensor:
    return second(first(activation))


def as_model(model: Model | Transformer) -> Model:
    return model if isinstance(model, Model) else Native(model)
