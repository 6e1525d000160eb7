"""The engine beside TransformerLens's own model, on the same weights and sequences.

No result is cached: the engine's model has no key, and every job starts from tokens. The peer
runs at the batch size that is fastest for it.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch as mock

import numpy as np
import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.common import Row, benchmark_run, best_of, timed
from ialg.algebra.pairs import copy_pairs, subspace_pairs
from ialg.experiments import make_request, measure
from ialg.model.lens import to_transformer_lens
from ialg.probes.engine.interventions import (
    Intervention,
    ablate,
    patch,
    swap,
)
from ialg.probes.engine.native import Native
from ialg.probes.engine.places import Part, attention_site
from ialg.probes.engine.running import Chunk, chunks, map_chunks
from ialg.probes.sets import FITTING
from ialg.probes.subspaces.alignment import Aim, fit
from ialg.probes.subspaces.scoring import Subspace
from ialg.probes.subspaces.sites import USUAL_SITE, places_in
from ialg.runs.folder import open_run
from ialg.runs.weights import load_model
from ialg.task import Ints, Pairs

PAIRS, FACTS = 256, 50
TOLERANCE = 1e-4
CLOSE = 0.01  # in accuracy, for two fits to count as equally good
LOOP = "TransformerLens run_with_hooks"
_BOUNDED = {
    "an ablation": '"eval", run, dist="copy", facts=50, ablate=["0.0"]',
    "a first-layer subspace": '"subspace", run, layer=0, updates=40',
}
_MEMORY = """
import sys, ialg
run, n = sys.argv[1], int(sys.argv[2])
ialg.measure({}, n=n)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Peer:
    def __init__(self, model: Native, example: Ints) -> None:
        self.model, self.heads = to_transformer_lens(model.module), model.shape.all_heads
        sizes = (4, 16, 64)
        times = best_of(*(partial(self.forward, example[:64], size) for size in sizes), rounds=2)
        self.size = sizes[int(np.argmin(times))]

    def forward(self, tokens: Ints, size: int | None = None) -> Tensor:
        batches = torch.split(as_tensor(tokens), size or self.size)
        return torch.cat([self.model(batch)[:, -1] for batch in batches])[None]

    def cache(self, tokens: Ints) -> tuple[Tensor, dict[str, Tensor]]:
        sites = list({head.site for head in self.heads})
        batches = torch.split(as_tensor(tokens), self.size)
        runs = [self.model.run_with_cache(batch, names_filter=sites) for batch in batches]
        zs = {site: torch.cat([cache[site] for _, cache in runs]) for site in sites}
        return torch.cat([logits[:, -1] for logits, _ in runs])[None], zs

    def each_head(self, tokens: Ints, zs: dict[str, Tensor], positions: slice) -> Tensor:
        def put(z: Tensor, hook: Any, head: Part, rows: slice) -> Tensor:
            z[:, positions, head.head] = zs[head.site][rows, positions, head.head]
            return z

        def run(head: Part, rows: slice) -> Tensor:
            hooks = [(head.site, partial(put, head=head, rows=rows))]
            logits: Tensor = self.model.run_with_hooks(as_tensor(tokens[rows]), fwd_hooks=hooks)
            return logits[:, -1]

        slices = [slice(i, i + self.size) for i in range(0, len(tokens), self.size)]
        return torch.stack([torch.cat([run(head, rows) for rows in slices]) for head in self.heads])


def as_tensor(tokens: Ints) -> Tensor:
    return torch.tensor(tokens, dtype=torch.long)


def _stacked(variants: list[list[Intervention]], chunk: Chunk) -> Tensor:
    return torch.stack(list(chunk.logits(variants)))


def _logits(
    model: Native, tokens: Ints, variants: list[list[Intervention]], paired: Ints | None = None
) -> Tensor:
    work = partial(_stacked, variants)
    return torch.cat(map_chunks(work, model, tokens, chain(*variants), paired=paired), 1)


