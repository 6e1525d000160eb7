import numpy as np
import pytest

from ialg.algebra.tokens import VOCABULARY, to_batch, to_facts, to_tokens
from ialg.errors import InputError

FACTS = np.array([[(10, 11, 12), (0, 15, 12)], [(1, 1, 1), (1, 2, 3)], [(1, 1, 1), (1, 2, -1)]])


def test_tokens_have_the_papers_ids():
    tokens = to_tokens(FACTS)[0]
    assert tokens.tolist() == [18, 10, 11, 16, 12, 18, 0, 15, 16, 12]
    assert "".join(VOCABULARY[token] for token in tokens) == ",ab=c,0f=c"


def test_facts_come_back_from_tokens_and_from_prompts():
    assert (to_facts(to_tokens(FACTS)) == FACTS).all()
    prompts = to_facts(to_batch(FACTS, "", "").tokens)
    assert (prompts[:, 0] == FACTS[:, 0]).all()
    assert prompts[:, 1].tolist() == [[0, 15, -1], [1, 2, -1], [1, 2, -1]]
    with pytest.raises(InputError, match="7 tokens"):
        to_facts(to_tokens(FACTS)[:, :7])


def test_chance_is_a_guess_among_the_symbols_that_the_prompt_shows():
    batch = to_batch(FACTS, "", "")
    assert batch.answers.tolist() == [12, 3, -1]
    assert batch.chance.tolist() == [1 / 5, 0, 1 / 2]
