"""The `circuit` experiment: score every edge, and test the largest on other pairs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import limits, stats
from ialg.errors import InputError
from ialg.probes.circuits.faithfulness import Faithfulness, is_clear
from ialg.probes.circuits.found import EdgeEffect, FoundCircuit, Smallest, agreement_of
from ialg.probes.circuits.labels import label_heads
from ialg.probes.circuits.places import By, check_places, locate_edges
from ialg.probes.circuits.search import LISTED, Search, Searching, plan_search
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import portion
from ialg.reproduce import refuse_unused
from ialg.results import partial, wants_partial
from ialg.task import Progress

_ROUGH_TOKENS = 800  # in the pairs that give a first circuit
_LEAST_AGREEMENT = 0.8  # the correlation of estimates with exact effects, below which it warns


class Circuit(Searching, frozen=True, kw_only=True):
    """Find the edges that carry a behaviour, draw them, and test them on other pairs."""

    name = "circuit"
    title = "Find a circuit"

    by: Annotated[
        By | None, Meta(description="Also say at which token each edge is read, and where it goes.")
    ] = None
    check: Annotated[
        int,
        Meta(ge=0, le=limits.EDGES, description="How many of the largest estimates to patch too."),
    ] = LISTED
    faithfulness: Annotated[
        bool, Meta(description="Test circuits of each size, which takes some 40 passes.")
    ] = True
    random_circuits: Annotated[
        int, Meta(ge=1, le=1000, description="Random circuits of each size to compare with.")
    ] = 3

    def run(self, loaded: LoadedModel, progress: Progress) -> FoundCircuit:
        return find_circuit(loaded, self, progress)


def find_circuit(loaded: LoadedModel, request: Circuit, progress: Progress) -> FoundCircuit:
    search = plan_search(loaded, request)
    if not request.faithfulness:
        refuse_unused(request, ("target", "random_circuits"), "needs faithfulness to be measured")
    if request.check > max(len(search.given) or request.edges, LISTED):
        raise InputError("--check patches edges that are listed, so it cannot be more than those.")
    if request.by:
        check_places(loaded.task, search.held_out.groups[0], request.by)

    if wants_partial(progress):
        for rough in _rougher(search):
            found = _listed(loaded, request, rough, portion(progress, 0, 0), refined=False)
            partial(progress, found)
    pruning, listing = 0.0, 0.8 if search.method == "exact" else 0.4  # shares of the work
    if request.prune:
        pruning, listing = 0.9, 0.98
        search = search.pruned(request.edges, portion(progress, 0, pruning))
    listing = listing if request.faithfulness else 1
    found = _listed(loaded, request, search, portion(progress, pruning, listing), refined=True)
    if not request.faithfulness:
        return found
    partial(progress, found)
    return _tested(found, request, search, portion(progress, listing, 1))


def _rougher(search: Search) -> Iterator[Search]:
    """Quicker searches, to show something meanwhile: gradients on a few pairs, and then on all."""
    first = search.scored[0]
    if search.given or not first.metric.differentiable:
        return
    search = replace(search, method="integrated") if search.method == "exact" else search
    pairs = first.groups[0]
    few = pairs[: max(_ROUGH_TOKENS // pairs.base.tokens.shape[1], 2)][:8]
    if len(few) < sum(map(len, search.scored)):
        about = f"so far {len(few)} of {search.about}"
        yield replace(search, scored=(replace(first, groups=[few]),), about=about)
    yield search


def _listed(
    loaded: LoadedModel, request: Circuit, search: Search, progress: Progress, *, refined: bool
) -> FoundCircuit:
    """The largest edges. Unless `refined`, none is checked or located."""
    graph, metric = search.graph, search.held_out.metric
    if search.method == "exact":
        estimates, activity = search.estimates(portion(progress, 0, 0.1))
        effects = search.effects(portion(progress, 0.1, 0.9), search.given)
        edges = checked = search.largest(effects, request.edges)
        exact = effects
    else:
        estimates, activity = search.estimates(portion(progress, 0, 0.6))
        effects = estimates
        edges = search.largest(effects, request.edges)
        checked = edges[: request.check] if refined else []
        exact = search.patched(checked, portion(progress, 0.6, 0.9))

    places = []
    if request.by and refined:
        locating = portion(progress, 0.9, 1)
        places = locate_edges(search.scored, loaded.task, edges, request.by, search.steps, locating)
    listed = []
    for i, edge in enumerate(edges):
        at = graph.index(edge)
        effect = effects.estimate(at)
        listed.append(
            EdgeEffect(
                edge.sender,
                edge.receiver,
                edge.route,
                effect.value,
                effect.low,
                effect.high,
                exact=exact.estimate(at).value if i < len(checked) else None,
                estimate=estimates.estimate(at).value if metric.differentiable else None,
                where=places[i] if places else None,
            )
        )

    base, source = search.ends()
    agreement, notes = agreement_of(listed[: request.check]), list(search.notes)
    if not (clear := is_clear(stats.mean(base - source))):
        notes.append(
            "The metric does not clearly differ between base and source on these pairs, so shares "
            "of that gap, and faithfulness, mean little."
        )
    if search.method != "exact" and agreement and agreement.correlation < _LEAST_AGREEMENT:
        notes.append(
            "The estimates follow the exact effects only loosely. Saturated attention hides edges "
            "from gradients, and edges that back each other up are each small when patched alone."
        )
    named = {name for edge in edges for name in (edge.sender, edge.receiver)}
    heads = [name for name in graph.senders if name in named and name[0].isdigit()]
    return FoundCircuit(
        measured_on=loaded.measured_on(request, search.about),
        notes=tuple(notes),
        metric=metric.name,
        base=stats.mean(base).value,
        source=stats.mean(source).value,
        clear=clear,
        example=search.example,
        method=search.method,
        total_edges=len(graph),
        edges=tuple(listed),
        heads=label_heads(loaded.model, loaded.task, heads, activity),
        agreement=agreement,
    )


def _tested(
    found: FoundCircuit, request: Circuit, search: Search, progress: Progress
) -> FoundCircuit:
    graph, faithfulness = search.graph, Faithfulness(search.held_out)
    draws, seed = request.random_circuits, request.seed
    if search.given:
        points = faithfulness.beside_random([graph.mask(search.given)], draws, seed, progress)
        return replace(found, faithfulness=points)

    helps = search.helps(portion(progress, 0, 0))
    cpr, cmd = faithfulness.areas(helps, portion(progress, 0, 0.45))
    by_size = faithfulness.ranking(np.abs(helps))
    size = by_size.smallest(request.target, portion(progress, 0.45, 0.6), also=request.edges)
    sizes = sorted({*by_size.usual_sizes(request.edges), size or 0})
    circuits = [by_size.first(size) for size in sizes]
    points = faithfulness.beside_random(circuits, draws, seed, portion(progress, 0.6, 1))
    smallest = None
    if size is not None:
        point, members = points[sizes.index(size)], tuple(map(str, by_size.connected(size)))
        smallest = Smallest(size, point.value, point.low, point.high, members)
    return replace(found, faithfulness=points, smallest=smallest, cpr=cpr, cmd=cmd)
