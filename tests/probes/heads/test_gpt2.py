import numpy as np
import pytest

from ialg import measure
from ialg.pretrained.hub import open_pretrained

pytestmark = pytest.mark.download
GPT2 = "openai-community/gpt2"


def test_the_usually_cited_induction_heads_come_out_on_top():
    scores = measure("heads", model=GPT2, score="prefix-matching", n=8).scores
    best = {divmod(int(i), 12) for i in np.argsort(-scores.ravel())[:5]}
    assert best == {(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)}


def test_the_previous_token_head_4_11_feeds_the_keys_of_5_5():
    wiring = measure("head-paths", model=GPT2, into=["5.5"], n=2)
    edge = wiring.into("5.5")[0]
    assert (edge.sender, edge.route) == ("4.11", "K") and wiring.node("4.11").job == "previous"


def test_scores_on_typed_text_agree_with_head_detector():
    from transformer_lens.head_detector import detect_head
    from transformer_lens.model_bridge import TransformerBridge

    text = open_pretrained(GPT2).task.example
    seen = measure("attention", model=GPT2, text=text)
    theirs = detect_head(TransformerBridge.boot_transformers(GPT2), text, "induction_head")
    repeated = len(seen.tokens) - len(set(seen.tokens))
    ours = seen.scores["prefix-matching"] * repeated / len(seen.tokens)
    assert np.allclose(ours, theirs, atol=1e-5) and ours.max() > 0.05
