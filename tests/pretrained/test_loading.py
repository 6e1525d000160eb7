"""Folders as users bring them: whole, edited or damaged."""

import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from ialg import InputError, limits, measure
from ialg.pretrained.hub import open_pretrained
from tests.pretrained.folders import edit_config, original, write_model


def edit_weights(folder, changes):
    file = folder / "model.safetensors"
    weights = {name: tensor.clone() for name, tensor in load_file(file).items()}
    save_file(weights | changes, file, {"format": "pt"})


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("config.json", "has no config.json"),
        ("model.safetensors", "model.safetensors"),
        ("tokenizer*", "has no tokenizer"),
    ],
)
def test_a_folder_that_lacks_a_file_says_which(copy, lost, message):
    for file in copy.glob(lost):
        file.unlink()
    with pytest.raises(InputError, match=message):
        open_pretrained(str(copy))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_layer": 4}, "lack transformer.h.3"),
        ({"n_layer": 2}, "no place for transformer.h.2"),
        ({"n_inner": 8}, r"mlp.c_fc.bias has shape \[48\], and its config asks for \[8\]"),
        ({"architectures": ["GPT2ForTokenClassification"]}, "not a causal language model"),
        ({"n_embd": 16_384}, f"limit of {limits.PRETRAINED_PARAMETERS:,}"),
    ],
)
def test_a_config_that_does_not_fit_its_weights_is_refused(copy, change, message):
    edit_config(copy, **change)
    with pytest.raises(InputError, match=message):
        open_pretrained(str(copy))


def test_a_bias_that_the_config_does_not_use_is_refused(tmp_path):
    write_model(tmp_path, "llama", attention_bias=True)
    edit_config(tmp_path, attention_bias=False)
    with pytest.raises(InputError, match=r"no place for model.layers.0.self_attn.k_proj.bias"):
        open_pretrained(str(tmp_path))


def test_the_masks_in_older_files_are_not_taken_for_weights(copy):
    before = open_pretrained(str(copy)).model.key
    masks = {"bias": torch.ones(1, 1, 4, 4), "masked_bias": torch.tensor(-1e4)}
    edit_weights(copy, {f"transformer.h.0.attn.{name}": mask for name, mask in masks.items()})
    assert open_pretrained(str(copy)).model.key == before


def test_weights_that_are_not_finite_are_refused(copy):
    edit_weights(copy, {"transformer.h.1.ln_1.bias": torch.full((32,), torch.nan)})
    with pytest.raises(InputError, match=r"transformer.h.1.ln_1.bias holds values that are not"):
        open_pretrained(str(copy))


def test_an_unembedding_in_the_file_is_used_though_the_config_ties_it(copy):
    rows = load_file(copy / "model.safetensors")["transformer.wte.weight"].flip(0)
    edit_weights(copy, {"lm_head.weight": rows})
    tokens = torch.arange(9)[None]
    found = open_pretrained(str(copy)).model.forward(tokens, {}, False)
    torch.testing.assert_close(found, original(copy)(tokens).logits, atol=1e-4, rtol=0)


def test_a_changed_config_gives_new_figures_even_with_its_old_time(folder_of, tmp_path):
    folder = shutil.copytree(folder_of("llama"), tmp_path / "edited")
    before, stat = measure("icl", model=str(folder), n=4), (folder / "config.json").stat()
    rope = {"rope_parameters": {"rope_type": "default", "rope_theta": 90.0}}
    edit_config(folder, **rope)
    os.utime(folder / "config.json", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = measure("icl", model=str(folder), n=4)
    fresh = measure("icl", model=write_model(tmp_path / "fresh", "llama", rope_theta=90.0), n=4)
    assert list(after.loss) == list(fresh.loss) != list(before.loss)
    assert after.measured_on.weights != before.measured_on.weights


def test_a_model_is_named_by_its_content_and_not_by_its_place(copy, folder_of):
    assert open_pretrained(str(copy)).model.key == open_pretrained(folder_of("gpt2")).model.key


def test_a_models_own_code_never_runs(copy):
    (copy / "own.py").write_text(f"open({str(copy / 'ran')!r}, 'w')")
    (copy / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.C"}}')
    with pytest.raises(InputError, match="custom code"):
        open_pretrained(str(copy))
    assert not (copy / "ran").exists()


def test_loading_leaves_the_callers_logging_and_random_state_alone(copy):
    from transformers.utils import logging

    def state():
        return logging.is_progress_bar_enabled(), logging.get_verbosity(), torch.get_rng_state()

    *settings, generator = state()
    open_pretrained(str(copy))
    assert list(state()[:2]) == settings and torch.equal(state()[2], generator)


@pytest.mark.parametrize("name", ["", "./absent", "a/b/c", "two words", "~nobody/x", "a/b@"])
def test_a_name_that_is_neither_a_folder_nor_a_models_is_refused(name):
    with pytest.raises(InputError, match="There is no model at"):
        open_pretrained(name)


def test_the_app_asks_anew_once_a_file_in_the_folder_changes(copy):
    from ialg.probes.heads import Heads
    from ialg_tui.worker.jobs import job_on

    before = job_on(Heads(), None, None, str(copy))
    assert job_on(Heads(), None, None, str(copy)) == before
    edit_config(copy, layer_norm_epsilon=0.1)
    assert job_on(Heads(), None, None, str(copy)) != before
