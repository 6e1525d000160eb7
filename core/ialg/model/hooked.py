"""The same transformer as a TransformerLens `HookedRootModule`.

Each site gets a HookPoint, and only those that hold a hook enter the forward pass. So attention
stays fused unless its pattern is asked for.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from transformer_lens import ActivationCache, HookedRootModule
from transformer_lens.config import TransformerBridgeConfig
from transformer_lens.hook_points import HookPoint

from ialg import limits
from ialg.errors import InputError, unknown
from ialg.model.config import ModelConfig
from ialg.model.lens import lens_config
from ialg.model.transformer import MLP, Attention, Block, Hook, Norm, Sites, Transformer
from ialg.task import Batch, Ints

Tokens = Tensor | Ints | Batch | str | Sequence[str] | Sequence[int] | Sequence[Sequence[int]]


def _add_points(module: nn.Module, *names: str) -> None:
    for name in names:
        module.add_module(f"hook_{name}", HookPoint())


def _bias(linear: nn.Linear) -> Tensor:
    return linear.weight.new_zeros(linear.out_features) if linear.bias is None else linear.bias


class _Norm(Norm):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        _add_points(self, "scale", "normalized")

    def forward(self, x: Tensor, sites: Sites | None = None) -> Tensor:
        return super().forward(x, sites or Sites({}))


def _of_part(part: int, bias: bool) -> Any:
    def view(attn: Attention) -> Tensor:
        whole = _bias(attn.qkv) if bias else attn.qkv.weight
        by_head = torch.unflatten(whole, 0, (3, attn.heads, -1))[part]
        return by_head if bias else by_head.mT

    return property(view)


class _Attention(Attention):
    W_Q, W_K, W_V = (_of_part(part, bias=False) for part in range(3))  # [head, d_model, d_head]
    b_Q, b_K, b_V = (_of_part(part, bias=True) for part in range(3))
    W_O = property(lambda self: self.out.weight.T.unflatten(0, (self.heads, -1)))
    b_O = property(lambda self: _bias(self.out))

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        rotated = ("rot_q", "rot_k") * (config.positions == "rotary")
        _add_points(self, "q", "k", "v", *rotated, "attn_scores", "pattern", "z", "result")


class _MLP(MLP):
    W_in = property(lambda self: self.up.weight.T)
    W_out = property(lambda self: self.down.weight.T)
    b_in = property(lambda self: _bias(self.up))
    b_out = property(lambda self: _bias(self.down))

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        _add_points(self, "pre", "post")


class _Block(Block):
    hook_out_is_single_residual_stream = True  # the logit lens asks

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.ln1, self.attn = _Norm(config), _Attention(config)
        _add_points(self, "resid_pre", "q_input", "k_input", "v_input", "attn_out", "resid_post")
        if config.mlp_width:
            self.ln2, self.mlp = _Norm(config), _MLP(config)
            _add_points(self, "resid_mid", "mlp_out")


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

    def __init__(self, model: Transformer, vocabulary: Sequence[str], name: str = "ialg") -> None:
        """Shares `model`'s weights. `vocabulary` is each token's text."""
        config = model.config
        with torch.device("meta"):
            super().__init__(config)
            self.blocks = nn.ModuleList(_Block(config) for _ in range(config.layers))
            self.ln_final = _Norm(config)
            tied = nn.Linear(config.width, config.vocabulary, bias=False)
        self.load_state_dict(model.state_dict(), assign=True)
        if config.tied:  # TransformerLens asks for one. Unregistered, it adds no key to the state
            tied.weight = self.embed.weight
            object.__setattr__(self, "unembed", tied)
        _add_points(self, "embed", *["pos_embed"] * (config.positions == "learned"))
        HookedRootModule.setup(self)
        self.requires_grad_(False).eval()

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

    def forward(
        self,
        tokens: Tokens,
        hooks: Mapping[str, Hook] | None = None,
        rows: Tensor | None = None,
        kept: Tensor | None = None,
        *,
        return_type: Literal["logits", "loss"] | None = "logits",
    ) -> Any:
        """Logits [batch, position, token], or the mean loss on each next token."""
        if return_type not in ("logits", "loss", None):
            raise unknown("return_type", str(return_type), ("logits", "loss"))
        ids = self.to_tokens(tokens)
        logits = super().forward(ids, self.active_hooks() | dict(hooks or {}), rows, kept)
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
            off = ("hook_result",) * (not self.cfg.use_attn_result)
            off += ("_input",) * (not self.cfg.use_split_qkv_input)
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

    def to_tokens(self, tokens: Tokens, **ignored: Any) -> Tensor:
        """[batch, position]. Text is read token by token, and nothing is put before it."""
        given: Any = tokens.tokens if isinstance(tokens, Batch) else tokens
        if isinstance(given, str):
            given = self._read(given)
        elif isinstance(given, list | tuple):
            given = [self._read(row) if isinstance(row, str) else row for row in given]
        try:
            ids = torch.as_tensor(given, device=self.W_E.device)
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