def _race(
    work: str, ours: Callable[[], Tensor], peer: tuple[float, Tensor], name: str, target: float
) -> Row:
    """Against the peer's seconds, if the results agree. Its loops are long enough to time once."""
    (seconds, a), (theirs, b) = timed(ours), peer
    torch.testing.assert_close(a.softmax(-1), b.softmax(-1), atol=TOLERANCE, rtol=0)
    # At these lengths float32 itself moves a logit of 25 by more than 1e-4, on either side.
    torch.testing.assert_close(a, b, atol=TOLERANCE * float(b.abs().max()), rtol=0)
    return Row(work, min(seconds, *best_of(ours, rounds=1)), theirs, name, target)


@torch.no_grad()
def _interventions(model: Native, peer: Peer, pairs: Pairs) -> Iterator[Row]:
    base, source = pairs.base.tokens, pairs.source.tokens
    patches = [[patch(head)] for head in peer.heads]
    ablations = [[ablate(head)] for head in peer.heads]
    size, last = f"{PAIRS} of {FACTS} facts", slice(-1, None)

    forward, intact = timed(partial(peer.forward, base))
    forward = min(forward, *best_of(partial(peer.forward, base), rounds=1))
    yield _race(
        f"one evaluation, {size}",
        lambda: _logits(model, base, [[]]),
        (forward, intact),
        "TransformerLens forward",
        2,
    )
    caching, (copied, zs) = timed(partial(peer.cache, source))
    looping, patched = timed(partial(peer.each_head, base, zs, last))
    yield _race(
        f"patch each head at the last position, {size}, from cold",
        lambda: _logits(model, base, [[], *patches], source),
        (forward + caching + looping, torch.cat([intact, patched])),
        LOOP,
        15,
    )
    prepared = list(chunks(model, base, paired=source))
    for chunk in prepared:  # the intact passes alone
        next(chunk.logits([[]]))
        chunk.read_paired({head.site for head in peer.heads})
    yield _race(
        "the same, with base and source prepared",
        lambda: torch.cat([_stacked(patches, chunk) for chunk in prepared], 1),
        (looping, patched),
        LOOP,
        100,
    )
    prepared.clear()

    others = {site: z.roll(1, 0) for site, z in zs.items()}
    looping, ablated = timed(partial(peer.each_head, source, others, slice(None)))
    yield _race(
        f"ablate each head at all positions, {size}",
        lambda: _logits(model, source, [[], *ablations]),
        (caching + looping, torch.cat([copied, ablated])),
        LOOP,
        4,
    )


@torch.no_grad()
def _rounding(model: Native, peer: Peer, tokens: Ints) -> Row:
    """Each side's largest error in a logit, against the peer in float64."""
    double = to_transformer_lens(model.module).double()
    exact = torch.cat([double(batch)[:, -1] for batch in torch.split(as_tensor(tokens), peer.size)])
    ours, theirs = (
        float((logits - exact).abs().max())
        for logits in (_logits(model, tokens, [[]]), peer.forward(tokens))
    )
    return Row("a logit's largest rounding error", ours, theirs, "TransformerLens", unit="")


def _fit_das(
    peer: Peer, site: str, rank: int, pairs: Pairs, accuracy: Callable[[Tensor], float]
) -> list[tuple[float, float]]:
    """Its seconds so far and its accuracy after each update, at its own settings."""
    from transformer_lens.tools.analysis import interchange

    base, source, targets = map(as_tensor, (pairs.base.tokens, pairs.source.tokens, pairs.targets))
    last, scoring, course = torch.full((len(base),), base.shape[1] - 1), 0.0, []

    def score(*_: object) -> None:
        nonlocal scoring
        subspace = watched.call_args.args[0]  # fit_das shows it to no one until it ends
        seconds, reached = timed(partial(accuracy, subspace.basis.detach()))
        scoring += seconds
        course.append((time.perf_counter() - start - scoring, reached))

    step, start = interchange.SubspaceInterchange, time.perf_counter()
    with (
        mock.object(interchange, step.__name__, wraps=step) as watched,
        register_optimizer_step_post_hook(score),
    ):
        interchange.fit_das(
            *(peer.model, site, base, source, targets, lambda tokens: peer.model(tokens)[:, -1]),
            rank=rank,
            base_positions=last,
            source_positions=last,
            micro_batch_size=peer.size * 2,  # its sequences are under half as long here
        )
    return course


