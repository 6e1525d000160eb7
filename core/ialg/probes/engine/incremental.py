"""A trace of our own transformer, which recomputes only what an edit can change.

A variant starts at the first stage that it touches. Variants that differ only at the last position
run together, against the same keys and values. The last layer runs only the last position.
A site inside a stage falls back on the whole forward pass.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from ialg.model.transformer import Sites
from ialg.probes.engine.interventions import LAST, Edit, Intervention, locate
from ialg.probes.engine.stages import NO_SITES, Past, Stages
from ialg.probes.engine.trace import Hook, Tail, Trace, Variant, hooks_for

_PRE, _Z, _PATTERN = "hook_resid_pre", "attn.hook_z", "attn.hook_pattern"
_TOGETHER = 64  # variants of the last position in one pass


class Incremental(Trace):
    def __init__(
        self,
        forward: Callable[[Tensor, Mapping[str, Hook], bool], Tensor],
        tokens: Tensor,
        stages: Stages,
    ) -> None:
        super().__init__(forward, tokens)
        self._stages, self._layers = stages, stages.config.layers
        self._names = {_PRE, _Z, "hook_attn_out", "hook_resid_post"}
        self._names |= {"hook_resid_mid", "hook_mlp_out"} if stages.config.mlp_width else set()
        # The intact pass, by layer, as far as it has been needed. Each part has one way to be
        # computed, so that no digit of a result depends on what was asked before.
        self._residuals: dict[int, Tensor] = {}
        self._zs: dict[int, Tensor] = {}
        self._final_z: Tensor | None = None  # of the last layer, at the last position
        self._pasts: dict[int, Past] = {}

    def read(self, sites: Collection[str], last: bool, edits: Variant = ()) -> dict[str, Tensor]:
        places = {site: self._place(site, {_PATTERN} if last else set()) for site in sites}
        known = {site: place for site, place in places.items() if place is not None}
        if len(known) < len(places) or (edits and (not last or self._start(edits) is None)):
            return super().read(sites, last, edits)
        if edits:
            seen: dict[str, Tensor] = {}
            self._rerun_last([(0, edits)], self._pasts_under(_wide(edits)), seen)
            return {site: seen[site] for site in sites}
        return {site: self._activation(*place, last) for site, place in known.items()}

    def logits(self, variants: Sequence[Variant], last: bool) -> Iterator[Tensor]:
        for start in range(0, len(variants), _TOGETHER):
            group = variants[start : start + _TOGETHER]
            done = self._rerun_together(group) if last else {}
            for i, edits in enumerate(group):
                if i in done:
                    yield done[i]
                elif (stage := self._start(edits)) is None:
                    yield from super().logits([edits], last)
                else:
                    yield self._rerun(stage, edits, last)[0]

    def tail(self, layer: int) -> Tail:
        stages, rest_of = self._stages, range(layer + 1, self._layers)

        def rest(
            activation: Tensor, later: Mapping[int, Hook], x: Tensor, *state: Tensor
        ) -> Tensor:
            x = stages.feed_forward(layer, x + activation[:, None], NO_SITES)
            for i, after in enumerate(rest_of):
                z, _ = stages.attend_last(after, x, Past(*state[3 * i : 3 * i + 3]))
                sites = Sites({"hook_attn_out": later[after]} if after in later else {})
                x = stages.finish(after, x[:, 0], z[:, 0], sites)[:, None]
            return stages.logits(x)[:, 0]

        self._residual(self._layers - 1)
        state = [self._residual(layer)[:, -1:], *(x for i in rest_of for x in self._past(i))]
        return Tail(rest, tuple(x.clone(memory_format=torch.contiguous_format) for x in state))

    def shrink(self) -> int:
        self._pasts.clear()
        kept = (*self._residuals.values(), *self._zs.values())
        return super().shrink() + sum(x.nbytes for x in kept)

    def _place(self, site: str, also: Collection[str] = ()) -> tuple[int, str] | None:
        """A site's layer and name, if it lies between stages or within `finish`."""
        layer, name = locate(site)
        known = name in self._names or name in also
        return (layer, name) if layer is not None and layer < self._layers and known else None

    def _start(self, edits: Variant) -> int | None:
        """The first stage to run again: 2 * layer is `attend`, and the next is `finish`."""
        first = 2 * self._layers - 1
        for edit in edits:
            if (place := self._place(edit.intervention.site)) is None:
                return None
            first = min(first, 2 * place[0] + (place[1] != _PRE))
        return first

    def _residual(self, layer: int) -> Tensor:
        if not self._residuals:
            self._residuals[0] = self._stages.module.embedding(self.tokens, NO_SITES)
        for i in range(len(self._residuals) - 1, layer):
            self._residuals[i + 1] = self._stages.finish(
                i, self._residuals[i], self._z(i), NO_SITES
            )
        return self._residuals[layer]

    def _z(self, layer: int) -> Tensor:
        if layer not in self._zs:
            x, tokens = self._residual(layer), None if layer else self.tokens
            self._zs[layer], past = self._stages.attend(layer, x, tokens)
            if layer < self._layers - 1:
                self._pasts[layer] = past
        return self._zs[layer]

    def _past(self, layer: int) -> Past:
        if layer not in self._pasts:
            x, tokens = self._residual(layer), None if layer else self.tokens
            self._pasts[layer] = self._stages.past(layer, x, tokens)
        return self._pasts[layer]

    def _attend_last(self, layer: int) -> tuple[Tensor, Tensor]:
        return self._stages.attend_last(layer, self._residual(layer)[:, -1:], self._past(layer))

    def _last_z(self, layer: int) -> Tensor:
        if layer < self._layers - 1:
            return self._z(layer)[:, -1:]
        if self._final_z is None:
            self._final_z = self._attend_last(layer)[0]
        return self._final_z

    def _activation(self, layer: int, name: str, last: bool) -> Tensor:
        if name == _PATTERN:
            return self._attend_last(layer)[1]
        x = self._residual(layer)[:, -1:] if last else self._residual(layer)
        seen = x if name == _PRE else self._last_z(layer) if last else self._z(layer)

        def record(activation: Tensor) -> Tensor:
            nonlocal seen
            seen = activation
            return activation

        if name not in (_PRE, _Z):
            self._stages.finish(layer, x, seen, Sites({name: record}))
        return seen.clone() if last else seen  # a view would keep every position alive

    def _rerun(self, start: int, edits: Variant, last: bool) -> tuple[Tensor, dict[int, Past]]:
        """The logits, and the keys and values of each layer in which they changed."""
        stages, hooks, pasts = self._stages, hooks_for(edits), dict[int, Past]()
        x = self._residual(start // 2)
        for layer in range(start // 2, self._layers):
            sites = Sites(hooks, f"blocks.{layer}.")
            x = sites(_PRE, x)
            if 2 * layer < start:
                z = self._z(layer)
            elif last and layer == self._layers - 1:
                x, pasts[layer] = x[:, -1:], stages.past(layer, x)
                z, _ = stages.attend_last(layer, x, pasts[layer])
            else:
                z, pasts[layer] = stages.attend(layer, x)
            x = stages.finish(layer, x, z, sites)
        return stages.logits(x[:, -1:] if last else x), pasts

    def _pasts_under(self, edits: Variant) -> dict[int, Past]:
        return self._rerun(self._start(edits) or 0, edits, True)[1] if edits else {}

    def _rerun_together(self, variants: Sequence[Variant]) -> dict[int, Tensor]:
        """The logits of those variants that differ from another only at the last position."""
        families: dict[tuple[Intervention, ...], list[tuple[int, int]]] = defaultdict(list)
        for i, edits in enumerate(variants):
            if (stage := self._start(edits)) is not None:
                families[tuple(edit.intervention for edit in _wide(edits))].append((stage, i))
        done: dict[int, Tensor] = {}
        for shared, members in families.items():
            if shared and len(members) == 1:
                continue
            members.sort()
            pasts = self._pasts_under(_wide(variants[members[0][1]]))
            logits = self._rerun_last([(stage, variants[i]) for stage, i in members], pasts)
            done |= {i: x for (_, i), x in zip(members, torch.split(logits, 1, 1), strict=True)}
        return done

    def _rerun_last(
        self,
        variants: list[tuple[int, Variant]],
        pasts: dict[int, Past],
        seen: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """Logits [sequence, variant, token]. Variants come by their first stage, and join at it.

        `seen` receives the activation at every site that they pass.
        """
        by_site: dict[str, list[tuple[int, Edit]]] = defaultdict(list)
        for slot, (_, edits) in enumerate(variants):
            for edit in edits:
                if narrowed := edit.intervention.at_last(self.tokens.shape[1]):
                    by_site[narrowed.site].append((slot, Edit(narrowed, edit.source)))

        def hook(site: str, activation: Tensor) -> Tensor:
            activation = activation.clone()
            for slot, edit in by_site.get(site, ()):
                edit.write(activation[:, slot : slot + 1])
            if seen is not None:
                seen[site] = activation
            return activation

        every = (f"blocks.{i}.{n}" for i in range(self._layers) for n in (*self._names, _PATTERN))
        hooks = {site: partial(hook, site) for site in (by_site if seen is None else every)}
        if not pasts:  # the intact pass leaves every layer's keys and values behind
            self._residual(self._layers - 1)
        joining = Counter(stage for stage, _ in variants)
        x = z = None
        for layer in range(variants[0][0] // 2, self._layers):
            sites = Sites(hooks, f"blocks.{layer}.")
            if count := joining[2 * layer]:
                x = _joined(x, self._residual(layer)[:, -1:], count)
            if x is not None:
                x = sites(_PRE, x)
                past = pasts.get(layer) or self._past(layer)
                z, pattern = self._stages.attend_last(layer, x, past)
                sites(_PATTERN, pattern)
            if count := joining[2 * layer + 1]:
                x = _joined(x, self._residual(layer)[:, -1:], count)
                z = _joined(z, self._last_z(layer), count)
            assert x is not None and z is not None
            x = self._stages.finish(layer, x, z, sites)
        assert x is not None
        return self._stages.logits(x)


def _wide(edits: Variant) -> Variant:
    return [edit for edit in edits if edit.intervention.positions != LAST]


def _joined(running: Tensor | None, intact: Tensor, count: int) -> Tensor:
    new = intact.expand(-1, count, *intact.shape[2:])
    return new if running is None else torch.cat([running, new], 1)
