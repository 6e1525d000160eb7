"""A decoder-only transformer whose activations have TransformerLens's site names.

Hooks are an argument of the forward pass and never state, so none can be left on.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ialg.errors import InputError
from ialg.model import compiled
from ialg.model.attention import Toll, attend, visible
from ialg.model.config import ModelConfig

Hook = Callable[[Tensor], Tensor]
EPSILON = 1e-5


@dataclass(frozen=True)
class Sites:
    """The hooks of one forward pass, as one module sees them."""

    hooks: Mapping[str, Hook]
    prefix: str = ""

    def __call__(self, name: str, activation: Tensor) -> Tensor:
        hook = self.hooks.get(self.prefix + name)
        return activation if hook is None else hook(activation)

    def wants(self, *names: str) -> bool:
        return any(self.prefix + name in self.hooks for name in names)

    def inside(self, module: str) -> "Sites":
        # Without hooks every block gets the same Sites, and so they share one compiled graph.
        return Sites(self.hooks, f"{self.prefix}{module}.") if self.hooks else self


class Norm(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        gains, biases = config.norm_gains, config.norm_gains and config.biases == "all"
        self.weight = nn.Parameter(torch.ones(config.width)) if gains else None
        self.bias = nn.Parameter(torch.zeros(config.width)) if biases else None

    def forward(self, x: Tensor, sites: Sites) -> Tensor:
        if not sites.wants("hook_scale", "hook_normalized"):
            return functional.layer_norm(x, x.shape[-1:], self.weight, self.bias, EPSILON)
        x = x - x.mean(-1, keepdim=True)
        scale = sites("hook_scale", (x.square().mean(-1, keepdim=True) + EPSILON).sqrt())
        return self.affine(sites("hook_normalized", x / scale))

    def affine(self, x: Tensor) -> Tensor:
        x = x if self.weight is None else x * self.weight
        return x if self.bias is None else x + self.bias


def rotation(config: ModelConfig, positions: int, device: torch.device) -> Tensor | None:
    """[2, position, 1, d_head]: what multiplies each coordinate, and its partner in the pair."""
    if config.positions != "rotary":
        return None
    pairs = torch.arange(config.head_width, device=device) // 2
    rates = config.rotary_base ** (-2 * pairs / max(config.rotary_dims, 1))
    angles = torch.arange(positions, device=device)[:, None] * (
        rates * (2 * pairs < config.rotary_dims)
    )
    signs = torch.arange(config.head_width, device=device) % 2 * 2 - 1
    return torch.stack([angles.cos(), angles.sin() * signs])[:, :, None]


def rotate(x: Tensor, turn: Tensor) -> Tensor:
    """Turn adjacent pairs of [batch, position, head, d_head] by their position's angles."""
    if torch.compiler.is_compiling():
        return cast(Tensor, compiled.Rotate.apply(x, turn))  # type: ignore[no-untyped-call]
    pairs = torch.view_as_complex(torch.unflatten(x.float(), -1, (-1, 2)))
    turned = pairs * torch.complex(turn[0, ..., 1::2], turn[1, ..., 1::2])
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def relu(x: Tensor) -> Tensor:
    if torch.compiler.is_compiling():
        return cast(Tensor, compiled.Relu.apply(x))  # type: ignore[no-untyped-call]
    return x.relu()


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.toll: Toll | None = None  # the trainer's. It changes gradients, and no activation
        self.qkv = nn.Linear(config.width, 3 * config.width, config.biases != "none")
        self.out = nn.Linear(config.width, config.width, config.biases == "all")
        self.smear = nn.Parameter(torch.zeros(config.heads, 1)) if config.smeared_keys else None

    def project(self, part: int, x: Tensor, table: Tensor | None) -> Tensor:
        """Queries (0), keys (1) or values (2), from one input or from an input for each head.

        With a `table` of all possible inputs, x picks among them, as one-hot vectors.
        """
        weight = self.qkv.weight.chunk(3)[part]
        bias: Tensor | None = None if self.qkv.bias is None else self.qkv.bias.chunk(3)[part]
        if table is not None:
            weight, bias = functional.linear(table, weight, bias).T, None
        if x.ndim == 3:
            return torch.unflatten(functional.linear(x, weight, bias), -1, (self.heads, -1))
        y = torch.einsum("bphd,hed->bphe", x, torch.unflatten(weight, 0, (self.heads, -1)))
        return y if bias is None else y + bias.view(self.heads, -1)

    def forward(
        self,
        inputs: list[Tensor],
        turn: Tensor | None,
        rows: Tensor | None,
        sites: Sites,
        table: Tensor | None,
    ) -> Tensor:
        q, k, v = (  # [batch, position, head, d_head]
            sites(f"hook_{name}", self.project(part, inputs[part], table))
            for part, name in enumerate("qkv")
        )
        if self.smear is not None:
            previous = torch.cat([k[:, :1], k[:, :-1]], 1)
            k = (previous + self.smear.sigmoid() * (k - previous)).to(k.dtype)
        if turn is not None:
            q = sites(
                "hook_rot_q", rotate(q, turn if rows is None else compiled.take(turn, 1, rows))
            )
            k = sites("hook_rot_k", rotate(k, turn))

        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        if sites.wants("hook_attn_scores", "hook_pattern"):
            keys = k.shape[2]
            seen = visible(torch.arange(keys, device=k.device) if rows is None else rows, keys)
            scores = (q * q.shape[-1] ** -0.5 @ k.mT).masked_fill(~seen, -torch.inf)
            z = sites("hook_pattern", sites("hook_attn_scores", scores).softmax(-1)) @ v
        else:
            z = attend(q, k, v, rows, self.toll)
        z = sites("hook_z", z.transpose(1, 2))

        if not sites.wants("hook_result"):
            return functional.linear(z.flatten(2), self.out.weight, self.out.bias)
        weight = torch.unflatten(self.out.weight, 1, (self.heads, -1))
        by_head = torch.einsum("bphe,dhe->bphd", z, weight)
        total = sites("hook_result", by_head).sum(2)
        return total if self.out.bias is None else total + self.out.bias


