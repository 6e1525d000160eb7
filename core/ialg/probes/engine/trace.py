"""A chunk of sequences in a model, by whole forward passes with hooks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from ialg.errors import InputError
from ialg.model.sites import Hook, Hooks, by_position, in_turn
from ialg.probes.engine.edits import Variant, hooks_for
from ialg.tensor import Tensor

type Forward = Callable[[Tensor, Hooks, bool], Tensor]


def recorders(sites: Collection[str], seen: dict[str, Tensor], last: bool) -> dict[str, Hook]:
    """Hooks that put activations in `seen`. With `last`, a copy of that position, with its axis."""

    def record(site: str, activation: Tensor) -> Tensor:
        kept = by_position(site, by_position(site, activation)[:, -1:]).clone() if last else None
        seen[site] = activation if kept is None else kept
        return activation

    return {site: partial(record, site) for site in sites}


@dataclass(frozen=True, eq=False)
class Tail:
    """The rest of a model from one site and position on, as a function with gradients."""

    function: Callable[..., Tensor]  # of the hooks, and each tensor in `state`
    state: tuple[Tensor, ...]  # each [sequence, ...]

    def __call__(self, hooks: Hooks) -> Tensor:
        """The last position's logits [sequence, token].

        A hook's activation holds the last positions: those from the tail's start, or more, or in
        the last layer only the one that is read.
        """
        return self.function(hooks, *self.state)


class Trace:
    """It runs the model when asked, and keeps what the intact pass has shown."""

    def __init__(self, forward: Forward, tokens: Tensor) -> None:
        self.tokens, self.length = tokens, tokens.shape[1]
        self._forward = forward
        self._seen: dict[tuple[str, bool], Tensor] = {}

    def read(self, sites: Collection[str], last: bool, edits: Variant = ()) -> dict[str, Tensor]:
        """Activations, after any edits to them. The site `logits` is the model's output."""
        if edits:
            return self._record(sites, last, edits)
        if missing := [site for site in sites if (site, last) not in self._seen]:
            self._seen |= {(site, last): x for site, x in self._record(missing, last, ()).items()}
        return {site: self._seen[site, last] for site in sites}

    def windows(
        self, sites: Collection[str], edits: Variant
    ) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        """Activations for some positions at a time, in order, where all would not fit."""
        yield slice(0, self.length), self._record(sites, False, edits)

    def logits(self, variants: Sequence[Variant], last: bool) -> Iterator[Tensor]:
        """Each variant's logits [sequence, position, token]. If `last`, there is one position."""
        read = self.read if last else self._record  # every position's logits are too many to keep
        for edits in variants:
            yield read(["logits"], last, edits)["logits"]

    def tail(self, site: str, start: int) -> Tail:
        forward = self._forward
        return Tail(lambda hooks, tokens: forward(tokens, hooks, True)[:, -1], (self.tokens,))

    def shrink(self) -> int:
        """Drop what is cheap to compute again, and give the bytes that remain."""
        return sum(x.nbytes for x in self._seen.values())

    def _record(self, sites: Collection[str], last: bool, edits: Variant) -> dict[str, Tensor]:
        seen: dict[str, Tensor] = {}
        hooks = in_turn(hooks_for(edits, self.length), recorders(sites, seen, last))
        on_logits, unreached = hooks.pop("logits", None), set(hooks)

        def note(site: str, activation: Tensor) -> Tensor:
            unreached.discard(site)
            return activation

        noted = in_turn({site: partial(note, site) for site in hooks}, hooks)
        logits = self._forward(self.tokens, noted, last or "logits" not in sites)
        if unreached:
            raise InputError(f"This model has no site {min(unreached)}.")
        if on_logits is not None:
            on_logits(logits)
        return seen
