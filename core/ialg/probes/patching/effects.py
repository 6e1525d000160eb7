"""The effect on a metric of taking each of many places from the other side of a pair."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from threading import Lock

import numpy as np
lazy import torch

from ialg import stats
from ialg.errors import InputError
from ialg.model.sites import by_position
from ialg.probes.engine.edges import EMBEDDING
from ialg.probes.engine.evaluation import answers_in, posterior_for
from ialg.probes.engine.interventions import Intervention, patch
from ialg.probes.engine.metrics import METRICS, Answers, Metric
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import Place, Positions
from ialg.probes.engine.positions import moved
from ialg.probes.engine.running import Chunk, map_chunks
from ialg.probes.engine.trace import recorders
from ialg.probes.layout import mask
from ialg.probes.progress import each
from ialg.probes.sets import Questions
from ialg.task import Batch, Bools, Floats, Ints, Progress
from ialg.tensor import Tensor


class Totals:
    """Running sums for each place, so that memory does not grow with the pairs."""

    def __init__(self, places: int, metric: Metric) -> None:
        self._lock, self._is_share = Lock(), metric is METRICS["accuracy"]
        self._sums = np.zeros((4, places))  # the count, before, the change and its square
        self._sides: list[Floats] = []

    @property
    def pairs(self) -> int:
        return sum(sides.shape[1] for sides in self._sides)

    def add(self, changes: Floats, present: Bools, before: Floats, other: Floats) -> None:
        """`changes` and `present` are [place, pair], and the metric on each side is [pair]."""
        changes = np.where(present, changes, 0).astype(np.float64)
        terms = present, present * before, changes, changes**2
        with self._lock:
            self._sums += [term.sum(1) for term in terms]
            self._sides.append(np.stack([before, other]))

    def sides(self) -> list[stats.Estimate]:
        """The metric on the side that is run, and on the side that places are taken from."""
        values = np.concatenate(self._sides, 1)
        return [stats.share(x > 0) if self._is_share else stats.mean(x) for x in values]

    def estimates(self) -> list[stats.Estimate]:
        found = []
        for n, before, change, square in self._sums.T.tolist():
            if self._is_share:
                gained, lost = round((square + change) / 2), round((square - change) / 2)
                found.append(stats.paired_counts(round(before) - lost, gained, lost, round(n)))
            else:
                found.append(stats.mean_of_sums(change, square, round(n)))
        return found


@dataclass(frozen=True, eq=False)
class _Group:
    """Pairs of one length."""

    run: Batch
    other: Batch  # which places are taken from
    masks: dict[Positions, Bools]  # [pair, position], for each of the places' positions
    present: dict[Positions, Bools]  # [pair]: whether it has any of them


class Patching:
    """With `denoising` the source is run, and the places come from the base."""

    def __init__(
        self,
        model: Model,
        places: Sequence[Place],
        metric: Metric,
        under: Sequence[Intervention] = (),
        denoising: bool = False,
    ) -> None:
        self.totals = Totals(len(places), metric)
        self._model, self._places, self._metric = model, places, metric
        self._under, self._denoising = under, denoising
        self._wheres = dict.fromkeys(place.where for place in places)
        self._alike: dict[tuple[str, Positions], list[int]] = defaultdict(list)
        for i, place in enumerate(places):
            self._alike[place.site, place.where].append(i)
        self._sites = list(dict.fromkeys(site for site, _ in self._alike))

    def exact(self, groups: Sequence[Questions], progress: Progress) -> Totals:
        patches = [
            patch(replace(place, where=place.where or slice(None))) for place in self._places
        ]
        measure = partial(self._patched, patches)
        return self._sweep(measure, groups, progress, "Patching", many_variants=True)

    def estimated(
        self, groups: Sequence[Questions], steps: int | None, progress: Progress
    ) -> Totals:
        """By the gradient on the side that is run, or by its mean over `steps` passes."""
        if not self._metric.differentiable:
            raise InputError(f"{self._metric.name} has no gradient. Use the method exact.")
        if self._metric.name == "kl" and steps is None and not (self._under or self._denoising):
            raise InputError("kl has no gradient at the intact base. Use the method integrated.")
        return self._sweep(partial(self._estimated, steps), groups, progress, "Taking gradients")

    def _sweep(
        self,
        measure: Callable[[Chunk, _Group, Answers], tuple[Tensor, Tensor, Tensor]],
        groups: Sequence[Questions],
        progress: Progress,
        what: str,
        *,
        many_variants: bool = False,
    ) -> Totals:
        for asked, part in each(groups, progress):
            assert asked.paired is not None
            base, source = asked.batch, asked.paired
            if not self._under:  # so that a chunk's pairs start to differ at about one position
                order = (base.tokens != source.tokens).argmax(1).argsort(kind="stable")
                base, source = base[order], source[order]
            group = self._group(*((source, base) if self._denoising else (base, source)))
            posterior = posterior_for(self._metric, self._model, base)
            map_chunks(
                partial(self._add, measure, group, (base, source, posterior)),
                self._model,
                group.run.tokens,
                self._under,
                paired=group.other.tokens,
                others=None if asked.others is None else asked.others.tokens,
                spans=group.run.spans,
                progress=part,
                what=what,
                absent_roles=True,
                many_variants=many_variants,
            )
        return self.totals

    def _group(self, run: Batch, other: Batch) -> _Group:
        masks = {where: mask(where, run, self._model.task) for where in self._wheres}
        has = {where: np.asarray(marks.any(1)) for where, marks in masks.items()}
        return _Group(run, other, masks, has)

    def _add(
        self,
        measure: Callable[[Chunk, _Group, Answers], tuple[Tensor, Tensor, Tensor]],
        group: _Group,
        known: tuple[Batch, Batch, Floats | None],
        chunk: Chunk,
    ) -> None:
        given = answers_in(chunk, self._metric, *known)
        if self._denoising and given.intact_logits is not None:
            given = replace(given, intact_logits=chunk.read_paired(["logits"])["logits"])
        changes, before, other = (x.cpu().numpy() for x in measure(chunk, group, given))
        present = np.empty(changes.shape, bool)
        for (_, where), rows in self._alike.items():
            present[rows] = group.present[where][chunk.rows]
        self.totals.add(changes, present, before, other)

    def _patched(
        self, patches: Sequence[Intervention], chunk: Chunk, group: _Group, given: Answers
    ) -> tuple[Tensor, Tensor, Tensor]:
        live = np.flatnonzero(self._can_change(chunk, group)).tolist()
        variants = [self._under, *([*self._under, patches[i]] for i in live)]
        with torch.no_grad():
            values = torch.stack([self._metric(x.float(), given) for x in chunk.logits(variants)])
            other = self._metric(chunk.read_paired(["logits"])["logits"].float(), given)
        changes = values.new_zeros(len(patches), values.shape[1])
        changes[live] = values[1:] - values[0]
        return changes, values[0], other

    def _can_change(self, chunk: Chunk, group: _Group) -> Bools:
        """[place]. Before a pair's first different token, both sides have the same activations."""
        differs = group.run.tokens[chunk.rows] != group.other.tokens[chunk.rows]
        since, live = differs.cumsum(1) > 0, np.zeros(len(self._places), bool)
        for (site, where), rows in self._alike.items():
            marks = group.masks[where][chunk.rows]
            if not (self._under or isinstance(where, str)):  # a role may have moved
                marks = marks & (differs if site == EMBEDDING else since)
            live[rows] = marks.any()
        return live

    def _estimated(
        self, steps: int | None, chunk: Chunk, group: _Group, given: Answers
    ) -> tuple[Tensor, Tensor, Tensor]:
        sites = [EMBEDDING, *self._sites]
        with torch.no_grad():
            theirs: dict[str, Tensor] = {}
            other = self._metric(
                chunk.run(recorders(sites, theirs, False), paired=True).float(), given
            )
        if any(isinstance(where, str) for where in self._wheres):
            theirs |= chunk.read_paired(self._sites, last=False)  # a role may stand anywhere
        if steps is None:
            before, ours, gradients = self._backward(chunk, given, lambda x: x)
        else:
            with torch.no_grad():
                ours = {}
                logits = chunk.run(recorders(sites, ours, False), self._under)
                before, gradients = self._metric(logits.float(), given), {}
            for step in range(steps):
                between = partial(theirs[EMBEDDING].lerp, weight=step / steps)
                for site, gradient in self._backward(chunk, given, between)[2].items():
                    gradients[site] = gradients.get(site, 0) + gradient / steps

        changes, products = before.new_empty(len(self._places), len(before)), dict[str, Tensor]()
        for (site, where), rows in self._alike.items():
            marks = group.masks[where][chunk.rows]
            units = [self._places[i].index for i in rows]
            product = partial(_product, site, ours[site], gradients[site], units[0] is not None)
            if isinstance(where, str):
                its = mask(where, group.other[chunk.rows], self._model.task)
                found = product(theirs[site], moved(marks, its))
            elif site in products:
                found = products[site]
            else:
                products = {site: (found := product(theirs[site], None))}
            weights = torch.tensor(marks[:, -found.shape[1] :], device=found.device)
            changes[rows] = (found * weights[..., None]).sum(1).T[[unit or 0 for unit in units]]
        return changes, before, other

    def _backward(
        self, chunk: Chunk, given: Answers, embedded: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, dict[str, Tensor], dict[str, Tensor]]:
        """The metric, and by site the activations and its gradients, from other embeddings."""
        seen: dict[str, Tensor] = {}
        hooks = recorders(self._sites, seen, False)

        def start(x: Tensor) -> Tensor:
            seen[EMBEDDING] = embedded(x).detach().requires_grad_()
            return seen[EMBEDDING]

        with torch.enable_grad():
            values = self._metric(chunk.run(hooks | {EMBEDDING: start}, self._under).float(), given)
            if not values.requires_grad:
                raise InputError(f"{self._metric.name} has no gradient. Use the method exact.")
            inputs = [seen[site] for site in self._sites]
            gradients = torch.autograd.grad(values.sum(), inputs, materialize_grads=True)
        activations = {site: x.detach() for site, x in seen.items()}
        return values.detach(), activations, dict(zip(self._sites, gradients, strict=True))


def _product(
    site: str, ours: Tensor, gradient: Tensor, by_unit: bool, theirs: Tensor, places: Ints | None
) -> Tensor:
    """[pair, position, head or neuron]: the change times the gradient, at the last positions.

    `places` [pair, position] is where on the other side each position takes its activation.
    """
    ours, gradient, theirs = (by_position(site, x) for x in (ours, gradient, theirs))
    if places is not None:
        rows = torch.arange(len(theirs), device=theirs.device)[:, None]
        theirs = theirs[rows, torch.as_tensor(places, device=theirs.device)]
    kept = -min(ours.shape[1], theirs.shape[1])
    product = (theirs[:, kept:] - ours[:, kept:]) * gradient[:, kept:]
    if not by_unit:
        return product.flatten(2).sum(2, keepdim=True)
    return product if product.ndim == 3 else product.sum(3)
