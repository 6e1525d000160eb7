"""Changing an algebra sequence. Each function takes one line of text and gives another."""

import numpy as np

from ialg.algebra.text import format_facts, parse
from ialg.algebra.tokens import SYMBOLS
from ialg.errors import InputError
from ialg_tui.lab.state import TypedPrompt


def facts_of(text: str) -> list[str]:
    """Each fact as `ab=c`, with `?` for a missing answer."""
    return parse(text, "the sequence").text(0).split(",")[1:]


def prompts(text: str, origin: str) -> tuple[TypedPrompt, ...]:
    """One for each line."""
    sequences = parse(text, origin)
    return tuple(TypedPrompt(sequences.text(row)) for row in range(min(len(sequences), 1000)))


def replaced(text: str, place: int, typed: str) -> str:
    """`typed` may be any number of facts, and so also inserts and deletes."""
    facts = facts_of(text)
    facts[place : place + 1] = [typed]
    if not typed.strip() and place == len(facts) - 1:
        raise InputError("That is the query. Choose a fact with the arrows, to delete it.")
    return parse(",".join(facts), "the sequence").text(0)


def with_false_identity(text: str, place: int, operand: int) -> str:
    """Insert a fact which says that the query's first or second operand is an identity."""
    facts = facts_of(text)
    query = facts[-1][:2]
    others = [symbol for fact in facts[:-1] for symbol in fact if symbol not in f"{query}="]
    if not others:
        raise InputError("The context needs a symbol besides the query's, to show an identity on.")
    pair = query[0] + others[0] if operand == 0 else others[0] + query[1]
    return replaced(text, place, f"{pair}={others[0]},{facts[place]}")


def renamed(text: str, seed: int) -> str:
    """The same facts with the symbols shuffled. The same seed shuffles a source alike."""
    facts = parse(text, "the sequence").facts(0)
    names = np.append(np.random.default_rng(seed).permutation(SYMBOLS), -1)  # -1 stays missing
    return format_facts(names[facts][None])[0]
