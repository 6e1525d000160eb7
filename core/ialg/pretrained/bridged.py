"""A Hugging Face model of another layout than ours, through TransformerLens's hooks.

What a site or a weight means varies among layouts. So each is checked on a sample the first time
that it is used, and refused unless it means what it does in our own Transformer.
"""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from ialg.errors import InputError
from ialg.model.sites import Hook, Hooks, in_turn, locate
from ialg.pretrained.language import Language
from ialg.probes.engine.model import Model, Projections, Shape, Unembedding
from ialg.probes.engine.trace import recorders

_INPUTS = ("hook_q_input", "hook_k_input", "hook_v_input")
_PATTERN = "attn.hook_pattern"
_SAMPLE = (2, 7)  # sequences and positions
_AXES = {  # of each site that is offered, after the sequence's
    **dict.fromkeys(("hook_resid_pre", "hook_resid_mid", "hook_resid_post"), "position width"),
    **dict.fromkeys(("hook_attn_out", "hook_mlp_in", "hook_mlp_out"), "position width"),
    **dict.fromkeys(_INPUTS, "position head width"),
    **dict.fromkeys((f"attn.hook_{name}" for name in "qkvz"), "position head other"),
    **dict.fromkeys(("mlp.hook_pre", "mlp.hook_post"), "position neuron"),
    _PATTERN: "head position position",
}


@dataclass(frozen=True, eq=False)
class _WithGains(Projections):
    """Its weights include the gains of the norms on queries and keys, which follow their sites."""

    plain: Projections = field(kw_only=True)

    def at_sites(self) -> Projections:
        return self.plain

    def __call__(self, residual: Tensor, route: int, head: int) -> Tensor:
        return self.plain(residual, route, head)


