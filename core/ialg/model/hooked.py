"""The same transformer as a TransformerLens `HookedRootModule`.

Each site gets a HookPoint, and only those that hold a hook enter the forward pass. So attention
stays fused unless its pattern is asked for.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformer_lens import ActivationCache, HookedRootModule
from transformer_lens.config import TransformerBridgeConfig
from transformer_lens.hook_points import HookPoint

from ialg import limits
from ialg.errors import InputError, unknown
from ialg.model.attention import Attention
from ialg.model.config import ModelConfig
from ialg.model.lens import lens_config
from ialg.model.sites import BLOCK_SITES, Hook, Hooks, in_turn
from ialg.model.transformer import MLP, Block, Transformer
from ialg.task import Batch, Ints, Task

Tokens = Tensor | Ints | Batch | str | Sequence[str] | Sequence[int] | Sequence[Sequence[int]]


def _add_point(module: nn.Module, site: str) -> None:
    owner, _, name = site.rpartition(".")
    module.get_submodule(owner).add_module(name, HookPoint())


def _bias(linear: nn.Linear) -> Tensor:
    return linear.weight.new_zeros(linear.out_features) if linear.bias is None else linear.bias


def _of_route(route: int, bias: bool) -> Any:
    def view(attn: Attention) -> Tensor:
        weight, its_bias = attn.weights(route)
        if not bias:
            return attn.by_head(weight, 0).mT
        return attn.by_head(weight.new_zeros(len(weight)) if its_bias is None else its_bias, 0)

    return property(view)


class _Attention(Attention):
    W_Q, W_K, W_V = (_of_route(i, bias=False) for i in range(3))  # [head, d_model, d_head]
    b_Q, b_K, b_V = (_of_route(i, bias=True) for i in range(3))
    W_O = property(lambda self: self.out.weight.T.unflatten(0, (self.heads, -1)))
    b_O = property(lambda self: _bias(self.out))


class _MLP(MLP):
    W_in = property(lambda self: self.up.weight.T)
    W_out = property(lambda self: self.down.weight.T)
    b_in = property(lambda self: _bias(self.up))
    b_out = property(lambda self: _bias(self.down))


class _Block(Block):
    hook_out_is_single_residual_stream = True  # the logit lens asks

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.attn = _Attention(config)
        self.mlp = _MLP(config) if config.mlp_width else None
        for name, site in BLOCK_SITES.items():
            if site.exists(config):
                _add_point(self, name)


def _by_layer(module: str, name: str) -> Any:
    return property(
        lambda self: torch.stack([getattr(getattr(block, module), name) for block in self.blocks])
    )


class HookedModel(Transformer, HookedRootModule):  # type: ignore[misc]
    """Weights have TransformerLens's names and shapes. No norm is folded into them."""

    hook_dict: dict[str, HookPoint]

    W_Q, W_K, W_V, W_O = (_by_layer("attn", f"W_{name}") for name in "QKVO")
    b_Q, b_K, b_V, b_O = (_by_layer("attn", f"b_{name}") for name in "QKVO")
    W_in, W_out, b_in, b_out = (_by_layer("mlp", n) for n in ("W_in", "W_out", "b_in", "b_out"))
    W_E = property(lambda self: self.embed.weight)
    W_pos = property(lambda self: self.pos_embed.weight)
    W_U = property(lambda self: self.unembed.weight.T)
    b_U = property(lambda self: _bias(self.unembed))

    def __init__(self, model: Transformer, task: Task, name: str = "ialg") -> None:
        """Shares `model`'s weights."""
        config, vocabulary = model.config, task.vocabulary
        with torch.device("meta"):
            super().__init__(config)
            self.blocks = nn.ModuleList(_Block(config) for _ in range(config.layers))
            tied = nn.Linear(config.width, config.vocabulary, bias=False)
        self.load_state_dict(model.state_dict(), assign=True)
        self.clamp(model.clamps)
        if config.tied:  # TransformerLens asks for one. Unregistered, it adds no key to the state
            tied.weight = self.embed.weight
            object.__setattr__(self, "unembed", tied)
        for site in ("hook_embed", "ln_final.hook_scale", "ln_final.hook_normalized"):
            _add_point(self, site)
        if config.positions == "learned":
            _add_point(self, "hook_pos_embed")
        HookedRootModule.setup(self)
        self.requires_grad_(False).eval()

        self.task = task
        padding = (f"<{token}>" for token in range(len(vocabulary), config.vocabulary))
        self.vocabulary = (*vocabulary, *padding)
        described = lens_config(config, limits.CONTEXT) | {"model_name": name}
        self._cfg = TransformerBridgeConfig.from_dict(described)

    @property
    def cfg(self) -> Any:
        self._cfg.device, self._cfg.dtype = str(self.W_E.device), self.W_E.dtype
        return self._cfg

    def extra_repr(self) -> str:
        return f"{self.cfg.model_name}: {self.config.parameters:,} parameters"

    def forward(  # type: ignore[override]
        self,
        tokens: Tokens,
        hooks: Hooks | None = None,
        *,
        return_type: Literal["logits", "loss"] | None = "logits",
    ) -> Any:
        """Logits [batch, position, token], or the mean loss on each next token."""
        if return_type not in ("logits", "loss", None):
            raise unknown("return_type", str(return_type), ("logits", "loss"))
        ids = self.to_tokens(tokens)
        logits = super().forward(ids, in_turn(self.active_hooks(), hooks or {}))
        if return_type == "loss":
            return cross_entropy(logits[:, :-1].flatten(0, 1), ids[:, 1:].flatten())
        return logits if return_type else None

    def active_hooks(self) -> dict[str, Hook]:
        active: dict[str, Hook] = {n: p for n, p in self.hook_dict.items() if p.has_hooks()}
        points = self.hook_dict
        if "hook_pos_embed" in active:  # a view of the weights, which a hook may write in
            active["hook_pos_embed"] = lambda x: points["hook_pos_embed"](x.clone())
        if any(points[name].has_hooks("bwd") for name in active):  # the weights are frozen
            active["hook_embed"] = lambda x: points["hook_embed"](x.requires_grad_())
        return active

    def run_with_cache(
        self, *args: Any, return_cache_object: bool = True, **kwargs: Any
    ) -> tuple[Any, Any]:
        output, cache = super().run_with_cache(*args, **kwargs)
        batched = not kwargs.get("remove_batch_dim")
        return output, ActivationCache(cache, self, batched) if return_cache_object else cache

    def get_caching_hooks(self, names_filter: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().get_caching_hooks(self._cached(names_filter), *args, **kwargs)

    def add_caching_hooks(self, names_filter: Any = None, *args: Any, **kwargs: Any) -> Any:
        return super().add_caching_hooks(self._cached(names_filter), *args, **kwargs)

    def _cached(self, wanted: str | Sequence[str] | Callable[[str], bool] | None) -> list[str]:
        """The sites with a copy of the residual for each head are cached by name, or by switch."""
        if wanted is None or callable(wanted):
            switches = {
                "hook_result": self.cfg.use_attn_result,
                "_input": self.cfg.use_split_qkv_input,
                "hook_mlp_in": self.cfg.use_hook_mlp_in,
            }
            off = tuple(ending for ending, on in switches.items() if not on)
            return [n for n in self.hook_dict if not n.endswith(off) and (not wanted or wanted(n))]
        names = [wanted] if isinstance(wanted, str) else list(wanted)
        for name in names:
            if name not in self.hook_dict:
                raise unknown("site", name, self.hook_dict)
        return names

    def set_use_attn_result(self, on: bool) -> None:
        self.cfg.use_attn_result = on

    def set_use_split_qkv_input(self, on: bool) -> None:
        self.cfg.use_split_qkv_input = on

    def set_use_hook_mlp_in(self, on: bool) -> None:
        self.cfg.use_hook_mlp_in = on

    def to_tokens(self, tokens: Tokens, **ignored: Any) -> Tensor:
        """[batch, position]. Text is read token by token, and nothing is put before it."""
        given: Any = tokens.tokens if isinstance(tokens, Batch) else tokens
        if isinstance(given, str):
            given = self._read(given)
        elif isinstance(given, list | tuple):
            given = [self._read(row) if isinstance(row, str) else row for row in given]
        try:
            ids = torch.as_tensor(given if torch.is_tensor(given) else np.array(given))
            ids = ids.to(self.W_E.device)
            ids = ids.reshape(1, -1) if ids.ndim < 2 else ids
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"Tokens must be sequences of one length: {error}.") from error
        if ids.ndim != 2 or ids.is_floating_point() or not ids.numel():
            raise InputError("Tokens must be whole numbers, by batch and position.")
        if ids.min() < 0 or ids.max() >= self.config.vocabulary:
            raise InputError(f"Tokens must be from 0 to {self.config.vocabulary - 1}.")
        return ids.long()

    def _read(self, text: str) -> list[int]:
        ids = {token: index for index, token in enumerate(self.vocabulary)}
        longest_first = "|".join(map(re.escape, sorted(ids, key=len, reverse=True)))
        found = re.findall(rf"{longest_first}|\S", text)
        if stray := next((token for token in found if token not in ids), None):
            raise unknown("token", stray, ids)
        return [ids[token] for token in found]

    def to_single_token(self, text: str) -> int:
        if text not in self.vocabulary:
            raise unknown("token", text, self.vocabulary)
        return self.vocabulary.index(text)

    def to_str_tokens(self, tokens: Tokens, **ignored: Any) -> list[str]:
        return [self.vocabulary[token] for token in self.to_tokens(tokens).flatten().tolist()]

    def to_string(self, tokens: Tokens) -> str:
        return "".join(self.to_str_tokens(tokens))

    def tokens_to_residual_directions(self, tokens: Tensor | int | str) -> Tensor:
        """With the final norm's gain, so that attributions add up to the logits, less its bias."""
        ids = self.to_single_token(tokens) if isinstance(tokens, str) else tokens
        directions: Tensor = self.W_U.T[torch.as_tensor(ids).long()]
        return directions if self.ln_final.weight is None else directions * self.ln_final.weight

    def accumulated_bias(
        self, layer: int, mlp_input: bool = False, include_mlp_biases: bool = True
    ) -> Tensor:
        """What biases have added to the residual before this layer, or before its MLP."""
        total: Tensor = self.b_O[: layer + mlp_input].sum(0)
        if include_mlp_biases and self.config.mlp_width:
            total = total + self.b_out[:layer].sum(0)
        return total
