"""An intervention made ready for some sequences: its positions found, and its source read."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

lazy import torch

from ialg.errors import InputError
from ialg.model.sites import Hook, by_position, in_turn
from ialg.probes.engine.edges import Cut, cutting_hooks
from ialg.probes.engine.interventions import Intervention
from ialg.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Edit:
    intervention: Intervention
    site: str
    length: int  # of the sequences
    positions: range | tuple[int, ...]  # ascending, from 0
    mask: Tensor | None = None  # [sequence, position], where the positions differ by row
    source: Tensor | None = None  # [sequence or 1, position, ...], of the last positions or all
    cut: Cut | None = None  # of an intervention on edges, in place of `write`

    @property
    def only_last(self) -> bool:
        return self.positions[0] == self.length - 1

    def write(self, activation: Tensor, stop: int) -> None:
        """Change an activation [sequence, position, ...] whose positions end before `stop`."""
        start = stop - activation.shape[1]
        if (here := self._within(start, stop, start)) is None:
            return
        head = self.intervention.head
        if head is not None:
            if activation.ndim < 3 or head >= activation.shape[2]:
                raise InputError(f"{self.site} has no head or neuron {head}.")
            activation = activation[:, :, head]
        base = activation[:, here]
        base = source = base.clone() if base.requires_grad else base
        if self.source is not None:
            source = self.source if head is None else self.source[:, :, head]
            source = source[:, self._within(start, stop, self.length - source.shape[1])]
            if self.site.endswith(("hook_pattern", "hook_attn_scores")):
                source = source[..., :stop]
        changed = self.intervention.change(base, source)
        if self.mask is not None:
            mask = self.mask[:, self._within(start, stop, 0)]
            changed = torch.where(mask.view(*mask.shape, *[1] * (base.ndim - 2)), changed, base)
        activation[:, here] = changed

    def _within(self, start: int, stop: int, origin: int) -> slice | list[int] | None:
        """Its positions from `start` to `stop`, counted from `origin`. None if there are none."""
        if isinstance(self.positions, range):
            low, high = max(self.positions.start, start), min(self.positions.stop, stop)
            return slice(low - origin, high - origin) if low < high else None
        return [p - origin for p in self.positions if start <= p < stop] or None


type Variant = Sequence[Edit]


def hooks_for(edits: Variant, stop: int) -> dict[str, Hook]:
    """The hooks of a pass over positions that end before `stop`."""

    def edited(here: list[Edit], activation: Tensor) -> Tensor:
        activation = activation.clone()
        for edit in here:
            edit.write(by_position(edit.site, activation), stop)
        return activation

    by_site = defaultdict(list)
    for edit in edits:
        if edit.cut is None:
            by_site[edit.site].append(edit)
    plain = {site: partial(edited, here) for site, here in by_site.items()}
    return in_turn(plain, cutting_hooks([edit.cut for edit in edits if edit.cut is not None]))


def hooks_side_by_side(variants: Sequence[Variant]) -> dict[str, Hook]:
    """The hooks of a pass whose rows are the last position under each variant in turn."""

    def edited(here: list[tuple[int, Edit]], activation: Tensor) -> Tensor:
        activation = activation.clone()
        rows = by_position(here[0][1].site, activation)
        for slot, edit in here:
            edit.write(rows[:, slot : slot + 1], edit.length)
        return activation

    by_site = defaultdict(list)
    for slot, edits in enumerate(variants):
        for edit in edits:
            by_site[edit.site].append((slot, edit))
    return {site: partial(edited, here) for site, here in by_site.items()}
