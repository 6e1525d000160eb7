import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

import ialg
from ialg.errors import InputError
from ialg.model.init import initialise
from ialg.runs.marks import marks
from ialg.runs.weights import load_model, model_from
from ialg.tasks import make_task
from ialg.training.loop import resume, train
from ialg.training.machine import settle
from ialg.training.trainer import Trainer

QKV, OUT = "blocks.0.attn.qkv.weight", "blocks.0.attn.out.weight"
TOKENS = torch.as_tensor(ialg.sample("train", 6, 8, 0).tokens).long()


def setting(part, action, **more):
    fields = {"part": part, "action": action, **more}
    return f"interventions=[{{{', '.join(f'{k}={v!r}' for k, v in fields.items())}}}]"


def zero(index):
    def hook(x):
        x = x.clone()
        x[index] = 0
        return x

    return hook


def attend(head, pattern):
    def hook(x):
        x = x.clone()
        x[:, head] = pattern(x.shape[-1])
        return x

    return hook


def previous(n):
    return torch.eye(n)[[0, *range(n - 1)]]


HOOKS = {
    setting("0.1", "ablate"): {"blocks.0.attn.hook_z": zero(np.s_[:, :, 1])},
    setting("1.0.k", "ablate"): {"blocks.1.attn.hook_k": zero(np.s_[:, :, 0])},
    setting("mlp.1", "ablate"): {"blocks.1.hook_mlp_out": zero(...)},
    setting("mlp.0.3", "ablate"): {"blocks.0.mlp.hook_post": zero(np.s_[..., 3])},
    setting("attn.0", "ablate"): {"blocks.0.hook_attn_out": zero(...)},
    setting("0.1", "clamp", pattern="previous-token"): {
        "blocks.0.attn.hook_pattern": attend(1, previous)
    },
    setting("1.0", "clamp", pattern="current-token"): {
        "blocks.1.attn.hook_pattern": attend(0, torch.eye)
    },
    setting("1.1", "clamp", pattern="first-token"): {
        "blocks.1.attn.hook_pattern": attend(1, lambda n: torch.eye(n)[[0] * n])
    },
    setting("0.0.pattern", "clamp", pattern="uniform"): {
        "blocks.0.attn.hook_pattern": attend(
            0, lambda n: torch.ones(n, n).tril() / torch.arange(1, n + 1)[:, None]
        )
    },
}


@pytest.mark.parametrize("intervention", HOOKS)
def test_an_update_has_the_gradients_of_a_plain_hook(tiny, intervention):
    config = tiny(intervention, "model.init=gpt2", "answer_weight=1", "optimiser.clip=0")
    task, stage = make_task(config.task), config.stages[0]
    trainer = Trainer(settle(config, task, 1), task)
    trainer.optimisers = []
    trainer.learn(0, stage)

    batch = task.train_batch(np.random.default_rng([0, 0]), stage.data, 10, 8)
    tokens, plain = torch.as_tensor(batch.tokens).long(), initialise(config.model, 0)
    cross_entropy(plain(tokens[:, :-1], HOOKS[intervention]).mT, tokens[:, 1:]).backward()
    for ours, theirs in zip(trainer.model.parameters(), plain.parameters(), strict=True):
        assert torch.equal(ours, theirs)
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("intervention", HOOKS)
def test_a_checkpoint_is_loaded_and_measured_as_it_was_trained(tiny_run, tmp_path, intervention):
    run = ialg.fork(tiny_run, out=tmp_path, settings=[intervention], steps=1)
    plain = model_from(run.config.model, load_file(run.checkpoint(41)), tmp_path)
    expected = plain(TOKENS, HOOKS[intervention])
    assert not torch.allclose(expected, plain(TOKENS), atol=1e-4)
    hooked = ialg.load(run)
    torch.testing.assert_close(hooked(TOKENS), expected)
    torch.testing.assert_close(hooked.run_with_cache(TOKENS)[0], expected)

    batch = ialg.sample("train", 6, 8, 0)
    for edit, hook in (
        (ialg.ablate("mlp.0", "zero"), {"blocks.0.hook_mlp_out": zero(...)}),
        (ialg.ablate("mlp.0@-1", "zero"), {"blocks.0.hook_mlp_out": zero(np.s_[:, -1])}),
    ):
        logits = torch.as_tensor(ialg.evaluate(hooked, batch, [edit]).logits)
        torch.testing.assert_close(logits, plain(TOKENS, HOOKS[intervention] | hook)[:, -1])
    assert "trained with" in str(ialg.measure("eval", run, n=8).measured_on)


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
def test_a_frozen_head_stays_bit_for_bit_between_its_steps(tiny, tmp_path, optimiser):
    frozen = setting("0.1", "freeze", start=3, end=7)
    more = (
        "steps=10",
        "tracking.checkpoints=11",
        "optimiser.matrix_decay=1",
        "optimiser.other_decay=1",
    )
    run = train(tiny(frozen, f"optimiser.name={optimiser}", *more), tmp_path)

    def head(step, number):
        weights = load_file(run.checkpoint(step))
        qkv, bias = weights[QKV].view(3, 2, -1), weights["blocks.0.attn.qkv.bias"].view(3, 2, -1)
        parts = qkv[:, number], bias[:, number], weights[OUT].view(16, 2, -1)[:, number]
        return torch.cat([part.flatten() for part in parts])

    moved = [[not torch.equal(head(s, n), head(s + 1, n)) for s in range(10)] for n in (0, 1)]
    assert moved == [[True] * 10, [True] * 3 + [False] * 4 + [True] * 3]
    assert [bool(run.config.trained_with(s)) for s in (3, 4, 7, 8)] == [False, True, True, False]
    assert [(m.step, m.label) for m in marks(run, run.metrics()) if m.kind == "intervention"] == [
        (3, "0.1 frozen"),
        (7, "0.1 freed"),
    ]


