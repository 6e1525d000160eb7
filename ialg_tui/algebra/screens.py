"""The general screens, with the panes that know about facts."""

from typing import Any

from ialg_tui.algebra.facts import Facts
from ialg_tui.algebra.pair import AlgebraPair
from ialg_tui.screens.heads import Heads
from ialg_tui.screens.subspaces import Subspaces
from ialg_tui.widgets.attention import Matrix
from ialg_tui.widgets.measured import Measured


class AlgebraHeads(Heads):
    def attention_panes(self) -> tuple[Measured[Any], Measured[Any]]:
        facts = Facts()
        return facts, Matrix(facts.text)


class AlgebraSubspaces(Subspaces):
    PAIR_PANE = AlgebraPair
