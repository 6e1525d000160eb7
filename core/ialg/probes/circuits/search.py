"""What the circuit experiments share: the options, the pairs' split, and the edges' scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ialg import limits
from ialg.errors import InputError
from ialg.options import Topic
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.faithfulness import Faithfulness, ranked
from ialg.probes.circuits.pruning import prune
from ialg.probes.circuits.saved import read_circuit
from ialg.probes.circuits.scores import (
    STEPS,
    Activity,
    Method,
    Totals,
    check_method,
    estimate_edges,
    patch_edges,
    usual_method,
)
from ialg.probes.engine.graph import Edge, Graph
from ialg.probes.engine.model import Model
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.pairs import PairCount, Paired, load_pairs, metric_of
from ialg.probes.progress import each, portion
from ialg.reproduce import refuse_unused
from ialg.task import Floats, Progress, silent

LISTED = 20  # edges


class Searching(Paired, frozen=True, kw_only=True):
    topic = Topic.CIRCUITS
    slow = True

    n: PairCount = 32
    method: Annotated[
        Method | None,
        Meta(description="How edges are scored. By default exact if the model is small, or else "
             "integrated."),
    ] = None  # fmt: skip
    edges: Annotated[
        int, Meta(ge=1, le=limits.EDGES, description="How many of the largest edges to give.")
    ] = LISTED
    only: Annotated[
        tuple[str, ...],
        Meta(description="Score and test just these edges, or a saved circuit's (FILE.json)."),
    ] = ()
    prune: Annotated[
        bool, Meta(description="Give edges that work together, and not the largest. It is slow.")
    ] = False
    integration_steps: Annotated[
        int, Meta(ge=1, le=1000, description="Passes that integrated gradients average.")
    ] = STEPS
    target: Annotated[
        float, Meta(gt=0, le=1, description="The faithfulness that the smallest circuit must keep.")
    ] = 0.9


@dataclass(frozen=True, eq=False)
class Search:
    """Effects are over the `scored` pairs. The first of those choose the circuits to test."""

    scored: tuple[Comparison, ...]
    held_out: Comparison
    method: Method
    steps: int | None  # of integrated gradients. None takes the gradient on the base
    given: Sequence[Edge]  # empty, unless the circuit was named or has been pruned
    example: tuple[str, str]
    about: str
    notes: tuple[str, ...]

    @property
    def graph(self) -> Graph:
        return self.held_out.graph

    def on(self, model: Model) -> Search:
        """The same pairs in another checkpoint."""
        moved = {one: replace(one, model=model) for one in (*self.scored, self.held_out)}
        scored = tuple(moved[one] for one in self.scored)
        return replace(self, scored=scored, held_out=moved[self.held_out])

    def ends(self) -> Floats:
        """[2, pair]: the metric on the base, and on the source."""
        return np.hstack([one.ends(silent) for one in self.scored])

    def estimates(self, progress: Progress) -> tuple[Totals, Activity]:
        found = [estimate_edges(one, self.steps, part) for one, part in each(self.scored, progress)]
        return reduce(add, (totals for totals, _ in found)), found[0][1]

    def patched(self, edges: Sequence[Edge], progress: Progress) -> Totals:
        return reduce(add, (patch_edges(one, edges, p) for one, p in each(self.scored, progress)))

    def effects(self, progress: Progress, edges: Sequence[Edge] = ()) -> Totals:
        """By the method. Without `edges`, of all."""
        if self.method != "exact":
            return self.estimates(progress)[0]
        return self.patched(edges or self.graph.edges(np.flatnonzero(self.graph.every)), progress)

    def largest(self, effects: Totals, count: int) -> list[Edge]:
        """Or else all of the given edges, in order of size."""
        among = self.graph.mask(self.given) if self.given else self.graph.every
        order = ranked(among, np.abs(effects.means))
        return self.graph.edges(order if self.given else order[:count])

    def helps(self, progress: Progress) -> Floats:
        """[receiver, sender], on the choosing pairs. Positive if the edge helps the behaviour."""
        choosing = replace(self, scored=self.scored[:1])
        base, source = choosing.ends().mean(1)
        effects = choosing.effects(progress).means
        return -effects if base > source else effects

    def pruned(self, most: int, progress: Progress) -> Search:
        """With a pruned circuit as the given one. Only the choosing pairs have a say."""
        choosing = self.scored[0]
        sizes = np.abs(estimate_edges(choosing, self.steps, portion(progress, 0, 0.05))[0].means)
        if not (edges := prune(Faithfulness(choosing), sizes, most, portion(progress, 0.05, 1))):
            raise InputError("Pruning left no path from the embedding to the logits. Give --edges.")
        return replace(self, given=edges)


def _example(loaded: LoadedModel, pairs: PairSet) -> tuple[str, str]:
    first = pairs.groups[0]
    names = None if pairs.file is None else pairs.file.symbols(int(pairs.rows[0][0]))
    return loaded.text(first.base, 0, names), loaded.text(first.source, 0, names)


def plan_search(loaded: LoadedModel, request: Searching) -> Search:
    method = request.method or usual_method(loaded.model.shape)
    pairs, metric = load_pairs(loaded, request), metric_of(loaded, request)
    check_method(method, metric)
    if method == "attribution":
        refuse_unused(request, ["integration_steps"], "does not apply to the method attribution")
    if request.prune:
        refuse_unused(request, ["target"], "does not apply to --prune, which goes by --edges")
    if given := read_circuit(request.only):
        why = "guides a search, and --only names the edges"
        refuse_unused(request, ("edges", "prune", "target"), why)
        loaded.model.shape.graph.mask(given)

    everything = Comparison(loaded.model, pairs.groups, metric)
    scored: tuple[Comparison, ...] = (everything,)
    held_out, about, notes = everything, pairs.about, pairs.notes
    if pairs.drawn:
        seed = (request.seed + 1) % 2**62
        fresh = load_pairs(loaded, msgspec.structs.replace(request, seed=seed))
        held_out = replace(everything, groups=fresh.groups)
        about += f"; faithfulness on as many more, seed {seed}"
    elif given:
        notes += ("If these pairs also chose the edges, faithfulness is too high.",)
    elif everything.distinct < 2:
        notes += ("One pair both chose the edges and tested them, so faithfulness is too high.",)
    else:
        scored = tuple(replace(everything, groups=h.groups) for h in pairs.halves(request.seed))
        held_out = scored[1]
        about += f"; faithfulness on {len(held_out):,}, of circuits chosen on the others"
    steps = None if method == "attribution" else request.integration_steps
    return Search(scored, held_out, method, steps, given, _example(loaded, pairs), about, notes)
