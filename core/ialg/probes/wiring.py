"""Which head feeds which, by the weights and by path patching."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.errors import InputError
from ialg.options import Count, Length, Seed, Topic
from ialg.probes import composition, patterns
from ialg.probes.composition import ROUTES, Baseline
from ialg.probes.engine.places import Part
from ialg.probes.head_scores import (
    INDUCTION_HEAD,
    diagonal_tokens,
    receivers_of,
    weight_notes,
)
from ialg.probes.heads import Into
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import PairsName
from ialg.probes.paths import Path, patch_paths
from ialg.probes.progress import portion
from ialg.probes.request import Request
from ialg.probes.sets import File, Mechanism
from ialg.probes.trials import Trials, attention_on, mean_of_known
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.task import Floats, Progress
from ialg.views import Cell, Grid, Panel, Table, View

EVERY_HEAD = "all"
_DRAWN = 0.05  # the least attention, or loss in nats, that an edge must move to be drawn
_MOST_IN_A_GRID = 32


class HeadPaths(Request, frozen=True, kw_only=True):
    """Draw which heads feed the induction or copying heads, with the evidence for each edge."""

    name = "head-paths"
    title = "Which head feeds which"
    topic = Topic.CIRCUITS
    slow = True
    pretrained_defaults: ClassVar[Mapping[str, int]] = {"n": 4, "receivers": 2, "senders": 2}

    into: Into = ()
    receivers: Annotated[
        int, Meta(ge=1, le=64, description="The most heads to trace, unless --into names them.")
    ] = 3
    senders: Annotated[
        int, Meta(ge=1, le=4096, description="Earlier heads to patch into each, by each route.")
    ] = 16
    dist: Mechanism = None
    file: File = None
    pairs: PairsName = None
    n: Count = 32
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return trace_head_paths(loaded, self, progress)


class Composition(Request, frozen=True, kw_only=True):
    """Score the Q, K and V composition of every pair of heads, against random weights."""

    name = "composition"
    title = "Composition of heads"
    topic = Topic.HEADS

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return measure_composition(loaded, self, progress)


@dataclass(frozen=True)
class Node:
    head: str
    job: str
    matching: float  # attention on the place to copy from
    previous_token: float
    duplicate_token: float


@dataclass(frozen=True)
class Edge:
    sender: str  # a head, or `all` for every head of an earlier layer
    route: str
    receiver: str
    composition: float | None
    diagonal: float | None  # of the virtual QK circuit, on a K edge
    attention_lost: stats.Estimate
    loss: stats.Estimate

    @property
    def strength(self) -> float:
        return float(np.fmax(self.attention_lost.value, self.loss.value))

    @property
    def drawn(self) -> bool:
        return self.strength >= _DRAWN


@dataclass(frozen=True, kw_only=True, repr=False)
class Wiring(Result):
    receivers: tuple[str, ...]
    nodes: tuple[Node, ...]  # every head
    edges: tuple[Edge, ...]  # by receiver, and then strongest first
    baseline: Baseline
    diagonal_chance: float

    def node(self, head: str) -> Node:
        return next(node for node in self.nodes if node.head == head)

    def into(self, receiver: str) -> list[Edge]:
        """The edges from single heads, strongest first."""
        return [e for e in self.edges if e.receiver == receiver and e.sender != EVERY_HEAD]

    def together(self, receiver: str, route: str) -> Edge:
        ends = EVERY_HEAD, route, receiver
        return next(e for e in self.edges if (e.sender, e.route, e.receiver) == ends)

    def view(self) -> View:
        rows: list[tuple[Cell, ...]] = []
        for receiver in self.receivers:
            drawn = [edge for edge in self.into(receiver) if edge.drawn]
            target = f"> {receiver} {self.node(receiver).job}"
            rows += [] if drawn else [(f"(no single head) --{target}", None, None, None, None)]
            for i, e in enumerate(drawn):
                sender = f"{e.sender} {self.node(e.sender).job} ".ljust(16, "-")
                wire = f"{sender}{e.route}-+" + ("" if i else f"-{target}")
                rows.append((wire, e.composition, e.diagonal, e.attention_lost.value, e.loss.value))
        together = tuple(
            (e.receiver, e.route, *_interval(e.attention_lost), *_interval(e.loss))
            for e in self.edges
            if e.sender == EVERY_HEAD
        )
        shown = {*self.receivers, *(edge.sender for edge in self.edges if edge.drawn)}
        nodes = tuple(
            (n.head, n.job, n.matching, n.previous_token, n.duplicate_token)
            for n in self.nodes
            if n.head in shown
        )
        return self._view(
            "Paths between heads",
            Table(
                "Which head feeds which",
                ("edge", "comp.", "diagonal", "attn lost", "loss"),
                tuple(rows),
            ),
            Table(
                "All earlier heads at once, by route, with 95% intervals",
                ("into", "route", "attn lost", "low", "high", "loss", "low", "high"),
                together,
            ),
            Table("Where they attend", ("head", "job", "to copy", "previous", "duplicate"), nodes),
        )


def _interval(estimate: stats.Estimate) -> tuple[float, float, float]:
    return estimate.value, estimate.low, estimate.high


def _nodes(loaded: LoadedModel, trials: Trials, progress: Progress) -> tuple[Node, ...]:
    jobs = {
        "induction" if trials.everywhere else "copying": trials.pattern,
        "previous": patterns.previous_token,
        "duplicate": patterns.duplicate_token,
    }
    found = attention_on(loaded, trials.asked, list(jobs.values()), (), progress)
    nodes = []
    for head in loaded.model.shape.all_heads:
        shares = [mean_of_known(job).value for job in found[:, :, head.layer, head.head].T]
        known = np.nan_to_num(shares)
        job = list(jobs)[known.argmax()] if known.max() >= INDUCTION_HEAD else "other"
        nodes.append(Node(str(head), job, *shares))
    return tuple(nodes)


def trace_head_paths(loaded: LoadedModel, request: HeadPaths, progress: Progress) -> Wiring:
    model, heads = loaded.model, loaded.model.shape.all_heads
    if model.shape.layers == 1:
        raise InputError(f"{loaded.name} has one layer, so no head feeds another.")
    if request.into:
        why = "limits the heads that are found, and --into names them"
        refuse_unused(request, ["receivers"], why, pretrained=loaded.is_pretrained)
    trials = Trials.of(loaded, request)
    receivers = receivers_of(loaded, request, trials, portion(progress, 0, 0.1))
    receivers = receivers if request.into else receivers[: request.receivers]
    nodes = _nodes(loaded, trials, portion(progress, 0.1, 0.1))

    composed = composition.composition(model, portion(progress, 0.1, 0.2))
    paths, scores = [], []
    for receiver in receivers:
        earlier = heads[: receiver.layer * model.shape.heads]
        for route, by_sender in zip(ROUTES, composed[..., heads.index(receiver)], strict=True):
            best = np.argsort(-by_sender[: len(earlier)], kind="stable")[: request.senders]
            paths += [Path((heads[i],), route, (receiver,)) for i in best]
            paths.append(Path(tuple(earlier), route, (receiver,)))
            scores += [*by_sender[best].tolist(), None]
    effects = patch_paths(loaded, trials, paths, portion(progress, 0.2, 1))

    tokens, edges = diagonal_tokens(loaded, request.seed), []
    for path, score, effect in zip(paths, scores, effects, strict=True):
        ends: tuple[Part, Part] = path.senders[0], path.receivers[0]
        keyed = score is not None and path.route == "K"
        diagonal = composition.qk_diagonal(model, *ends, tokens) if keyed else None
        sender = EVERY_HEAD if score is None else str(ends[0])
        edges.append(
            Edge(
                sender,
                path.route,
                str(ends[1]),
                score,
                diagonal,
                effect.attention_lost,
                effect.loss,
            )
        )
    names, chance = tuple(map(str, receivers)), composition.baseline(model)
    edges.sort(key=lambda edge: (names.index(edge.receiver), -edge.strength))
    return Wiring(
        measured_on=loaded.measured_on(request, f"{trials.asked.about}; paths {trials.source}"),
        notes=(
            f"From the weights: composition, where {chance}, and the share of tokens on the "
            f"virtual QK circuit's diagonal (chance is {1 / len(tokens):.3f}).",
            "By patching that edge alone: the attention that the receiver loses from the place to "
            "copy, and the rise in the loss, in nats. "
            f"An edge is drawn if either reaches {_DRAWN}. "
            f"For each route, up to {request.senders} heads that compose most are patched.",
            "A previous-token head into K is K-composition. A duplicate-token head into Q is "
            "pointer arithmetic.",
            *weight_notes(loaded),
            *trials.asked.notes,
            *loaded.length_notes(loaded.task.length_of(trials.asked.longest)),
        ),
        receivers=names,
        nodes=nodes,
        edges=tuple(edges),
        baseline=chance,
        diagonal_chance=1 / len(tokens),
    )


@dataclass(frozen=True, kw_only=True, repr=False)
class Compositions(Result):
    heads: tuple[str, ...]
    routes: tuple[str, ...]
    scores: Floats  # [route, sender, receiver]. NaN unless the sender is earlier
    baseline: Baseline

    def view(self) -> View:
        flat = self.scores.ravel()
        best = [i for i in np.argsort(-flat, kind="stable")[:12] if np.isfinite(flat[i])]
        rows = tuple(
            (
                self.heads[s],
                self.routes[r],
                self.heads[h],
                x,
                (x - self.baseline.mean) / self.baseline.deviation,
            )
            for i in best
            for r, s, h in [np.unravel_index(i, self.scores.shape)]
            for x in [float(flat[i])]
        )
        columns = ("from", "route", "into", "composition", "deviations above random")
        panels: list[Panel] = [Table("The pairs that compose most", columns, rows)]
        senders, receivers = (np.isfinite(self.scores[0]).any(axis) for axis in (1, 0))
        if 0 < senders.sum() <= _MOST_IN_A_GRID:
            names = [tuple(np.array(self.heads)[side].tolist()) for side in (senders, receivers)]
            for route, scores in zip(self.routes, self.scores - self.baseline.mean, strict=True):
                cells = scores[senders][:, receivers].tolist()
                values = tuple(tuple(x if np.isfinite(x) else None for x in row) for row in cells)
                title = f"{route}-composition above random, from each row into each column"
                panels.append(
                    Grid(title, names[0], names[1], values, "sender", "receiver", "above random")
                )
        return self._view("Composition", *panels)


def measure_composition(
    loaded: LoadedModel, request: Composition, progress: Progress
) -> Compositions:
    chance = composition.baseline(loaded.model)
    about = f"the weights alone; {chance}"
    return Compositions(
        measured_on=loaded.measured_on(request, about),
        notes=weight_notes(loaded),
        heads=tuple(map(str, loaded.model.shape.all_heads)),
        routes=ROUTES,
        scores=composition.composition(loaded.model, progress),
        baseline=chance,
    )
