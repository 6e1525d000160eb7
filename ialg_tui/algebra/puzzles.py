"""Short queries for a person to answer, each solved by one algorithm alone."""

from dataclasses import dataclass
from itertools import count, product

from ialg.algebra import solvers
from ialg.algebra.sampler import draw
from ialg.algebra.text import format_facts
from ialg.algebra.tokens import VOCABULARY
from ialg.task import Bools, Ints

_FACTS = {"copy": 7, "commute": 7, "identity": 7, "cancel": 7, "associate": 4}
_ORDERS = (4, 5, 6)  # of cyclic groups
_TRIED = 32


@dataclass(frozen=True)
class Puzzle:
    algorithm: str
    elements: int  # in the group
    text: str
    reasoning: str

    @property
    def answer(self) -> str:
        return self.text[-1]

    @property
    def symbols(self) -> list[str]:
        return sorted(filter(str.isalnum, set(self.text[:-1])))


def puzzle(number: int) -> Puzzle:
    """They go through the algorithms in turn. The facts always force the answer."""
    algorithm = solvers.ALGORITHMS[number % len(solvers.ALGORITHMS)]
    for attempt in count(number * _TRIED):
        order = _ORDERS[(number + attempt % _TRIED) % len(_ORDERS)]
        group = (f"C{order}",)
        drawn = draw(
            algorithm, _TRIED, _FACTS[algorithm], attempt, pure=True, mix=0, structures=group
        ).facts
        if algorithm == "cancel":  # it rules out all but one only if the whole group is shown
            drawn = drawn[solvers.closure(drawn).sum(1) == order]
        if len(drawn):
            break
    return Puzzle(algorithm, order, format_facts(drawn[:1])[0], _reasoning(algorithm, drawn[:1]))


def _reasoning(algorithm: str, facts: Ints) -> str:
    *context, query = format_facts(facts)[0].split(",")[1:]
    a, b, _, c = list(query)
    if algorithm == "copy":
        return f"The context already holds {query}."
    if algorithm == "commute":
        return f"The context holds {b}{a}={c}. This group commutes, so {query}."
    if algorithm == "identity":
        e = b if c == a else a
        shows = next(fact for fact in context if fact[:2] in (e + fact[3], fact[3] + e))
        return f"{shows} shows that {e} changes nothing: it is the identity. So {query}."
    if algorithm == "cancel":
        closure, eliminated = _listed(solvers.closure(facts)), _listed(solvers.eliminated(facts))
        return (
            f"The group of {a} and {b} holds {closure}. No answer comes twice in a row or a column "
            f"of its table, and the facts {a}?= and ?{b}= have used {eliminated}. That leaves {c}."
        )
    return _regrouping(context, a, b, c)


def _regrouping(context: list[str], a: str, b: str, c: str) -> str:
    for (g, d, _, made), f in product(map(list, context), VOCABULARY):
        if made == b and {f"{a}{g}={f}", f"{f}{d}={c}"} <= {*context}:
            return f"{g}{d}={b}, so {a}{b} = {a}({g}{d}) = ({a}{g}){d} = {f}{d} = {c}."
        if made == a and {f"{d}{b}={f}", f"{g}{f}={c}"} <= {*context}:
            return f"{g}{d}={a}, so {a}{b} = ({g}{d}){b} = {g}({d}{b}) = {g}{f} = {c}."
    raise AssertionError("an associate sequence holds such a triple")


def _listed(members: Bools) -> str:
    return " ".join(symbol for symbol, there in zip(VOCABULARY, members[0], strict=False) if there)
