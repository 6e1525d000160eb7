"""A trace of our own transformer, which recomputes only what an edit can change.

A variant starts at the first layer that it touches, after attention if it can, and at the first
position. Variants that differ only at the last position run together, against the same keys and
values. One that starts by changing the residual stream at one position changes one key of that
layer. The last layer runs only the last position.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ialg.model.attention import KVCache
from ialg.model.sites import BLOCK_SITES, NO_HOOKS, Hooks, Sites, in_turn, locate
from ialg.model.transformer import Transformer
from ialg.probes.engine.edits import Variant, hooks_for, hooks_side_by_side
from ialg.probes.engine.one_key import Attended
from ialg.probes.engine.trace import Forward, Tail, Trace, recorders

_TOGETHER = 2048  # rows in one pass over variants of the last position
_NUMBERS = 2**24  # the most logits, or weights of attention, to hold at once


class _Stage(NamedTuple):
    layer: int
    after_attention: bool


def _stage(site: str) -> _Stage:
    layer, name = locate(site)
    assert layer is not None
    return _Stage(layer, BLOCK_SITES[name].stage == "output")


class _Start(NamedTuple):
    """All that the layers from one on need, to run the positions from one on."""

    layer: int
    x: Tensor
    z: Tensor | None
    caches: dict[int, KVCache]


class _Pass:
    """The whole sequences under some edits, layer by layer, as far as they have been needed.

    Each tensor has one way to be computed, so no digit depends on what was asked before.
    """

    def __init__(
        self,
        module: Transformer,
        tokens: Tensor,
        edits: Variant = (),
        intact: _Pass | None = None,
    ) -> None:
        self._module, self._tokens, self._layers = module, tokens, module.config.layers
        self.hooks, self._intact = hooks_for(edits, tokens.shape[1]), intact
        self._first = min((_stage(edit.site) for edit in edits), default=_Stage(0, False))
        # By layer, and by whether only the last position went on. z is before any edit to it.
        self._outputs: dict[tuple[int, bool], Tensor] = {}
        self._zs: dict[tuple[int, bool], Tensor] = {}
        self._caches: dict[int, KVCache] = {}
        self._attended: dict[int, Attended] = {}

    def residual(self, layer: int, last: bool = False) -> Tensor:
        """Entering a layer, before any edit to it, or leaving the last."""
        if self._intact is not None and layer <= self._first.layer:
            return self._intact.residual(layer)
        key = self._key(layer - 1, last)
        if key not in self._outputs:
            if layer:
                self._run(*key)
            else:
                self._outputs[key] = self._module.embedding(self._tokens)
        return self._outputs[key]

    def z(self, layer: int, last: bool) -> Tensor:
        if self._intact is not None and self._unchanged(layer):
            return self._intact.z(layer, last)
        if (key := self._key(layer, last)) not in self._zs:
            self._run(*key)
        return self._zs[key]

    def start(self, stage: _Stage, position: int, last: bool, until: int | None = None) -> _Start:
        """What running again takes, from a stage and a position up to the layer `until`."""
        layer, length = stage.layer, self._tokens.shape[1]
        if stage.after_attention and self._key(layer, last)[1]:
            position = length - 1
        z = self.z(layer, last)[:, position - length :] if stage.after_attention else None
        attending = range(layer + 1 if stage.after_attention else layer, until or self._layers)
        apart = last and position == length - 1
        caches = {
            i: self._cache(i).before(position, alternatives=apart, spent=True)
            for i in (attending if position or apart else ())
        }
        return _Start(layer, self.residual(layer)[:, position:], z, caches)

    def start_past_one_key(self, layer: int, position: int, hooks: Hooks) -> _Start:
        """The start after attention, where `hooks` change its input at one earlier position."""
        site, cache = f"blocks.{layer}.attn.hook_z", self._cache(layer)
        x, changed = self.residual(layer)[:, position : position + 1], cache.before(position)
        own = _read(self._module, _Start(layer, x, None, {layer: changed}), hooks, [site])[site]
        keys, values = (
            torch.stack([old[:, :, position], new[:, :, position]], 2)
            for old, new in zip(cache.tensors, changed.tensors, strict=True)
        )
        later = self._attention(layer).last(self._tokens.shape[1] - position - 1)
        z = later.replacing(position, keys, values)
        is_final = layer == self._layers - 1
        start = self.start(_Stage(layer, True), position, True)
        return start._replace(z=z if is_final else torch.cat([own, z], 1))

    def shrink(self) -> int:
        self._caches.clear()
        self._attended.clear()
        return sum(x.nbytes for x in (*self._outputs.values(), *self._zs.values()))

    def _key(self, layer: int, last: bool) -> tuple[int, bool]:
        return layer, last and layer == self._layers - 1

    def _unchanged(self, layer: int) -> bool:
        """Whether this layer's attention comes before every edit."""
        return _Stage(layer, True) <= self._first

    def _cache(self, layer: int) -> KVCache:
        if self._intact is not None and self._unchanged(layer):
            return self._intact._cache(layer)
        if layer not in self._caches:
            self._run(*self._key(layer, True))
        return self._caches[layer]

    def _attention(self, layer: int) -> Attended:
        if layer not in self._attended:
            q = "hook_rot_q" if self._module.config.positions == "rotary" else "hook_q"
            sites = [f"blocks.{layer}.attn.{name}" for name in (q, "hook_attn_scores")]
            start = _Start(layer, self.residual(layer), None, {layer: (cache := KVCache())})
            seen = _read(self._module, start, {}, sites, last=True)
            assert cache.values is not None
            self._attended[layer] = Attended.of(seen[sites[0]], seen[sites[1]], cache.values)
        return self._attended[layer]

    def _run(self, layer: int, last: bool) -> None:
        site, seen, cache = f"blocks.{layer}.attn.hook_z", dict[str, Tensor](), KVCache()
        known = self._intact is not None and self._unchanged(layer)
        from_tokens = layer == 0 and self._intact is None
        self._outputs[layer, last] = self._module.run_blocks(
            self.residual(layer),
            Sites(in_turn(recorders([site], seen, False), self.hooks)),
            range(layer, layer + 1),
            caches={layer: cache},
            z=self.z(layer, last) if known else None,
            last=last,
            lookup=self._module.lookup(self._tokens) if from_tokens else None,
        )
        if not known:
            self._zs[layer, last] = seen[site]
            if (layer, last) == self._key(layer, True):
                self._caches[layer] = cache