class Bridged(Model):
    task: Language

    def __init__(self, bridge: Any, key: str, task: Language) -> None:
        c = bridge.cfg
        self.bridge = bridge.requires_grad_(False)
        self.key, self.task = key, task
        self.device = device = str(bridge.original_model.device)
        self.rotary = c.positional_embedding_type == "rotary"
        self._layout = c.architecture
        self._points = set(bridge.hook_dict)
        self._samples: dict[str, list[Tensor]] = {}
        self._tokens = torch.arange(3, 3 + _SAMPLE[0] * _SAMPLE[1], device=device).view(_SAMPLE)
        with torch.no_grad():
            self._logits = self._run(self._tokens, {})
        self.shape = Shape(
            c.n_layers, c.n_heads, c.d_model, c.d_vocab, not c.attn_only, c.parallel_attn_mlp
        )
        if device != "cpu":
            self.chunk_tokens = self.shape.gpu_chunk_tokens

    def forward(self, tokens: Tensor, hooks: Hooks, last: bool) -> Tensor:
        self.task.check_length(tokens.shape[1])
        checked = {site: self._checked(site, hook) for site, hook in hooks.items()}
        if last:  # the unembedding is much of a small model's work
            checked["unembed.hook_in"] = lambda x: x[:, -1:]
        return self._run(tokens, checked)

    def _run(self, tokens: Tensor, hooks: Hooks) -> Tensor:
        bridge, hooks = self.bridge, self._with_mlp_inputs(hooks)
        try:  # these sites slow every pass, so they are on only while they are hooked
            if any(site.endswith(_INPUTS) for site in hooks):
                bridge.set_use_split_qkv_input(True)
            if any(site.endswith("hook_mlp_in") for site in hooks):
                bridge.set_use_hook_mlp_in(True)
            attached = [(site, partial(_call, hook)) for site, hook in hooks.items()]
            logits: Tensor = bridge.run_with_hooks(tokens, fwd_hooks=attached)
        finally:
            bridge.cfg.use_split_qkv_input = bridge.cfg.use_hook_mlp_in = False
        return logits

    def _with_mlp_inputs(self, hooks: Hooks) -> Hooks:
        """In GPT-J, Phi and Cohere one norm serves attention and the MLP, so the bridge has no
        `hook_mlp_in`. There the MLP is given its own copy of the stream, through that norm.
        """
        hooks = dict(hooks)
        for site in [site for site in hooks if site.endswith("hook_mlp_in")]:
            prefix = site.removesuffix("hook_mlp_in")
            block = self.bridge.get_submodule(prefix.rstrip("."))
            if self.bridge.cfg.parallel_attn_mlp and getattr(block, "ln2", None) is None:
                hooks = in_turn(hooks, _own_input(prefix, block.ln1, hooks.pop(site)))
        return hooks

    def _checked(self, site: str, hook: Hook) -> Hook:
        layer, name = locate(site)
        if layer is None or name not in _AXES or not self._offers(name):
            raise InputError(f"This model ({self._layout}) has no site {site}.")
        if name == "hook_resid_mid" or (name == _PATTERN and not self._pattern_is_used):
            return partial(self._read_only, site, hook)
        return hook

    def _read_only(self, site: str, hook: Hook, activation: Tensor) -> Tensor:
        if hook(activation) is not activation:
            raise InputError(f"In this model ({self._layout}), {site} can be read but not changed.")
        return activation

    def _offers(self, name: str) -> bool:
        """Whether every layer has this site, with the axes that it has in ours."""
        if name == "hook_resid_mid" and not self._stream_adds_up:
            return False
        sizes = {"position": _SAMPLE[1], "head": self.shape.heads, "width": self.shape.width}
        axes, seen = _AXES[name].split(), self._sample(name)
        return bool(seen) and all(
            x.ndim == 1 + len(axes)
            and all(
                sizes.get(axis, size) == size for axis, size in zip(axes, x.shape[1:], strict=True)
            )
            # A mixture of experts has its output where its neurons should be.
            and not ("neuron" in axes and x.shape[-1] == self.shape.width)
            for x in seen
        )

    def _sample(self, name: str) -> list[Tensor]:
        """Each layer's activation. Empty if a layer lacks it, or hooking it changes the logits."""
        if name not in self._samples:
            sites = [f"blocks.{layer}.{name}" for layer in range(self.shape.layers)]
            seen: list[Tensor] = []

            def keep(activation: Tensor) -> Tensor:
                seen.append(activation)
                return activation

            try:
                with torch.no_grad():
                    logits = self._run(self._tokens, dict.fromkeys(sites, keep))
                sound = len(seen) == len(sites) and close(logits, self._logits)
            except KeyError, ValueError, NotImplementedError:  # how the bridge refuses a site
                sound = False
            self._samples[name] = seen if sound else []
        return self._samples[name]

    @cached_property
    def _pattern_is_used(self) -> bool:
        """Where the bridge leaves attention to the original module, it shows a copy."""
        with torch.no_grad(), warnings.catch_warnings(action="ignore"):
            without = self._run(self._tokens, {f"blocks.0.{_PATTERN}": torch.zeros_like})
        return not torch.equal(without, self._logits)

    @cached_property
    def _stream_adds_up(self) -> bool:
        """It does not where a norm follows each sum, as in GPT-1 and OPT-350m."""
        terms = [
            "hook_resid_pre",
            "hook_attn_out",
            *(["hook_mlp_out"] if self.shape.has_mlps else []),
        ]
        if not all(map(self._offers, [*terms, "hook_resid_post"])):
            return False
        sums = (torch.stack(each).sum(0) for each in zip(*map(self._sample, terms), strict=True))
        return _all_close(sums, self._sample("hook_resid_post"))

    @cached_property
    def _heads_add_up(self) -> bool:
        """They do not where a norm follows attention, as in Gemma 2 and OLMo 2."""
        if not (self._stream_adds_up and self._offers("attn.hook_z")):
            return False
        outputs = map(self._output, range(self.shape.layers))
        written = (
            z.flatten(2) @ weight.flatten(0, 1) + bias
            for z, (weight, bias) in zip(self._sample("attn.hook_z"), outputs, strict=True)
        )
        return _all_close(written, self._sample("hook_attn_out"))

    def _refusal(self, how: str) -> InputError:
        return InputError(
            f"This model ({self._layout}) {how}, so its circuits cannot be read from its weights. "
            "Attention, ablation and patching work."
        )

    def _require_plain_heads(self) -> None:
        if not self._stream_adds_up:
            raise self._refusal("has a residual stream that is not the sum of its layers' outputs")
        if not self._heads_add_up:
            raise self._refusal("changes its heads' output before adding it to the residual stream")

    def attention_output(self, layer: int) -> tuple[Tensor, Tensor]:
        self._require_plain_heads()
        return self._output(layer)

    def _output(self, layer: int) -> tuple[Tensor, Tensor]:
        attention = self.bridge.blocks[layer].attn
        weight, bias = attention.W_O, attention.b_O
        return weight, weight.new_zeros(self.shape.width) if bias is None else bias

    @torch.no_grad()
    def attention_input(self, layer: int) -> Projections:
        self._require_plain_heads()
        if not all(self._offers(f"attn.hook_{route}") for route in "qkv"):
            raise self._refusal("does not give each head its own queries, keys and values")
        block, c = self.bridge.blocks[layer], self.bridge.cfg
        weight = torch.stack([getattr(block.attn, f"W_{route}") for route in "QKV"])
        none = torch.zeros_like(weight[0, :, 0])
        biases = (getattr(block.attn, f"b_{route}") for route in "QKV")
        bias = torch.stack([none if b is None else b for b in biases])
        plain = Projections.folded(weight, bias, *self._norm(block.ln1), c.eps, not c.uses_rms_norm)
        made = (self._on_sample(plain, layer, route) for route in range(3))
        if not _all_close(made, (self._sample(f"attn.hook_{route}")[layer] for route in "qkv")):
            raise self._refusal("makes its queries, keys or values in another way than ours")
        return self._with_gains(plain, layer)

    def _with_gains(self, plain: Projections, layer: int) -> Projections:
        """Qwen3 norms each query and key. The gain is a weight, and the scale is not."""
        attention = self.bridge.blocks[layer].attn
        norms = [getattr(attention, f"{route}_norm", None) for route in "qk"]
        if None in norms:
            return plain
        gains = torch.ones_like(plain.bias)
        for route, norm in enumerate(norms):
            gains[route] = (self._norm(norm)[0] * gains[route].flatten(0, -2)).view_as(gains[route])
        gained = replace(plain, weight=plain.weight * gains[:, :, None], bias=plain.bias * gains)
        for route, name in enumerate("qk"):
            ours, normed = (
                self._on_sample(gained, layer, route),
                self._sample(f"attn.hook_{name}_normed"),
            )
            if not (normed and close(_directions(ours), _directions(_like(normed[layer], ours)))):
                raise self._refusal("norms its queries and keys in a way that weights cannot hold")
        return _WithGains(gained.weight, gained.bias, plain.epsilon, plain.centres, plain=plain)

    def _on_sample(self, projections: Projections, layer: int, route: int) -> Tensor:
        residual = self._sample("hook_resid_pre")[layer]
        return torch.stack([projections(residual, route, h) for h in range(self.shape.heads)], 2)

    @cached_property
    def embedding(self) -> Tensor:
        weight: Tensor = self.bridge.W_E
        if self._offers("hook_resid_pre") and weight.shape[1] == self.shape.width:
            # The difference between two sequences leaves out the positions' embedding.
            rows, entering = weight[self._tokens].diff(dim=0), self._sample("hook_resid_pre")[0]
            if scale := _scale(rows, entering.diff(dim=0)):
                return scale * weight
        raise self._refusal("changes its embeddings before the first layer")

    @cached_property
    def unembedding(self) -> Unembedding:
        bridge = self.bridge
        if self._offers("hook_resid_post") and "ln_final.hook_in" in self._points:
            gain, shift = self._norm(bridge.ln_final)
            bias = bridge.b_U if shift is None else bridge.b_U + shift @ bridge.W_U
            matrix = bridge.W_U if gain is None else gain[:, None] * bridge.W_U
            plain = Unembedding(matrix, bias, bridge.cfg.eps, not bridge.cfg.uses_rms_norm)
            # Cohere and Granite multiply their logits by a constant.
            if scale := _scale(plain(self._sample("hook_resid_post")[-1]), self._logits):
                return replace(plain, matrix=scale * matrix, bias=scale * bias)
        raise self._refusal("does not make its logits by a norm and a matrix alone")

    def _norm(self, norm: Any) -> tuple[Any, Tensor | None]:
        gain, shift = (getattr(norm.original_component, name, None) for name in ("weight", "bias"))
        if gain is not None and self.bridge.cfg.rmsnorm_uses_offset:
            gain = gain + 1
        return gain, shift


