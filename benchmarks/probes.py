"""The engine beside TransformerLens's own model, on the same weights and sequences.

No result is cached: the engine's model has no key, and every job starts from tokens. The peer
runs at the batch size that is fastest for it.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.common import Row, benchmark_run, best_of
from ialg.algebra.pairs import Pairs, copy_pairs, subspace_pairs
from ialg.experiments import make_request, measure
from ialg.model.lens import to_transformer_lens
from ialg.probes.engine.interventions import Intervention, Part, ablate, patch, swap
from ialg.probes.engine.native import Native
from ialg.probes.engine.running import Chunk, chunks
from ialg.probes.subspaces.alignment import Aim, fit
from ialg.probes.subspaces.fitting import FITTING, outcomes
from ialg.runs.folder import open_run
from ialg.runs.weights import load_model
from ialg.task import Ints

PAIRS, FACTS = 256, 50
TOLERANCE = 1e-4
LOOP = "TransformerLens run_with_hooks"
_MEMORY = """
import sys, ialg
ialg.measure("eval", sys.argv[1], dist="copy", facts=50, n=int(sys.argv[2]), ablate=["0.0"])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Peer:
    def __init__(self, model: Native, example: Ints) -> None:
        self.model, self.heads = to_transformer_lens(model.module), model.shape.all_heads
        sizes = (8, 32, 128)
        times = best_of(*(partial(self.forward, example[:128], size) for size in sizes), rounds=2)
        self.size = sizes[int(np.argmin(times))]

    def forward(self, tokens: Ints, size: int | None = None) -> Tensor:
        batches = torch.split(_tensor(tokens), size or self.size)
        return torch.cat([self.model(batch)[:, -1] for batch in batches])[None]

    def cache(self, tokens: Ints) -> tuple[Tensor, dict[str, Tensor]]:
        sites = list({head.site for head in self.heads})
        batches = torch.split(_tensor(tokens), self.size)
        runs = [self.model.run_with_cache(batch, names_filter=sites) for batch in batches]
        zs = {site: torch.cat([cache[site] for _, cache in runs]) for site in sites}
        return torch.cat([logits[:, -1] for logits, _ in runs])[None], zs

    def each_head(self, tokens: Ints, zs: dict[str, Tensor], positions: slice) -> Tensor:
        def put(z: Tensor, hook: Any, head: Part, rows: slice) -> Tensor:
            z[:, positions, head.head] = zs[head.site][rows, positions, head.head]
            return z

        def run(head: Part, rows: slice) -> Tensor:
            hooks = [(head.site, partial(put, head=head, rows=rows))]
            logits: Tensor = self.model.run_with_hooks(_tensor(tokens[rows]), fwd_hooks=hooks)
            return logits[:, -1]

        slices = [slice(i, i + self.size) for i in range(0, len(tokens), self.size)]
        return torch.stack([torch.cat([run(head, rows) for rows in slices]) for head in self.heads])


def _tensor(tokens: Ints) -> Tensor:
    return torch.tensor(tokens, dtype=torch.long)


def _logits(each: Iterator[Chunk], variants: list[list[Intervention]]) -> Tensor:
    return torch.cat([torch.stack(list(chunk.logits(variants))) for chunk in each], 1)


def _timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def _race(
    work: str, ours: Callable[[], Tensor], peer: Callable[[], Tensor], name: str, target: float
) -> Row:
    """Each side's best of as many turns as fit in half a minute, if their results agree."""
    (mine, a), (theirs, b) = _timed(ours), _timed(peer)
    torch.testing.assert_close(a.softmax(-1), b.softmax(-1), atol=TOLERANCE, rtol=0)
    # At these lengths float32 itself moves a logit of 25 by more than 1e-4, on either side.
    torch.testing.assert_close(a, b, atol=TOLERANCE * float(b.abs().max()), rtol=0)
    again = best_of(ours, peer, rounds=min(4, int(30 / theirs)))
    return Row(work, min(mine, again[0]), min(theirs, again[1]), name, target)


