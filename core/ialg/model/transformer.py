"""A decoder-only transformer whose activations have TransformerLens's site names.

Hooks are an argument of the forward pass and never state, so none can be left on.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from ialg.errors import InputError
from ialg.model import compiled
from ialg.model.attention import Attention, KVCache, Lookup
from ialg.model.config import ModelConfig
from ialg.model.linear import Linear, linear
from ialg.model.parts import Pattern
from ialg.model.rotary import rotary_table
from ialg.model.sites import NO_HOOKS, Hooks, Sites
from ialg.model.tricks import LayerTraining, Training

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


class Norm(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.centres = config.norm == "layer"  # LayerNorm subtracts the mean, and RMSNorm does not
        self.epsilon = config.norm_epsilon
        gains, biases = config.norm_gains, config.norm_gains and config.biases == "all"
        self.weight = nn.Parameter(torch.ones(config.width)) if gains else None
        self.bias = nn.Parameter(torch.zeros(config.width)) if biases else None

    def forward(self, x: Tensor, sites: Sites = NO_HOOKS) -> Tensor:
        if self.centres and not sites.wants("hook_scale", "hook_normalized"):
            # Without gains, torch's kernel for the CPU takes two thirds longer.
            gains = x.new_ones(x.shape[-1]) if self.weight is None else self.weight
            return functional.layer_norm(x, x.shape[-1:], gains, self.bias, self.epsilon)
        if self.centres:
            x = x - x.mean(-1, keepdim=True)
        scale = sites("hook_scale", (x.square().mean(-1, keepdim=True) + self.epsilon).sqrt())
        x = sites("hook_normalized", x / scale)
        x = x if self.weight is None else x * self.weight
        return x if self.bias is None else x + self.bias


class MLP(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        biases = config.biases == "all"
        self.up = Linear(config.width, config.mlp_width, biases)
        self.down = Linear(config.mlp_width, config.width, biases)
        self.gate = Linear(config.width, config.mlp_width, biases) if config.gated_mlp else None
        self.activation = config.activation

    def forward(self, x: Tensor, sites: Sites, training: LayerTraining | None = None) -> Tensor:
        activate = _ACTIVATIONS[self.activation]
        if self.activation == "relu" and training is not None and torch.compiler.is_compiling():
            activate = compiled.Relu.apply
        if self.gate is None:
            hidden = activate(sites("hook_pre", self.up(x)))
        else:
            gate = activate(sites("hook_pre", self.gate(x)))
            hidden = gate * sites("hook_pre_linear", self.up(x))
        return cast(Tensor, self.down(sites("hook_post", hidden)))


class Block(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.parallel = config.parallel
        self.ln1 = Norm(config)
        self.attn = Attention(config)
        self.ln2 = Norm(config) if config.mlp_width else None
        self.mlp = MLP(config) if config.mlp_width else None

    def forward(
        self,
        x: Tensor,
        rotary: Tensor | None,
        sites: Sites,
        cache: KVCache | None = None,
        z: Tensor | None = None,
        last: bool = False,
        lookup: Lookup | None = None,
        training: LayerTraining | None = None,
    ) -> Tensor:
        """Given the heads' outputs `z`, attention is not computed again.

        With `last`, or the trainer's rows, every position gives keys and values, and only those
        positions go on.
        """
        rows = None if training is None else training.rows

        def going_on(every: Tensor) -> Tensor:
            if rows is not None:
                return compiled.take(every, 1, rows)
            return every[:, -1:] if last else every

        every = sites("hook_resid_pre", x)
        x = going_on(every)
        if z is None:
            inputs, table = self._attention_inputs(every, sites, lookup)
            if rows is not None and table is None and not sites.hooks:
                inputs[0] = self.ln1(x)  # cheaper than selecting the rows, going backward
            else:
                inputs[0] = going_on(inputs[0])
            z = self.attn(inputs, rotary, sites.inside("attn"), cache, table, training)
        if training is not None and training.residual_mask is not None:
            x = x * training.residual_mask[..., None]
        out = x + sites("hook_attn_out", self.attn.write(z, sites.inside("attn")))
        if self.mlp is not None and self.ln2 is not None:
            if not self.parallel:
                x = out = sites("hook_resid_mid", out)
            if sites.wants("hook_mlp_in"):
                x = sites("hook_mlp_in", x.clone())  # a hook may write in it
            hidden = self.mlp(self.ln2(x, sites.inside("ln2")), sites.inside("mlp"), training)
            out = out + sites("hook_mlp_out", hidden)
        return sites("hook_resid_post", out)

    def _attention_inputs(
        self, x: Tensor, sites: Sites, lookup: Lookup | None
    ) -> tuple[list[Tensor], Tensor | None]:
        """What the queries, keys and values read, and the table if they pick from one."""
        if lookup is not None:
            return [lookup.picks] * 3, self.ln1(lookup.table)
        names, norm_sites = ("hook_q_input", "hook_k_input", "hook_v_input"), sites.inside("ln1")
        if not sites.wants(*names):
            return [self.ln1(x, norm_sites)] * 3, None
        each = x[:, :, None].expand(-1, -1, self.attn.heads, -1)
        read = (sites(name, each.clone()) if sites.wants(name) else x for name in names)
        return [self.ln1(one, norm_sites) for one in read], None


def _table(rows: int, width: int) -> nn.Embedding:
    # A plain Embedding draws its weights, which on the meta device imports torch's whole compiler.
    return nn.Embedding.from_pretrained(torch.zeros(rows, width), freeze=False)  # type: ignore[no-untyped-call,no-any-return]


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
                None if config.tied else Linear(config.width, config.vocabulary, bias=False)
            )

    def forward(
        self,
        tokens: Tensor,
        hooks: Hooks | None = None,
        *,
        last: bool = False,
        training: Training | None = None,
    ) -> Tensor:
        """Logits [batch, position, token]. With `last`, the last layer computes one position."""
        sites = Sites(hooks or {})
        # Without rows all blocks share one compiled graph, which saves more than a lookup does.
        looks_up = not hooks and training is not None and training.rows is not None
        lookup = self.lookup(tokens) if looks_up else None
        x = self.embedding(tokens, sites)
        x = self.run_blocks(x, sites, last=last, lookup=lookup, training=training)
        return self.logits(x, sites)

    @property
    def clamps(self) -> dict[tuple[int, int], Pattern]:
        return {
            (layer, head): pattern
            for layer, block in enumerate(self.blocks)
            for head, pattern in cast(Block, block).attn.clamps
        }

    def clamp(self, clamps: Mapping[tuple[int, int], Pattern]) -> None:
        """Fix the patterns of these heads, by layer and head. Their queries or keys are zero."""
        for layer, block in enumerate(self.blocks):
            own = ((head, pattern) for (at, head), pattern in clamps.items() if at == layer)
            cast(Block, block).attn.clamps = tuple(own)

    def embedding(self, tokens: Tensor, sites: Sites = NO_HOOKS) -> Tensor:
        x = sites("hook_embed", self.embed(tokens))
        if self.pos_embed is None:
            return x
        if tokens.shape[1] > self.config.context:
            raise InputError(
                f"This model has learned {self.config.context:,} positions, "
                f"and the sequence has {tokens.shape[1]:,} tokens."
            )
        return x + sites("hook_pos_embed", self.pos_embed.weight[: tokens.shape[1]].expand_as(x))

    def run_blocks(
        self,
        x: Tensor,
        sites: Sites,
        layers: range | None = None,
        *,
        caches: Mapping[int, KVCache] | None = None,
        z: Tensor | None = None,
        last: bool = False,
        lookup: Lookup | None = None,
        training: Training | None = None,
    ) -> Tensor:
        """The residual stream after `layers`. x holds the positions that follow the caches'.

        `z` and `lookup` are those of the first of the layers, and `last` binds the model's last.
        """
        caches, count = caches or {}, x.shape[1]
        some = next(iter(caches.values()), KVCache())
        steps = torch.arange(1 if some.alternatives else count, device=x.device)
        rotary = rotary_table(self.config, some.length + steps)
        for layer in range(self.config.layers) if layers is None else layers:
            final = layer == self.config.layers - 1
            x = self.blocks[layer](
                x,
                rotary,
                sites.inside(f"blocks.{layer}"),
                caches.get(layer),
                z,
                last and final,
                lookup,
                None if training is None else training.of_layer(layer, final),
            )
            z = lookup = None
        return x

    def logits(self, x: Tensor, sites: Sites = NO_HOOKS) -> Tensor:
        x = self.ln_final(x, sites.inside("ln_final"))
        if self.unembed is None:
            return linear(x, self.embed.weight)
        return cast(Tensor, self.unembed(x))

    def lookup(self, tokens: Tensor) -> Lookup | None:
        """The first layer's input as picks from the embedding, where that spares work."""
        table = self.embed.weight
        if self.pos_embed is not None or 2 * len(table) > self.config.width:
            return None
        picks = torch.eye(len(table), dtype=table.dtype, device=table.device)
        return Lookup(functional.embedding(tokens, picks), table)
