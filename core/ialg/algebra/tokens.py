"""Facts as tokens. A fact (a, b, c) is the five tokens `,ab=c`, and the last fact is the query."""

lazy import numpy as np

from ialg.errors import InputError
from ialg.task import Batch, Bools, Floats, Ints

SYMBOLS = 16
EQUALS = 16
COMMA = 18
VOCABULARY = (*"0123456789abcdef", "=", "^", ",")
TOKENS_PER_FACT = 5

_SLOTS = (1, 2, 4)  # where a, b and c stand among a fact's tokens


def to_tokens(facts: Ints) -> Ints:
    """Facts [n, k, 3] as tokens [n, 5k]."""
    n, k, _ = facts.shape
    tokens = np.empty((n, k, TOKENS_PER_FACT), facts.dtype)
    tokens[..., 0] = COMMA
    tokens[..., 3] = EQUALS
    for part, slot in enumerate(_SLOTS):
        tokens[..., slot] = facts[..., part]
    return tokens.reshape(n, k * TOKENS_PER_FACT)


def to_facts(tokens: Ints) -> Ints:
    """Tokens [n, 5k] as facts [n, k, 3]. Prompts [n, 5k - 1] get -1 for the query's answer."""
    n, length = tokens.shape
    k = (length + 1) // TOKENS_PER_FACT
    if k * TOKENS_PER_FACT - length not in (0, 1):
        raise InputError(f"{length} tokens are neither whole facts nor a prompt that ends at =.")
    facts = np.full((n, k, 3), -1, np.int16)
    for part, slot in enumerate(_SLOTS):
        column = tokens[:, slot::TOKENS_PER_FACT]
        facts[:, : column.shape[1], part] = column
    return facts


def exchanged(symbols: Ints, first: Ints, second: Ints) -> Ints:
    """Symbols [n, ...] in which two symbols [n] of each row have changed places."""
    x, y = (one.reshape(-1, *[1] * (symbols.ndim - 1)) for one in (first, second))
    return np.where(symbols == x, y, np.where(symbols == y, x, symbols)).astype(symbols.dtype)


def members(masks: Ints) -> Bools:
    """Sets of symbols [..., symbol], from masks [...] with bit i for symbol i."""
    return np.asarray(masks[..., None] & 1 << np.arange(SYMBOLS, dtype=np.uint16) > 0)


def shown(facts: Ints) -> Bools:
    """The symbols that each prompt shows, as [n, symbol]."""
    n, k, _ = facts.shape
    prompts = facts.reshape(n, 3 * k)[:, :-1].astype(np.uint16)
    return members(np.bitwise_or.reduce(np.left_shift(1, prompts, out=prompts), axis=1))


def chance(facts: Ints) -> Floats:
    """The accuracy of a uniform guess among the symbols shown: 0 if the answer is not one."""
    symbols, answers = shown(facts), facts[:, -1, 2]
    reachable = symbols[np.arange(len(facts)), answers] | (answers < 0)
    return np.asarray(reachable / symbols.sum(1))


def to_batch(facts: Ints, name: str, about: str) -> Batch:
    """The questions that these sequences ask. Each prompt ends at its query's `=`."""
    prompts, answers = to_tokens(facts)[:, :-1], facts[:, -1, 2].copy()
    return Batch(name, about, prompts, answers, chance(facts), vocabulary=VOCABULARY)
