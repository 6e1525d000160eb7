"""A chunk of sequences in a model, by whole forward passes with hooks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from ialg.errors import InputError
from ialg.lazy import Tensor, torch
from ialg.probes.engine.interventions import Edit, attention_site

Hook = Callable[[Tensor], Tensor]
Variant = Sequence[Edit]


def last_position(site: str, activation: Tensor) -> Tensor:
    """A copy of the last position alone, with its axis kept."""
    by_head_first = site.endswith(("hook_pattern", "hook_attn_scores"))
    return (activation[:, :, -1:] if by_head_first else activation[:, -1:]).clone()


def hooks_for(edits: Variant) -> dict[str, Hook]:
    def edited(here: list[Edit], activation: Tensor) -> Tensor:
        activation = activation.clone()
        for edit in here:
            edit.write(activation)
        return activation

    by_site = defaultdict(list)
    for edit in edits:
        by_site[edit.intervention.site].append(edit)
    return {site: partial(edited, here) for site, here in by_site.items()}


@dataclass(frozen=True, eq=False)
class Tail:
    """The rest of a model after one site at the last position, as a function with gradients."""

    function: Callable[..., Tensor]  # of the activation, `later`, and each tensor in `state`
    state: tuple[Tensor, ...]  # each [sequence, ...]

    def __call__(self, activation: Tensor, later: Mapping[int, Hook] | None = None) -> Tensor:
        """Logits [sequence, token], from the activation [sequence, d_model].

        `later` changes the same site in later layers.
        """
        return self.function(activation, later or {}, *self.state)


class Trace:
    """It runs the model when asked, and keeps what the intact pass has shown."""

    def __init__(
        self, forward: Callable[[Tensor, Mapping[str, Hook], bool], Tensor], tokens: Tensor
    ) -> None:
        self.tokens = tokens
        self._forward = forward
        self._seen: dict[tuple[str, bool], Tensor] = {}

    def read(self, sites: Collection[str], last: bool, edits: Variant = ()) -> dict[str, Tensor]:
        """Activations, after any edits to them. The site `logits` is the model's output."""
        if edits:
            return self._record(sites, last, edits)
        if missing := [site for site in sites if (site, last) not in self._seen]:
            self._seen |= {(site, last): x for site, x in self._record(missing, last, ()).items()}
        return {site: self._seen[site, last] for site in sites}

    def logits(self, variants: Sequence[Variant], last: bool) -> Iterator[Tensor]:
        """Each variant's logits [sequence, position, token]. If `last`, there is one position."""
        for edits in variants:
            if last:
                yield self.read(["logits"], last, edits)["logits"]
            else:
                yield self._record(["logits"], last, edits)["logits"]

    def tail(self, layer: int) -> Tail:
        """The model after this layer's attention output."""
        forward = self._forward

        def at_last(change: Hook, x: Tensor) -> Tensor:
            return torch.cat([x[:, :-1], change(x[:, -1])[:, None]], 1)

        def rest(activation: Tensor, later: Mapping[int, Hook], tokens: Tensor) -> Tensor:
            changes = {layer: lambda _: activation, **later}
            hooks = {attention_site(i): partial(at_last, change) for i, change in changes.items()}
            return forward(tokens, hooks, True)[:, -1]

        return Tail(rest, (self.tokens,))

    def shrink(self) -> int:
        """Drop what is cheap to compute again, and give the bytes that remain."""
        return sum(x.nbytes for x in self._seen.values())

    def _record(self, sites: Collection[str], last: bool, edits: Variant) -> dict[str, Tensor]:
        editors, seen, reached = hooks_for(edits), {}, {"logits"}

        def hook(site: str, activation: Tensor) -> Tensor:
            reached.add(site)
            activation = editors[site](activation) if site in editors else activation
            if site in sites:
                seen[site] = last_position(site, activation) if last else activation
            return activation

        wanted = {*sites, *editors} - reached
        hooks = {site: partial(hook, site) for site in wanted}
        logits = self._forward(self.tokens, hooks, last or "logits" not in sites)
        if absent := wanted - reached:
            raise InputError(f"This model has no site {min(absent)}.")
        if last or "logits" in sites:
            seen["logits"] = last_position("logits", logits) if last else logits
        return seen