def _subspace(model: Native, peer: Peer) -> Iterator[Row]:
    """Rank 16 in the last layer, from the same 2,000 pairs, and scored on 1,000 others."""
    layer, rank = model.shape.layers - 1, min(16, model.shape.width)
    draw = partial(subspace_pairs, "closure", 2000, 20, FITTING)
    site, pairs, places = attention_site(layer), draw(), places_in(USUAL_SITE, [layer])
    fresh = subspace_pairs("closure", 1000, 20, 0)
    prepared = list(chunks(model, fresh.base.tokens, paired=fresh.source.tokens))

    def accuracy(basis: Tensor) -> float:
        said = torch.cat([next(chunk.logits([[swap(site, basis)]])) for chunk in prepared])
        return float(np.mean(said.argmax(1).numpy() == fresh.targets))

    def ours(n: int, updates: int, pairs: Pairs = pairs) -> tuple[float, float]:
        job = partial(fit, model, [pairs[:n]], places, [Aim(rank, pairs.targets[:n])], updates, 0)
        seconds, ((basis,),) = timed(job)
        return min(seconds, *best_of(job, rounds=1)), accuracy(basis)

    usual, best = ours(len(pairs), Subspace().updates)
    course = _fit_das(peer, site, rank, pairs, accuracy)
    whole, final = course[-1]
    work = f"fit a closure subspace on independent pairs: {best:.3f}"
    yield Row(work, usual, whole, f"fit_das: {final:.3f}", 20)
    shared, reached = ours(len(pairs), Subspace().updates, draw(chained=True))
    yield Row(f"the same, on chained pairs, as by default: {reached:.3f}", shared, whole, "fit_das")

    goal = min(best, max(reached for _, reached in course)) - CLOSE
    updates = next(i for i, (_, reached) in enumerate(course) if reached >= goal)
    stopped = course[updates][0], f"fit_das, stopped after {updates + 1} updates"
    shorter = ((n, *ours(n, 30)) for n in range(128, len(pairs), 32))
    n, least = next(((n, took) for n, took, got in shorter if got >= goal), (len(pairs), usual))
    yield Row(f"the same, both stopped at {goal:.3f}: {n:,} pairs", least, *stopped)
    yield Row("the same, with only the peer stopped", usual, *stopped)


def _first_figure(run: str) -> Row:
    """With the checkpoint's intact pass at hand, as in the app, and a head not ablated before."""
    measure(run, None, make_request("eval", {"n": 32}))
    request = make_request("eval", {"n": 32, "ablate": ["0.0"]})
    seconds, _ = timed(lambda: measure(run, None, request))
    return Row("a first-layer ablation, 32 sequences a mechanism", seconds, target=0.3)


def _memory(run: str, work: str) -> Row:
    code = _MEMORY.format(_BOUNDED[work])
    with TemporaryDirectory() as home:
        peak = partial(subprocess.check_output, env=os.environ | {"IALG_HOME": home})
        few, many = (
            int(peak([sys.executable, "-c", code, run, str(n)])) for n in (PAIRS, 10 * PAIRS)
        )
    return Row(
        f"peak memory of {work}, at ten times the sequences", many / few, target=1.2, unit="x"
    )


def rows() -> Iterator[Row]:
    run = benchmark_run()
    model, pairs = Native(load_model(open_run(run))), copy_pairs("verbatim", PAIRS, FACTS, 0)
    yield _first_figure(run)
    if sys.platform == "linux":
        yield from (_memory(run, work) for work in _BOUNDED)
    peer = Peer(model, pairs.source.tokens)
    yield from _interventions(model, peer, pairs)
    yield _rounding(model, peer, np.vstack([pairs.base.tokens, pairs.source.tokens]))
    yield from _subspace(model, peer)