def _own_input(block: str, norm: Any, hook: Hook) -> Hooks:
    seen: dict[str, Tensor] = {}
    stream = f"{block}hook_resid_pre"
    return recorders([stream], seen, False) | {
        f"{block}mlp.hook_in": lambda _: norm.original_component(hook(seen[stream]))
    }


def _call(function: Hook, activation: Tensor, hook: Any) -> Tensor:
    return function(activation)


def close(found: Tensor, wanted: Tensor) -> bool:
    """Whether two tensors differ by no more than float32's rounding through a deep model."""
    return found.shape == wanted.shape and bool((found - wanted).norm() <= 1e-3 * wanted.norm())


def _all_close(found: Iterable[Tensor], wanted: Iterable[Tensor]) -> bool:
    return all(close(*both) for both in zip(found, wanted, strict=True))


def _scale(found: Tensor, wanted: Tensor) -> float | None:
    """The constant that makes one tensor the other, if there is one."""
    scale = float((found * wanted).sum() / found.square().sum())
    return scale if close(scale * found, wanted) else None


def _directions(vectors: Tensor) -> Tensor:
    return torch.nn.functional.normalize(vectors, dim=-1)


def _like(activation: Tensor, by_position: Tensor) -> Tensor:
    """The bridge shows normed queries and keys with their heads first."""
    return activation if activation.shape == by_position.shape else activation.transpose(1, 2)