class _AllRead(Exception):
    """Ends a pass, since nothing that follows is read."""


def _reading(sites: Collection[str], seen: dict[str, Tensor]) -> Hooks:
    """Hooks that record these sites, and end the pass at the last of them."""

    def stop_if_read(activation: Tensor) -> Tensor:
        if len(seen) == len(set(sites)):
            raise _AllRead
        return activation

    return in_turn(recorders(sites, seen, False), dict.fromkeys(sites, stop_if_read))


def _read(
    module: Transformer, start: _Start, hooks: Hooks, sites: Collection[str], last: bool = False
) -> dict[str, Tensor]:
    """Activations before any hook on them. The pass goes no further than they are."""
    seen = dict[str, Tensor]()
    with suppress(_AllRead):
        _resume(module, start, in_turn(_reading(sites, seen), hooks), last)
    return seen


class Incremental(Trace):
    def __init__(self, forward: Forward, tokens: Tensor, module: Transformer) -> None:
        super().__init__(forward, tokens)
        self._module, self._layers = module, module.config.layers
        self._intact = _Pass(module, tokens)

    def logits(self, variants: Sequence[Variant], last: bool) -> Iterator[Tensor]:
        rows = len(self.tokens)
        shared = set.intersection(*map(set, variants)) if len(variants) > 1 else set()
        common = [edit for edit in variants[0] if edit in shared] if shared else []
        if all(edit.only_last for edit in common) or not self._resumable(common):
            common = []
        under, shared = self._under(common), set(common)
        at_once = max(_NUMBERS // (rows * self._module.config.vocabulary), 1)
        for group in self._groups(variants, shared, last):
            if not all(map(self._resumable, group)):
                for edits in group:
                    alone = self.logits if self._resumable(edits) else super().logits
                    yield from alone([edits], last)
                continue
            finals = self._finals(under, group, shared, last)
            for i in range(0, len(finals), at_once):
                logits = self._module.logits(torch.cat(finals[i : i + at_once], 1))
                yield from torch.split(logits, finals[0].shape[1], 1)

    def windows(
        self, sites: Collection[str], edits: Variant
    ) -> Iterator[tuple[slice, dict[str, Tensor]]]:
        size = _NUMBERS // (self.tokens.numel() * self._module.config.heads * self._layers)
        if not self._resumable(edits, sites):
            yield from super().windows(sites, edits)
            return
        size, x = max(size, 16), self._module.embedding(self.tokens)
        caches = {layer: KVCache() for layer in range(self._layers)}
        for start in range(0, self.length, size):
            window, seen = slice(start, min(start + size, self.length)), dict[str, Tensor]()
            hooks = in_turn(hooks_for(edits, window.stop), _reading(sites, seen))
            with suppress(_AllRead):
                self._module.run_blocks(x[:, window], Sites(hooks), caches=caches)
            yield window, seen

    def tail(self, site: str, start: int) -> Tail:
        if not self._resumable((), [site]):
            return super().tail(site, start)
        layer, x, z, caches = self._intact.start(_stage(site), start, True)
        state = [x, *([] if z is None else [z]), *(t for c in caches.values() for t in c.tensors)]
        layout = [(i, len(cache.tensors), cache.alternatives) for i, cache in caches.items()]
        # Copies, since a view would keep every position alive.
        copies = (x.clone(memory_format=torch.contiguous_format) for x in state)
        return Tail(partial(_rest, self._module, layer, z is not None, layout), tuple(copies))

    def shrink(self) -> int:
        return super().shrink() + self._intact.shrink()

    def _resumable(self, edits: Variant, sites: Collection[str] = ()) -> bool:
        """Otherwise it takes a whole pass, which also reports a site that the model lacks."""

        def in_a_block(site: str) -> bool:
            layer, name = locate(site)
            known = layer is not None and layer < self._layers and name in BLOCK_SITES
            return known and BLOCK_SITES[name].exists(self._module.config)

        return all(edit.intervention.pointwise for edit in edits) and all(
            map(in_a_block, {*sites, *(edit.site for edit in edits)})
        )

    def _groups(
        self, variants: Sequence[Variant], shared: Collection[object], last: bool
    ) -> Iterator[list[Variant]]:
        """Each is about one pass of work, so that a caller can report and stop between them."""
        group, rows = list[Variant](), 0
        for edits in variants:
            own = (edit.positions[0] for edit in edits if edit not in shared)
            first = min(own, default=self.length - 1) if last else 0
            more = len(self.tokens) * (self.length - first)
            if group and (rows + more > _TOGETHER or not last):
                yield group
                group, rows = [], 0
            group.append(edits)
            rows += more
        if group:
            yield group

    def _under(self, edits: Variant) -> _Pass:
        return _Pass(self._module, self.tokens, edits, self._intact) if edits else self._intact

    def _finals(
        self, under: _Pass, variants: Sequence[Variant], shared: Collection[object], last: bool
    ) -> list[Tensor]:
        """Each variant's residual stream after the last layer. `under` has the `shared` edits."""
        finals: dict[int, Tensor] = {}
        together: dict[_Stage, list[int]] = defaultdict(list)
        for i, edits in enumerate(variants):
            if not (own := [edit for edit in edits if edit not in shared]):
                finals[i] = under.residual(self._layers, last)
                continue
            stage = min(_stage(edit.site) for edit in own)
            position = min(edit.positions[0] for edit in own) if last else 0
            if last and position == self.length - 1:
                together[stage].append(i)
                continue
            if last and self._changes_one_key(stage, position, edits, shared):
                hooks = hooks_for(edits, position + 1)
                start = under.start_past_one_key(stage.layer, position, hooks)
            else:
                start = under.start(stage, position, last)
            finals[i] = _resume(self._module, start, hooks_for(edits, self.length), last)
        for stage, members in together.items():
            layer, x, z, caches = under.start(stage, self.length - 1, True)
            x = x.expand(-1, len(members), -1)
            z = None if z is None else z.expand(-1, len(members), -1, -1)
            hooks = hooks_side_by_side([variants[i] for i in members])
            x = _resume(self._module, _Start(layer, x, z, caches), hooks, last=False)
            finals |= zip(members, torch.split(x, 1, 1), strict=True)
        return [finals[i] for i in range(len(variants))]

    def _changes_one_key(
        self, stage: _Stage, position: int, edits: Variant, shared: Collection[object]
    ) -> bool:
        """Whether the layer's attention is edited only through the residual at that position."""
        config, site = self._module.config, f"blocks.{stage.layer}.hook_resid_pre"
        if stage.after_attention or config.smeared_keys or self._module.clamps:
            return False
        if self.tokens.numel() * self.length * config.heads > _NUMBERS:
            return False
        return all(
            edit.site == site and tuple(edit.positions) == (position,) and edit not in shared
            for edit in edits
            if _stage(edit.site) == stage
        )

    def _record(self, sites: Collection[str], last: bool, edits: Variant) -> dict[str, Tensor]:
        inside = [site for site in sites if site != "logits"]
        if not self._resumable(edits, inside):
            return super()._record(sites, last, edits)
        by_layer = defaultdict(list)
        for site in inside:
            by_layer[_stage(site).layer].append(site)
        attends = (not _stage(s).after_attention and not s.endswith("resid_pre") for s in inside)
        if not last and any(attends):  # resuming would compute the attention twice
            return super()._record(sites, last, edits)

        under, seen = self._under(edits), dict[str, Tensor]()
        for layer, here in by_layer.items():
            hooks = in_turn(under.hooks, recorders(here, seen, last))
            if (entering := f"blocks.{layer}.hook_resid_pre") in here:
                hooks[entering](under.residual(layer)[:, -1 if last else 0 :])
            if (z := f"blocks.{layer}.attn.hook_z") in here:
                hooks[z](under.z(layer, last)[:, -1 if last else 0 :])
            if rest := [site for site in here if site not in seen]:
                position = self.length - 1 if last else 0
                start = under.start(min(map(_stage, rest)), position, last, layer + 1)
                hooks = in_turn(under.hooks, recorders(rest, seen, last))
                _resume(self._module, start, hooks, last, layer + 1)
        if "logits" in sites:
            seen["logits"] = self._module.logits(under.residual(self._layers, last), NO_HOOKS)
        return seen


def _resume(
    module: Transformer, start: _Start, hooks: Hooks, last: bool, until: int | None = None
) -> Tensor:
    layers = range(start.layer, until or module.config.layers)
    return module.run_blocks(
        start.x, Sites(hooks), layers, caches=start.caches, z=start.z, last=last
    )


def _rest(
    module: Transformer,
    layer: int,
    has_z: bool,
    layout: Sequence[tuple[int, int, bool]],
    hooks: Hooks,
    *state: Tensor,
) -> Tensor:
    """A tail's function. `layout` has each cache's layer, number of tensors and mode."""
    tensors = iter(state)
    x, z = next(tensors), next(tensors) if has_z else None
    caches = {
        i: KVCache(*(next(tensors) for _ in range(count)), alternatives=apart)  # type: ignore[misc,arg-type]
        for i, count, apart in layout
    }
    return module.logits(_resume(module, _Start(layer, x, z, caches), hooks, True))[:, -1]
