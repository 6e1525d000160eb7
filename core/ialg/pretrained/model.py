"""A Hugging Face language model, through TransformerLens, as probes see it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

import torch
from torch import Tensor

from ialg.errors import InputError
from ialg.probes.engine.interventions import LAST
from ialg.probes.engine.kernels import linear
from ialg.probes.engine.model import Hooks, Model, Projections, Shape, Unembedding
from ialg.probes.engine.trace import Trace, Variant, hooks_for


class Pretrained(Model):
    def __init__(self, bridge: Any) -> None:
        c = bridge.cfg
        self.bridge = bridge.requires_grad_(False)
        self.shape = Shape(c.n_layers, c.n_heads, c.d_model, c.d_vocab, not c.attn_only)
        self.context: int = c.n_ctx
        self.rotary = c.positional_embedding_type == "rotary"
        self._points = dict(bridge.hook_dict)
        content = sha256(c.architecture.encode())
        for weight in bridge.original_model.parameters():
            content.update(weight.detach().contiguous().numpy().data)
        self.key = content.hexdigest()[:16]
        _use_fast_kernels(bridge.original_model)

    def forward(self, tokens: Tensor, hooks: Hooks, last: bool, **cache: Any) -> Tensor:
        if tokens.shape[1] > self.context:
            raise InputError(
                f"This model reads at most {self.context:,} tokens, "
                f"and the sequence has {tokens.shape[1]:,}."
            )
        if last:  # the unembedding is a third of GPT-2's work
            hooks = {**hooks, "unembed.hook_in": lambda x: x[:, -1:]}
        attached = [(s, partial(_call, hook)) for s, hook in hooks.items() if s in self._points]
        logits: Tensor = self.bridge.run_with_hooks(tokens, fwd_hooks=attached, **cache)
        return logits

    def attention_output(self, layer: int) -> tuple[Tensor, Tensor]:
        self._require_plain_heads()
        return self._output(layer)

    def _require_plain_heads(self) -> None:
        if not self._heads_add_up:
            raise InputError(
                "This model changes its heads' output before adding it to the residual stream, "
                "so its circuits cannot be read from its weights. Attention and ablation work."
            )

    @cached_property
    def _heads_add_up(self) -> bool:
        """They do not where a norm follows attention, as in Gemma 2 and OLMo 2."""
        sites = "blocks.0.attn.hook_z", "blocks.0.hook_attn_out"
        z, added = self.trace(torch.arange(4)[None]).read(sites, False).values()
        weight, bias = self._output(0)
        error = z.flatten(2) @ weight.flatten(0, 1) + bias - added
        return bool(error.norm() <= 1e-3 * added.norm())

    def _output(self, layer: int) -> tuple[Tensor, Tensor]:
        attention = self.bridge.blocks[layer].attn
        weight, bias = attention.W_O, attention.b_O
        return weight, weight.new_zeros(self.shape.width) if bias is None else bias

    def attention_input(self, layer: int) -> Projections:
        block, c = self.bridge.blocks[layer], self.bridge.cfg
        self._require_plain_heads()
        if c.n_key_value_heads not in (None, c.n_heads):
            raise InputError(
                "This model's heads share keys and values, and composition and path patching "
                "need each head to have its own. Attention, copying and ablation work."
            )
        weight = torch.stack([getattr(block.attn, f"W_{route}") for route in "QKV"])
        biases = [getattr(block.attn, f"b_{route}") for route in "QKV"]
        bias = None if any(b is None for b in biases) else torch.stack(biases)
        return Projections.folded(weight, bias, *self._norm(block.ln1), c.eps, not c.uses_rms_norm)

    @property
    def embedding(self) -> Tensor:
        weight: Tensor = self.bridge.W_E
        return weight

    @cached_property
    def unembedding(self) -> Unembedding:
        bridge = self.bridge
        gain, shift = self._norm(bridge.ln_final)
        bias = bridge.b_U if shift is None else bridge.b_U + shift @ bridge.W_U
        matrix = bridge.W_U if gain is None else gain[:, None] * bridge.W_U
        return Unembedding(matrix, bias, bridge.cfg.eps, not bridge.cfg.uses_rms_norm)

    def trace(self, tokens: Tensor) -> Trace:
        return _Resumed(self.forward, tokens)

    def _norm(self, norm: Any) -> tuple[Tensor | None, Tensor | None]:
        gain, shift = (getattr(norm.original_component, name, None) for name in ("weight", "bias"))
        return (None if gain is None else gain + self.bridge.cfg.rmsnorm_uses_offset), shift


def _call(function: Callable[[Tensor], Tensor], activation: Tensor, hook: Any) -> Tensor:
    return function(activation)


def _use_fast_kernels(module: Any) -> None:
    """The same functions, by the engine's product and by torch's fused GELU."""
    from transformers.activations import NewGELUActivation
    from transformers.pytorch_utils import Conv1D

    for part in module.modules():
        fast: Any = None
        if type(part) is Conv1D:
            part.weight.data = part.weight.data.T.contiguous().T
            fast = partial(linear, weight=part.weight.T, bias=part.bias)
        elif type(part) is torch.nn.Linear:
            # The bridge leaves Q, K and V strided, and then oneDNN falls back to a slow loop.
            part.weight.data = part.weight.data.contiguous()
            fast = partial(linear, weight=part.weight, bias=part.bias)
        elif type(part) is NewGELUActivation:
            fast = partial(torch.nn.functional.gelu, approximate="tanh")
        if fast is not None:
            part.forward = fast


class _Resumed(Trace):
    """Many variants that touch only the last position run it alone, against cached keys."""

    def logits(self, variants: Sequence[Variant], last: bool) -> Iterator[Tensor]:
        narrow = all(edit.intervention.positions == LAST for edits in variants for edit in edits)
        if not (last and narrow and len(variants) > 2 and self.tokens.shape[1] > 1):
            yield from super().logits(variants, last)
            return
        from transformers import DynamicCache

        forward: Callable[..., Tensor] = self._forward
        past = DynamicCache()
        forward(self.tokens[:, :-1], {}, True, past_key_values=past, use_cache=True)
        for edits in variants:
            yield forward(
                self.tokens[:, -1:], hooks_for(edits), True, past_key_values=past, use_cache=True
            )
            past.crop(-1)
