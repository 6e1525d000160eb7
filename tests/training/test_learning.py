import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy

from ialg.algebra.sampler import sample
from ialg.algebra.tracking import SEED
from ialg.config import RunConfig, TrackingConfig
from ialg.model.init import initialise
from ialg.runs.folder import open_run
from ialg.runs.weights import load_model
from ialg.tasks import make_task
from ialg.training.estimate import estimate
from ialg.training.loop import train
from ialg.training.machine import settle
from ialg.training.optimisers import Adam, Group, Muon
from ialg.training.schedule import checkpoint_steps, measuring_steps, rate_factor
from ialg.training.trainer import Trainer


@pytest.mark.parametrize("shape", [(16, 16), (8, 24), (24, 8)])
def test_muon_follows_torchs(shape):
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(shape, generator=generator)
    ours, theirs = start.clone().requires_grad_(), start.clone().requires_grad_()
    group = Group([ours], 0.1, 0.1, rate=0.1)
    optimisers = Muon([group], 0.95, torch.float32), torch.optim.Muon([theirs], 0.1, 0.1)
    for _ in range(3):
        ours.grad = torch.randn(shape, generator=generator)
        theirs.grad = ours.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()  # torch's is in bfloat16


def test_adam_is_torchs_bit_for_bit():
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.ones(5, 3, requires_grad=True) for _ in range(2))
    adam = Adam([Group([ours], 0.2, 0.3)], (0.8, 0.9))
    adam.scale_rates(0.5)
    torchs = torch.optim.AdamW([theirs], 0.1, (0.8, 0.9), weight_decay=0.3, fused=True)
    for _ in range(3):
        ours.grad = theirs.grad = torch.randn(5, 3, generator=generator)
        adam.step()
        torchs.step()
    assert torch.equal(ours, theirs) and not torch.equal(ours, torch.ones(5, 3))


def test_bfloat16_learns_as_float32_does(tiny, tiny_run, tmp_path):
    lower = train(tiny("machine.precision=bfloat16"), tmp_path).metrics().curve("train_loss")[1]
    usual = tiny_run.metrics().curve("train_loss")[1]
    assert usual[0] - usual[-1] > 0.3 and lower == pytest.approx(usual, abs=0.03)


@pytest.mark.parametrize("pass_tokens", [40, 4096])
def test_an_update_has_the_weighted_loss_however_it_is_split(tiny, pass_tokens):
    config = tiny(f"machine.pass_tokens={pass_tokens}", "answer_weight=4")
    task, stage = make_task(config.task), config.stages[0]
    trainer = Trainer(settle(config, task, 1), task)
    train_batch = task.train_batch(np.random.default_rng([config.seed, 0]), stage.data, 10, 8)
    tokens = torch.as_tensor(train_batch.tokens).long()
    losses = cross_entropy(trainer.model(tokens[:, :-1]).mT, tokens[:, 1:], reduction="none")
    weights = torch.where(tokens[:, :-1] == 16, 4.0, 1.0)
    expected = ((losses * weights).sum() / weights.sum()).item()
    assert trainer.learn(0, stage)[0] == pytest.approx(expected, rel=1e-5)


