"""GPT-2's edges and faithfulness curve on indirect objects, beside TransformerLens's own tools.

No score is cached. The peer takes one pair at a time, at a cost that is the same for each, so it is
timed on a few pairs, and on the cheaper end of the curve, and scaled. Both must agree.
"""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.tools.analysis import attribution_patching as theirs

from benchmarks.app import DOWN, launch, settle
from benchmarks.common import Row, benchmark_run, best_of
from ialg.pretrained.hub import Absent, open_pretrained
from ialg.probes.circuits.contrast import Comparison
from ialg.probes.circuits.faithfulness import MIB_SHARES, Faithfulness
from ialg.probes.circuits.scores import STEPS, estimate_edges
from ialg.probes.engine.graph import EMBED, LOGITS, Edge
from ialg.probes.engine.metrics import metric
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import pairs_from
from ialg.records import Record
from ialg.runs.folder import open_run
from ialg.task import Floats, Pairs, silent

GPT2 = "openai-community/gpt2"
UP = "\x1b[A"
PAIRS, PEER_PAIRS = 32, 2
NAMES = ("Mary", "John", "Anna", "Paul", "Alice", "James", "Sarah", "David")
SENTENCE = "When {} and {} walked to the station, {} passed the ticket to"


def our_edge(writer: Any, reader: Any) -> Edge:
    def name(node: Any) -> str:
        if node.kind in (EMBED, LOGITS):
            return str(node.kind)
        return f"mlp.{node.layer}" if node.head is None else f"{node.layer}.{node.head}"

    route = reader.kind[0].upper() if reader.kind.endswith("_input") else None
    return Edge(name(writer), name(reader), route)


def indirect_objects(n: int) -> Iterator[dict[str, str]]:
    """The source has the other name as the second mention."""
    rng = np.random.default_rng(0)
    for _ in range(n):
        named = rng.choice(NAMES, 2, replace=False)
        subject, other = rng.permutation(named)
        yield {
            "base": SENTENCE.format(*named, subject),
            "source": SENTENCE.format(*named, other),
            "answer": f" {other}",
            "source_answer": f" {subject}",
        }


def for_peer(pair: Pairs) -> tuple[torch.Tensor, torch.Tensor, Callable[[Any], Any]]:
    def logit_diff(logits: torch.Tensor) -> torch.Tensor:
        return logits[0, -1, pair.base.answers[0]] - logits[0, -1, pair.source.answers[0]]

    base, source = (torch.tensor(side.tokens).long() for side in (pair.base, pair.source))
    return base, source, logit_diff


def against_peer(loaded: LoadedModel, peer: Any) -> Iterator[Row]:
    loaded.model.key = ""
    records = [Record(*numbered) for numbered in enumerate(indirect_objects(PAIRS))]
    (pairs,) = pairs_from(records, loaded.task, "indirect objects").groups
    graph = loaded.model.shape.graph

    def compared(some: Pairs) -> Comparison:
        return Comparison(loaded.model, [some], metric("logit-diff"))

    def scores(steps: int | None, some: Pairs = pairs) -> Floats:
        return estimate_edges(compared(some), steps, silent)[0].means

    config, seconds = theirs.EdgeAttributionConfig(granularity="edge"), []
    for i in range(PEER_PAIRS):
        pair = pairs[i : i + 1]
        base, source, logit_diff = for_peer(pair)
        start = time.perf_counter()
        by_position = theirs.attribution_patch(peer, source, base, logit_diff, config).edge_scores
        seconds.append(time.perf_counter() - start)
    summed = Counter[Edge]()
    for ends, score in by_position.items():
        summed[our_edge(*ends)] += score
    own = scores(None, pair)
    np.testing.assert_allclose([own[graph.index(e)] for e in summed], [*summed.values()], atol=2e-3)

    plain, integrated = best_of(partial(scores, None), partial(scores, STEPS), rounds=3)
    work = f"{loaded.name}'s {len(graph):,} edges, {PAIRS} pairs of {base.shape[1]} tokens"
    name, cost = "TransformerLens attribution_patch", min(seconds) * PAIRS
    yield Row(f"attribution of {work}", plain, cost, name, target=40)
    yield Row(f"the same with {STEPS} integrated steps", integrated, cost, f"{name}, one step", 15)

    sizes, ranks = [int(share * len(graph)) for share in MIB_SHARES[:-1]], np.abs(scores(STEPS))

    def curve() -> Floats:
        return Faithfulness(compared(pairs)).ranking(ranks).values(sizes, silent)

    ranking, seconds = Faithfulness(compared(pair)).ranking(ranks), []
    for size in (sizes[0], sizes[-1]):
        circuit = ranking.first(size)
        kept = [ends for ends in by_position if circuit[graph.index(our_edge(*ends))]]
        start = time.perf_counter()
        recovered = theirs.faithfulness(peer, base, source, logit_diff, kept).recovered
        seconds.append(time.perf_counter() - start)
        np.testing.assert_allclose(ranking.values([size], silent), recovered, atol=1e-3)
    cost = min(seconds) * len(sizes) * PAIRS
    work = f"the faithfulness curve, {len(sizes)} sizes, on those pairs"
    yield Row(work, best_of(curve, rounds=2)[0], cost, "TransformerLens faithfulness", target=10)


def in_the_app() -> Iterator[Row]:
    """On a copy of the run, which has no stored results."""
    with TemporaryDirectory() as scratch:
        run = open_run(shutil.copytree(open_run(benchmark_run()).path, Path(scratch, "copy")))
        with launch(run, Path(scratch)) as app:
            app.time_until("interval", "3")
            settle(app)
            yield Row("a first circuit in the app", app.time_until("[embed", "9"), target=2)
            delays = []
            for _ in range(10):  # while it is refined
                for key, sign in ((DOWN, "space cuts"), (UP, "space keeps")):
                    app.read(0.1)
                    delays.append(app.time_until(sign, key))
            yield Row("key to frame meanwhile, p95", float(np.percentile(delays, 95)), target=0.05)


def rows() -> Iterator[Row]:
    yield from in_the_app()
    try:
        loaded = open_pretrained(GPT2, download=False)
    except Absent as error:
        print(f"{error} Run `ialg heads --model {GPT2}` once to time it.", file=sys.stderr)
        return
    yield from against_peer(loaded, TransformerBridge.boot_transformers(GPT2, device="cpu").eval())
