import pytest
import torch

from ialg.errors import InputError
from ialg.tasks import make_task
from ialg.training.machine import settle
from ialg.training.recipes import make_config
from ialg.training.sweep import plan
from ialg.training.trainer import Trainer

SMALL = [
    "model={layers=2, heads=2, d_head=40, width=56, mlp_width=40, rotary_dims=4}",
    "batch_tokens=300",
    "machine={device='cpu', compile=false, precision='float32'}",
]


def trained(*settings):
    config = make_config(settings=[*SMALL, *settings], steps=20)
    task = make_task(config.task)
    trainer = Trainer(settle(config, task, 1), task)
    losses = [trainer.learn(step, config.stages[0])[0] for step in range(20)]
    return trainer.model, losses


def asymmetry(model):
    """How far renaming the prompt's symbols is from renaming the logits."""
    generator = torch.Generator().manual_seed(0)
    tokens = torch.randint(19, (4, 30), generator=generator)
    renaming = torch.cat([torch.randperm(16, generator=generator), torch.arange(16, 19)])
    with torch.no_grad():
        return (model(renaming[tokens])[..., renaming] - model(tokens)).abs().max()


@pytest.mark.parametrize(
    "settings",
    [
        [],
        ["optimiser.name=adamw", "model.tied=true", "model.biases=all", "model.norm_gains=true"],
        ["model.positions=learned", "model.smeared_keys=true", "model.gated_mlp=true"],
        ["model.mlp_width=0", "model.kv_heads=1", "machine.precision=bfloat16"],
    ],
)
def test_a_symmetric_model_learns_and_answers_alike_under_any_names(settings):
    model, losses = trained("symmetric=true", *settings)
    assert losses[-1] < 0.95 * losses[0]
    assert asymmetry(model) < 1e-4


def test_an_ordinary_model_does_not():
    assert asymmetry(trained("symmetric=false")[0]) > 0.1


@pytest.mark.parametrize(
    ("preset", "setting", "cause"),
    [
        ("quick", "model.heads=8", "head is too narrow"),
        ("quick", "model.mlp_width=16", "MLP is too narrow"),
    ],
)
def test_a_model_without_room_for_the_symbols_is_refused(preset, setting, cause):
    with pytest.raises(InputError, match=cause):
        make_config(preset, settings=["symmetric=true", setting])


@pytest.mark.parametrize(
    ("settings", "symmetric"),
    [([], True), (["model.heads=8"], False), (["task.withhold_zero=true"], False)],
)
def test_the_default_is_symmetric_where_it_can_be(settings, symmetric):
    said = []
    config = make_config(settings=settings, say=said.append)
    assert (config.symmetric, bool(said)) == (symmetric, not symmetric)
    assert config == make_config("quick" if symmetric else "asymmetric", settings=settings)


def test_a_sweep_has_one_recipe_and_symmetry_can_be_left_out_alone(tmp_path):
    jobs = plan(["model.heads=4,8"], tmp_path)
    assert {(job.config.symmetric, job.config.steps) for job in jobs} == {(False, 3500)}
    assert make_config(settings=["symmetric=false"]).steps == make_config().steps


def test_an_ablated_neuron_takes_no_other_with_it():
    def sizes(*settings):
        return trained("symmetric=true", *settings)[0].blocks[0].mlp.up.weight.norm(dim=1)[24:39]

    ablated = sizes("interventions=[{part='mlp.0.39', action='ablate'}]")
    assert (ablated > 0.8 * sizes()).all()
