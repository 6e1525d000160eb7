"""The five algorithms and the reference sequences, in plain Python, without ialg."""

from pathlib import Path

import pytest

REFERENCE = Path(__file__).parents[3] / "shared" / "reference" / "sequences"


def reference(name):
    path = REFERENCE / f"{name}.txt"
    if not path.exists():
        pytest.skip("the authors' reference sequences are not in ../shared")
    return [
        [(int(a, 16), int(b, 16), int(c, 16)) for a, b, _, c in line.split(",")[1:]]
        for line in path.read_text().split()
    ]


def closure(context, a, b):
    return {a, b}.union(*(fact for fact in context if a in fact or b in fact))


def eliminated(context, a, b):
    return {z for x, y, z in context if x == a or y == b}


def candidates(sequence):
    context, (a, b, _) = set(map(tuple, sequence[:-1])), sequence[-1]

    def answers(p, q):
        return {z for x, y, z in context if (x, y) == (p, q)}

    identities = {y for x, y, z in context if z == x} | {x for x, y, z in context if z == y}
    composed = set()
    for g, d, product in context:
        if product == b:
            composed.update(c for f in answers(a, g) for c in answers(f, d))
        if product == a:
            composed.update(c for f in answers(d, b) for c in answers(g, f))
    return [
        answers(a, b),
        answers(b, a),
        {other for one, other in ((a, b), (b, a)) if one in identities},
        closure(context, a, b) - eliminated(context, a, b),
        composed,
    ]


def groups(sequence):
    """The sets of symbols that facts link."""
    found = []
    for fact in set(map(tuple, sequence)):
        linked = set(fact).union(*(group for group in found if not group.isdisjoint(fact)))
        found = [group for group in found if group.isdisjoint(fact)] + [linked]
    return found
