"""The sites of a block, in TransformerLens's names, and the hooks of one forward pass."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ialg.model.config import ModelConfig
from ialg.tensor import Tensor

type Hook = Callable[[Tensor], Tensor]
type Hooks = Mapping[str, Hook]


class Site(NamedTuple):
    # `keys` sites reach later positions within their layer, and the others only their own.
    # `output` sites come after attention has mixed the positions.
    stage: Literal["keys", "queries", "output"]
    exists: Callable[[ModelConfig], bool] = lambda config: True


def _rotary(config: ModelConfig) -> bool:
    return config.positions == "rotary"


def _mlp(config: ModelConfig) -> bool:
    return config.mlp_width > 0


BLOCK_SITES = {
    "hook_resid_pre": Site("keys"),
    "hook_q_input": Site("keys"),  # the three inputs are made together
    "hook_k_input": Site("keys"),
    "hook_v_input": Site("keys"),
    "ln1.hook_scale": Site("keys"),
    "ln1.hook_normalized": Site("keys"),
    "attn.hook_q": Site("queries"),
    "attn.hook_k": Site("keys"),
    "attn.hook_v": Site("keys"),
    "attn.hook_rot_q": Site("queries", _rotary),
    "attn.hook_rot_k": Site("keys", _rotary),
    "attn.hook_attn_scores": Site("queries"),
    "attn.hook_pattern": Site("queries"),
    "attn.hook_z": Site("output"),
    "attn.hook_result": Site("output"),
    "hook_attn_out": Site("output"),
    "hook_resid_mid": Site("output", lambda config: _mlp(config) and not config.parallel),
    "hook_mlp_in": Site("output", _mlp),
    "ln2.hook_scale": Site("output", _mlp),
    "ln2.hook_normalized": Site("output", _mlp),
    "mlp.hook_pre": Site("output", _mlp),
    "mlp.hook_pre_linear": Site("output", lambda config: _mlp(config) and config.gated_mlp),
    "mlp.hook_post": Site("output", _mlp),
    "hook_mlp_out": Site("output", _mlp),
    "hook_resid_post": Site("output"),
}


def locate(site: str) -> tuple[int | None, str]:
    """A site's layer, and its name within the block."""
    match = re.fullmatch(r"blocks\.(\d+)\.(.*)", site)
    return (int(match[1]), match[2]) if match else (None, site)


def by_position(site: str, activation: Tensor) -> Tensor:
    """A view that is [sequence, position, ...]. Only scores and patterns have their heads first."""
    heads_first = site.endswith(("hook_pattern", "hook_attn_scores"))
    return activation.transpose(1, 2) if heads_first else activation


def in_turn(*tables: Hooks) -> dict[str, Hook]:
    """The hooks of several tables. Where they share a site, the earlier table's runs first."""

    def chained(first: Hook, second: Hook) -> Hook:
        return lambda activation: second(first(activation))

    hooks: dict[str, Hook] = {}
    for table in tables:
        for site, hook in table.items():
            hooks[site] = chained(hooks[site], hook) if site in hooks else hook
    return hooks


@dataclass(frozen=True)
class Sites:
    """The hooks of one forward pass, as one module sees them."""

    hooks: Hooks
    prefix: str = ""

    def __call__(self, name: str, activation: Tensor) -> Tensor:
        hook = self.hooks.get(self.prefix + name)
        return activation if hook is None else hook(activation)

    def wants(self, *names: str) -> bool:
        return any(self.prefix + name in self.hooks for name in names)

    def inside(self, module: str) -> Sites:
        # Without hooks every block gets the same Sites, and so they share one compiled graph.
        return Sites(self.hooks, f"{self.prefix}{module}.") if self.hooks else self


NO_HOOKS = Sites({})
