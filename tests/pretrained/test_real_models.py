"""A real model of the NeoX layout and one of Llama's, with their own tokenizers."""

import numpy as np
import pytest
import torch

import ialg
from ialg.pretrained.converting import Converted
from ialg.pretrained.hub import open_pretrained

pytestmark = [
    pytest.mark.download,
    pytest.mark.parametrize(
        "name", ["EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M-Instruct"]
    ),
]


def test_it_is_converted_and_gives_its_own_probabilities_on_text(name):
    from transformers import AutoModelForCausalLM

    assert isinstance(open_pretrained(name).model, Converted)
    model, text = ialg.load(name), "Zoë paid €5. The capital of France is"
    tokens = model.to_tokens(text)
    assert model.to_string(tokens[0, 1:]) == text
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).requires_grad_(False)
    wanted = theirs(tokens).logits.softmax(-1)
    torch.testing.assert_close(model(text).softmax(-1), wanted, atol=5e-3, rtol=0)


def test_it_has_an_induction_head_whose_keys_compose(name):
    matching = ialg.measure("heads", model=name, n=4).scores
    composing = ialg.measure("heads", model=name, score="k-composition").scores
    assert matching.max() > 0.7
    assert composing.flat[matching.argmax()] > np.nanmedian(composing)