@torch.no_grad()
def _interventions(model: Native, peer: Peer, pairs: Pairs) -> Iterator[Row]:
    base, source = pairs.base.tokens, pairs.source.tokens
    patches = [[patch(head)] for head in peer.heads]
    ablations = [[ablate(head)] for head in peer.heads]
    size, last = f"{PAIRS} of {FACTS} facts", slice(-1, None)

    yield _race(
        f"one evaluation, {size}",
        lambda: _logits(chunks(model, source), [[]]),
        lambda: peer.forward(source),
        "TransformerLens forward",
        2,
    )
    yield _race(
        f"patch each head at the last position, {size}, from cold",
        lambda: _logits(chunks(model, base, paired=source), [[], *patches]),
        lambda: torch.cat([peer.forward(base), peer.each_head(base, peer.cache(source)[1], last)]),
        LOOP,
        15,
    )
    prepared, (_, zs) = list(chunks(model, base, paired=source)), peer.cache(source)
    for chunk in prepared:  # the intact passes alone
        next(chunk.logits([[]]))
        chunk.read_paired({head.site for head in peer.heads})
    yield _race(
        "the same, with base and source prepared",
        lambda: _logits(iter(prepared), patches),
        lambda: peer.each_head(base, zs, last),
        LOOP,
        100,
    )
    prepared.clear()

    def resampled() -> Tensor:
        intact, zs = peer.cache(source)
        others = {site: z.roll(1, 0) for site, z in zs.items()}
        return torch.cat([intact, peer.each_head(source, others, slice(None))])

    yield _race(
        f"ablate each head at all positions, {size}",
        lambda: _logits(chunks(model, source), [[], *ablations]),
        resampled,
        LOOP,
        4,
    )


def _subspace(model: Native, peer: Peer) -> Iterator[Row]:
    """Both fit rank 16 on the same 2,000 pairs, and are scored on 2,000 others."""
    from transformer_lens.tools.analysis.interchange import fit_das

    layer = model.shape.layers - 1
    site, rank = f"blocks.{layer}.hook_attn_out", min(16, model.shape.width)
    pairs, fresh = (subspace_pairs("closure", 2000, 20, seed) for seed in (FITTING, 0))
    base, source, targets = map(_tensor, (pairs.base.tokens, pairs.source.tokens, pairs.targets))

    def accuracy(basis: Tensor) -> float:
        return outcomes(model, fresh, [[swap(site, basis)]])[0].accuracy.value

    def theirs(epochs: int) -> Tensor:
        last = torch.full((len(base),), base.shape[1] - 1)
        found = fit_das(
            *(peer.model, site, base, source, targets, lambda tokens: peer.model(tokens)[:, -1]),
            rank=rank,
            base_positions=last,
            source_positions=last,
            epochs=epochs,
            micro_batch_size=32,
        )
        basis: Tensor = found.basis
        return basis

    ours = partial(fit, model, pairs, layer, [Aim(rank, pairs.targets)], 200, 0)
    seconds, (basis,) = min((_timed(ours) for _ in range(2)), key=lambda turn: turn[0])
    reached, matched = accuracy(basis), False
    for epochs in (2, 5, 10, 20):  # 20 is its default
        if matched and epochs < 20:
            continue
        peer_seconds, basis = _timed(partial(theirs, epochs))
        peer_reached = accuracy(basis)
        matched = peer_reached >= reached - 0.005
        if matched or epochs == 20:
            how = "its default 20 epochs" if epochs == 20 else f"stopped at {epochs} epochs"
            work = f"fit a closure subspace, to an accuracy of {reached:.3f}"
            yield Row(work, seconds, peer_seconds, f"fit_das, {how}: {peer_reached:.3f}", 50)


def _first_figure(run: str) -> Row:
    """With the checkpoint's intact pass at hand, as in the app, and a head not ablated before."""
    measure(run, None, make_request("eval", {"n": 32}))
    request = make_request("eval", {"n": 32, "ablate": ["0.0"]})
    seconds, _ = _timed(lambda: measure(run, None, request))
    return Row("a first-layer ablation, 32 sequences a mechanism", seconds, target=0.3)


def _memory(run: str) -> Row:
    few, many = (
        int(subprocess.check_output([sys.executable, "-c", _MEMORY, run, str(n)]))
        for n in (PAIRS, 10 * PAIRS)
    )
    return Row("peak memory, at ten times the sequences", many / few, target=1.2, unit="x")


def rows() -> Iterator[Row]:
    run = benchmark_run()
    model, pairs = Native(load_model(open_run(run))), copy_pairs("verbatim", PAIRS, FACTS, 0)
    yield _first_figure(run)
    if sys.platform == "linux":
        yield _memory(run)
    peer = Peer(model, pairs.source.tokens)
    yield from _interventions(model, peer, pairs)
    yield from _subspace(model, peer)
