"""Why a closure or elimination patch has its target: the sets of the base and of the source."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.strip import Strip

from ialg.algebra import solvers
from ialg.algebra.pairs import SUBSPACE_KINDS
from ialg.algebra.text import parse
from ialg.probes.subspaces.scoring import PairExample
from ialg_tui.widgets.lines import BLUE, ORANGE, Part, line
from ialg_tui.widgets.subspace import Pair


class Sets(NamedTuple):
    closure: frozenset[str]
    eliminated: frozenset[str]

    @staticmethod
    def of(text: str) -> Sets:
        sequence = parse(text, "the pair")
        facts, names = sequence.facts(0)[None], sequence.symbols(0)
        members = solvers.closure(facts)[0], solvers.eliminated(facts)[0]
        return Sets(*(frozenset(names[at] for at in one.nonzero()[0]) for one in members))

    def mark(self, symbol: str) -> tuple[str, str]:
        if symbol not in self.closure:
            return "·", "dim"
        return ("x", ORANGE) if symbol in self.eliminated else ("o", f"bold reverse {BLUE}")


class AlgebraPair(Pair):
    HELP = (
        "The closure is the symbols of the query's group, and the eliminated are those that "
        "cancelling rules out. What is left is the answer. A patch should give the base one of the "
        "source's two sets, and then what is left is the target, which answers neither sequence."
    )

    def explanation(self, kind: str, pair: PairExample, width: int) -> Sequence[Strip]:
        if kind not in SUBSPACE_KINDS:
            return []
        base, source = Sets.of(pair.base), Sets.of(pair.source)
        if kind == "closure":
            mixed, how = Sets(source.closure, base.eliminated), "source's closure, base's x"
        else:
            mixed, how = Sets(base.closure, source.eliminated), "base's closure, source's x"
        symbols, cell = sorted(base.closure | source.closure), 3 if width < 120 else 5
        rows = {
            "base": (base, "its answer"),
            "source": (source, "its answer"),
            "patched": (mixed, how),
        }
        lines = [line(" " * 8, ("".join(symbol.center(cell) for symbol in symbols), "bold"))]
        for name, (sets, why) in rows.items():
            marks: list[Part] = [
                (glyph.center(cell), style) for glyph, style in map(sets.mark, symbols)
            ]
            left = " ".join(sorted(sets.closure - sets.eliminated))
            lines.append(
                line((f"{name:8}", "dim"), *marks, " leaves ", (left, "bold"), (f": {why}", "dim"))
            )
        legend = (
            ("x", ORANGE),
            (" in the closure, but eliminated ", "dim"),
            ("o", f"reverse {BLUE}"),
        )
        return [*lines, line(" " * 8, *legend, (" left  · outside the closure", "dim"))]
