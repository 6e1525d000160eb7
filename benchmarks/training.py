"""Training and sampling, at the demo's shape."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import torch
from msgspec.structs import replace
from torch.nn.functional import cross_entropy

from benchmarks.common import Row, best_of
from ialg.algebra.sampler import sample
from ialg.config import RunConfig
from ialg.model.init import initialise
from ialg.model.lens import to_transformer_lens
from ialg.runs.weights import model_from
from ialg.tasks import make_task
from ialg.training.machine import fast_bfloat16, settle
from ialg.training.measuring import track
from ialg.training.recipes import make_config
from ialg.training.schedule import batch_size, measuring_steps
from ialg.training.trainer import Trainer


def rows() -> Iterator[Row]:
    config = _settled("demo")
    task = make_task(config.task)
    ours = Trainer(config, task)
    eager = Trainer(replace(config, machine=replace(config.machine, compile=False)), task)
    scoring_all = Trainer(replace(config, others_scored=1.0), task)
    peak = _product_peak(ours.dtype)
    for facts in (20, 200):
        stage, size = replace(config.stages[-1], lengths=(facts,)), batch_size(config, task, facts)
        train_batch = task.train_batch(np.random.default_rng(0), stage.data, size.sequences, facts)
        tokens = torch.as_tensor(train_batch.tokens).long()
        halves = (False, True) if fast_bfloat16("cpu") else (False,)
        step = config.steps // 2  # the first steps are not compiled
        jobs = [partial(trainer.learn, step, stage) for trainer in (ours, eager, scoring_all)]
        jobs += [_peer_step(config, tokens, half, n) for half in halves for n in (1000, 4000)]
        best_of(*jobs, rounds=2)
        seconds, uncompiled, unsparing, *peers = best_of(*jobs, rounds=5)
        work, peer = f"train on {size.tokens:,} tokens, {facts} facts", "TransformerLens, AdamW"
        yield Row(work, seconds, min(peers), peer, 3)
        yield Row(f"{work}, no compiler", uncompiled, min(peers), peer)
        yield Row(f"{work}, a loss at every position", unsparing, min(peers), peer)
        flop = size.sequences * config.model.training_flop(size.positions)
        yield Row(f"{work}: share of peak", seconds, flop / peak, f"{peak / 1e9:.0f} GFLOP/s")

    yield from _sampling()
    yield _tracking("asymmetric")
    yield _tracking("quick")


def _sampling() -> Iterator[Row]:
    rng, job = np.random.default_rng(0), partial(sample, "train", 128, 200, 0)
    watched = Mock(wraps=rng)
    with patch("numpy.random.default_rng", return_value=watched):
        job()
    count = sum(int(np.prod(call.args[0])) for call in watched.random.call_args_list)
    ours, as_many, fewer = best_of(
        job, partial(rng.random, count), partial(rng.random, (128, 200)), rounds=50
    )
    yield Row("sample 128 x 200 facts", ours, as_many, f"its {count:,} random numbers", 0.1)
    yield Row("sample 128 x 200 facts", ours, fewer, "one random number a fact")


def _settled(preset: str) -> RunConfig:
    config = make_config(preset, settings=["machine.device=cpu"])
    return settle(config, make_task(config.task), 1)


def _peer_step(
    config: RunConfig, tokens: torch.Tensor, half: bool, pass_tokens: int
) -> Callable[[], None]:
    """It is given its batch, and shares our process's allocator settings."""
    model = to_transformer_lens(initialise(config.model, 0)).requires_grad_(True).train()
    optimiser = torch.optim.AdamW(model.parameters(), 1e-3, fused=True)

    def step() -> None:
        for part in tokens.split(pass_tokens // (tokens.shape[1] - 1)):
            with torch.autocast("cpu", torch.bfloat16, half):
                logits = model(part[:, :-1])
            cross_entropy(logits.float().flatten(0, 1), part[:, 1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        optimiser.zero_grad()

    return step


def _product_peak(dtype: torch.dtype, size: int = 2048) -> float:
    square = torch.randn(size, size).to(dtype)
    return 2 * size**3 / best_of(lambda: square @ square.T)[0]


def _tracking(preset: str) -> Row:
    config = _settled(preset)
    task = make_task(config.task)
    trainer, tracker = Trainer(config, task), task.tracker(config.tracking.sequences)
    stage = config.stages[-1]

    def measure() -> None:
        track(tracker, model_from(config.model, trainer.model.state_dict(), Path(preset)))

    def learn() -> None:
        for step in range(len(stage.lengths)):
            trainer.learn(step, stage)

    learn()
    measuring, learning = best_of(measure, learn)
    spent = measuring * len(measuring_steps(config))
    total = spent + learning / len(stage.lengths) * config.steps
    return Row(f"tracking's share of {preset}", 100 * spent / total, target=10, unit="%")