def test_the_toll_is_a_penalty_on_the_early_layers_far_attention(tiny):
    config = tiny(
        *("locality.toll=0.5", "locality.free_layers=1", "answer_weight=1", "model.init=gpt2"),
        *("machine.pass_tokens=120", "optimiser.clip=0"),
    )
    task, stage = make_task(config.task), config.stages[0]
    trainer = Trainer(settle(config, task, 1), task)
    trainer.optimisers = []
    trainer.learn(0, stage)

    train_batch = task.train_batch(np.random.default_rng([config.seed, 0]), stage.data, 10, 8)
    tokens, model, seen = (
        torch.as_tensor(train_batch.tokens).long(),
        initialise(config.model, 0),
        [],
    )
    logits = model(tokens[:, :-1], {"blocks.0.attn.hook_pattern": lambda x: seen.append(x) or x})
    far = seen[0].tril(-5).sum((1, 3)).mean()
    (cross_entropy(logits.mT, tokens[:, 1:]) + 0.5 * far).backward()
    for ours, plain in zip(trainer.model.parameters(), model.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, plain.grad, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("share", [0.1, 0.6])
def test_skip_dropout_drops_its_share_of_the_positions(tiny, share):
    config, seen = tiny(f"locality.skip_dropout={share}"), []
    task = make_task(config.task)
    trainer = Trainer(settle(config, task, 1), task)
    trainer.model.register_forward_pre_hook(
        lambda _, __, given: seen.append(given["training"].residual_mask), with_kwargs=True
    )
    for step in range(10):
        trainer.learn(step, config.stages[0])
    assert 1 - torch.cat(seen).mean() == pytest.approx(share, abs=0.03)


def test_the_last_gain_scales_one_matrix_of_the_first_update(tiny):
    weights = []
    for gain in (1, 8):
        config = tiny(f"optimiser.last_gain={gain}")
        task = make_task(config.task)
        trainer = Trainer(settle(config, task, 1), task)
        trainer.learn(0, config.stages[0])
        weights.append(trainer.model.state_dict())
    weights[0]["blocks.1.attn.out.weight"] *= 8
    torch.testing.assert_close(*weights)


def test_training_lowers_the_loss_and_counts_its_cost(tiny_run):
    metrics, model = tiny_run.metrics(), tiny_run.config.model
    losses = metrics.curve("loss")[1]
    assert losses[-1] < losses[0] - 0.3
    assert metrics.at("tokens", 40) == 40 * 400
    attention = 6 * model.layers * model.width * (25 * 41 + 15 * 51) * 400
    assert metrics.at("flop", 40) == 6 * model.parameters * 16_000 + attention
    assert metrics.stage_starts() == [(10, 1)]


def test_tracked_figures_are_those_of_the_weights_as_stored(tiny, tmp_path):
    run = train(tiny("tracking.store=float16", "tracking.sequences=64", "steps=10"), tmp_path)
    model, batch = load_model(run), sample("cancel", 64, 8, SEED)
    right = model(torch.as_tensor(batch.tokens).long())[:, -1].argmax(1).numpy() == batch.answers
    assert run.metrics().at("cancel", 10) == pytest.approx(right.mean(), abs=1e-6)
    stream = sample("train", 32, 8, SEED)
    tokens = torch.as_tensor(np.c_[stream.tokens, stream.answers]).long()
    loss = cross_entropy(model(tokens[:, :-1]).mT, tokens[:, 1:]).item()
    assert run.metrics().at("loss", 10) == pytest.approx(loss, abs=2e-6)


@given(st.integers(1, 10**6), st.integers(100, 10**4), st.integers(10, 50))
def test_every_run_keeps_its_first_and_last_steps_and_ten_checkpoints(steps, every, checkpoints):
    config = RunConfig(steps=steps, tracking=TrackingConfig(every=every, checkpoints=checkpoints))
    kept = checkpoint_steps(config)
    assert (kept[0], kept[-1]) == (0, steps)
    assert len(kept) >= min(10, steps + 1)
    assert set(kept) <= set(measuring_steps(config))
    assert all(0 < rate_factor(config, step) <= 1 for step in (0, steps // 2, steps - 1))


def test_a_measure_that_jumps_earns_a_checkpoint(tiny, tmp_path):
    run = train(tiny("tracking.every=2", "tracking.jump=0"), tmp_path)
    assert run.steps() == measuring_steps(run.config) != checkpoint_steps(run.config)


def test_the_estimate_foretells_the_run(tiny, tiny_run, tmp_path):
    cost, metrics = estimate(tiny(), tmp_path / "new"), tiny_run.metrics()
    assert (cost.tokens, cost.flop) == (metrics.at("tokens", 40), metrics.at("flop", 40))
    used = sum(file.stat().st_size for file in tiny_run.path.rglob("*") if file.is_file())
    assert 0.7 < cost.disk_bytes / used < 1.5


def test_tensorboard_gets_the_same_curves(tiny, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = train(tiny("tracking.tensorboard=true", "steps=10"), tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    steps, values = run.metrics().curve("loss")
    assert [event.step for event in events] == list(steps)
    assert [event.value for event in events] == pytest.approx(values)


def test_two_processes_match_one_and_resume_exactly(tiny, contents, tmp_path):
    settings = "others_scored=0.5", "locality.skip_dropout=0.2"
    single = train(tiny(*settings), tmp_path / "single")
    script = Path(__file__).with_name("train_together.py")
    launch = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    subprocess.run(
        [sys.executable, *launch, "--nproc-per-node", "2", script, tmp_path, *settings],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        check=True,
    )
    assert contents(tmp_path / "broken").items() >= contents(tmp_path / "whole").items()
    together = open_run(tmp_path / "whole")
    assert together.config.machine.processes == 2
    tokens = torch.as_tensor(sample("train", 8, 8, 0).tokens).long()
    torch.testing.assert_close(
        load_model(together)(tokens), load_model(single)(tokens), atol=2e-3, rtol=0
    )
    for name in ("train_loss", "loss", "tokens"):
        ours, alone = (run.metrics().curve(name) for run in (together, single))
        np.testing.assert_allclose(ours, alone, atol=2e-4)