class MLP(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.up = nn.Linear(config.width, config.mlp_width, config.biases == "all")
        self.down = nn.Linear(config.mlp_width, config.width, config.biases == "all")
        self.activation = functional.gelu if config.activation == "gelu" else relu

    def forward(self, x: Tensor, sites: Sites) -> Tensor:
        hidden = sites("hook_post", self.activation(sites("hook_pre", self.up(x))))
        return functional.linear(hidden, self.down.weight, self.down.bias)


class Lookup(NamedTuple):
    """The first layer's input, where it depends on the token alone: few rows to project."""

    picks: Tensor  # [batch, position, token], one-hot
    table: Tensor  # [token, width]


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.ln1 = Norm(config)
        self.attn = Attention(config)
        self.ln2 = Norm(config) if config.mlp_width else None
        self.mlp = MLP(config) if config.mlp_width else None

    def forward(
        self,
        x: Tensor,
        turn: Tensor | None,
        rows: Tensor | None,
        sites: Sites,
        lookup: Lookup | None = None,
        kept: Tensor | None = None,
    ) -> Tensor:
        """With `rows`, every position gives keys and values, and only those positions go on."""
        x, table = sites("hook_resid_pre", x), None
        if sites.wants("hook_q_input", "hook_k_input", "hook_v_input"):
            each = x[:, :, None].expand(-1, -1, self.attn.heads, -1)
            inputs = [
                self.ln1(sites(f"hook_{name}_input", each.clone()), sites.inside("ln1"))
                for name in "qkv"
            ]
        elif lookup is not None:
            inputs, table = [lookup.picks] * 3, self.ln1(lookup.table, sites)
        else:
            inputs = [self.ln1(x, sites.inside("ln1"))] * 3
        if rows is not None:
            x = compiled.take(x, 1, rows)
            again = not sites.hooks and lookup is None  # cheaper than selecting, going backward
            inputs[0] = self.ln1(x, sites) if again else compiled.take(inputs[0], 1, rows)
        x = x if kept is None else x * kept[..., None]
        x = x + sites("hook_attn_out", self.attn(inputs, turn, rows, sites.inside("attn"), table))
        if self.mlp is not None and self.ln2 is not None:
            x = sites("hook_resid_mid", x)
            hidden = self.mlp(self.ln2(x, sites.inside("ln2")), sites.inside("mlp"))
            x = x + sites("hook_mlp_out", hidden)
        return sites("hook_resid_post", x)


def _table(rows: int, width: int) -> nn.Embedding:
    # Given no weight, torch draws one, which on the meta device imports its whole compiler.
    return nn.Embedding(rows, width, _weight=torch.zeros(rows, width))


class Transformer(nn.Module):
    """Made without values: call `ialg.model.init.initialise`, or load a checkpoint."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        learned = config.positions == "learned"
        with torch.random.fork_rng(devices=[]):  # torch's layers draw from the global generator
            self.embed = _table(config.vocabulary, config.width)
            self.pos_embed = _table(config.context, config.width) if learned else None
            self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
            self.ln_final = Norm(config)
            self.unembed = (
                None if config.tied else nn.Linear(config.width, config.vocabulary, bias=False)
            )

    def forward(
        self,
        tokens: Tensor,
        hooks: Mapping[str, Hook] | None = None,
        rows: Tensor | None = None,
        kept: Tensor | None = None,
    ) -> Tensor:
        """Logits [batch, position, token]. The last layer computes only `rows`, if given.

        Where `kept` [batch, row] is 0, the last attention's output replaces the residual stream.
        """
        sites = Sites(hooks or {})
        x = self.embedding(tokens, sites)
        turn = rotation(self.config, tokens.shape[1], tokens.device)
        # Without rows all blocks share one compiled graph, which saves more than a lookup does.
        lookup = None if hooks or rows is None else self._lookup(tokens)
        for layer, block in enumerate(self.blocks):
            its_rows, its_kept = (rows, kept) if block is self.blocks[-1] else (None, None)
            x = block(x, turn, its_rows, sites.inside(f"blocks.{layer}"), lookup, its_kept)
            lookup = None
        return self.logits(x, sites)

    def _lookup(self, tokens: Tensor) -> Lookup | None:
        table = self.embed.weight
        if self.pos_embed is not None or 2 * len(table) > self.config.width:
            return None
        picks = torch.eye(len(table), dtype=table.dtype, device=table.device)
        return Lookup(functional.embedding(tokens, picks), table)

    def embedding(self, tokens: Tensor, sites: Sites) -> Tensor:
        x = sites("hook_embed", self.embed(tokens))
        if self.pos_embed is None:
            return x
        if tokens.shape[1] > self.config.context:
            raise InputError(
                f"This model has learned {self.config.context:,} positions, "
                f"and the sequence has {tokens.shape[1]:,} tokens."
            )
        return x + sites("hook_pos_embed", self.pos_embed.weight[: tokens.shape[1]].expand_as(x))

    def logits(self, x: Tensor, sites: Sites) -> Tensor:
        weight = (self.embed if self.unembed is None else self.unembed).weight
        return functional.linear(self.ln_final(x, sites.inside("ln_final")), weight)