def test_given_weights_are_held_and_outlive_their_run(tiny, tiny_run, tmp_path):
    donor = shutil.copytree(tiny_run.path, tmp_path / "donor")
    config = tiny(setting("attn.0", "clamp", weights=str(donor)), "steps=4", "seed=1")
    run = train(config, tmp_path / "run", interrupted=lambda: True)
    shutil.rmtree(donor)
    fork = ialg.fork(resume(run), out=tmp_path / "fork")
    given = load_model(tiny_run).state_dict()
    for model in (load_model(run, 0), load_model(run, 4), load_model(fork)):
        same = {name for name, w in model.state_dict().items() if torch.equal(w, given[name])}
        assert same == {QKV, OUT, "blocks.0.attn.qkv.bias"}


def test_a_clamp_is_not_exported_without_its_pattern(tiny, tmp_path):
    run = train(tiny(setting("0.0", "clamp", pattern="uniform"), "steps=1"), tmp_path / "run")
    with pytest.raises(InputError, match="clamped pattern"):
        ialg.export_run(run, tmp_path / "out")


@pytest.mark.parametrize(
    ("intervention", "message"),
    [
        (setting("2.0", "ablate"), "layer must be from 0 to 1"),
        (setting("0.2", "freeze"), "head must be from 0 to 1"),
        (setting("mlp.0.16", "freeze"), "neuron must be from 0 to 15"),
        (setting("resid.0", "freeze"), "not a part with weights"),
        (setting("0.0@-1", "ablate"), "leave out any @"),
        (setting(1.10, "ablate"), "expected str"),
        (setting("0.0", "clamp"), "either a pattern"),
        (setting("0.0", "clamp", pattern="previous"), "Did you mean 'previous-token'"),
        (setting("mlp.0", "clamp", pattern="uniform"), "not a head"),
        (setting("0.0", "freeze", pattern="uniform"), "go with a clamp"),
        (setting("0.0", "ablate", mode="mean"), "Choose from: zero"),
        (setting("0.0", "ablate", start=5, end=5), "not after its start"),
        (setting("0.0", "ablate", start=40), "would never have"),
        (setting("0.0", "clamp", weights="induction"), "another shape"),
        ("interventions=[{part=0.0, action=ablate}]", "words need quotes"),
    ],
)
def test_an_intervention_that_cannot_apply_is_refused(tiny, intervention, message):
    with pytest.raises(InputError, match=message):
        tiny(intervention)


@pytest.mark.parametrize(
    ("other", "refused"),
    [
        ("{part='0.0', action='clamp', pattern='uniform', start=4}", True),
        ("{part='0.0', action='ablate'}", True),
        ("{part='attn.0', action='ablate'}", True),
        ("{part='0.0', action='clamp', pattern='uniform', start=5}", False),
        ("{part='0.1', action='ablate'}", False),
        ("{part='0.0.v', action='ablate'}", False),
        ("{part='attn.0', action='freeze'}", False),
    ],
)
def test_an_intervention_that_another_would_undo_is_refused(tiny, other, refused):
    both = f"interventions=[{{part='0.0', action='clamp', pattern='first-token', end=5}}, {other}]"
    if refused:
        with pytest.raises(InputError, match="cannot have both"):
            tiny(both)
    else:
        assert len(tiny(both).interventions) == 2


def test_a_history_names_and_marks_an_intervention_that_has_ended(tiny, tmp_path):
    run = train(tiny(setting("0.0", "ablate", start=4, end=30)), tmp_path)
    said = "trained with 0.0 ablated to zero from step 4 until step 30"
    for name in ("eval-history", "heads-history", "patch-history", "probe-history"):
        result = ialg.measure(name, run, n=64, checkpoints=3)
        assert result.measured_on.interventions == said
        assert result.stages == ((4, "0.0 ablated to zero"), (10, "unique"), (30, "0.0 freed"))
    assert not ialg.measure("eval", run, n=8).measured_on.interventions
    assert not ialg.measure("eval-history", run, 4, n=8).measured_on.interventions
