"""The options that name a causal variable and a site for it, and the pairs that they give."""

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from ialg import limits
from ialg.errors import InputError
from ialg.probes.engine.places import Place
from ialg.probes.layout import mask
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet
from ialg.probes.pairs import draw_pairs, undrawn_pairs
from ialg.probes.sets import FITTING

Kind = Annotated[
    str | None,
    Meta(description="The task's own pairs, as in --pairs. By default, the algebra's are closure."),
]
Site = Annotated[
    str | None,
    Meta(
        description="Where to fit, such as resid.2, 3.4.v@same.answer, or resid for any layer. "
        "By default attn, and the last position."
    ),
]
PairCount = Annotated[
    int,
    Meta(
        ge=2,
        le=limits.SEQUENCES,
        title="Pairs to draw",
        description="Pairs to fit on, and as many to score on. A file's are halved.",
    ),
]
Updates = Annotated[int, Meta(ge=1, le=100_000, description="Gradient steps in a fit.")]


@dataclass(frozen=True, eq=False)
class Variable:
    """What a request's `kind` or `pairs` names."""

    loaded: LoadedModel
    name: str
    own: PairSet | None  # the user's
    facts: int | None

    @staticmethod
    def of(loaded: LoadedModel, request: Any, usual: str | None = None) -> Variable:
        if request.kind is not None and (request.pairs or loaded.given.pairs) is not None:
            raise InputError("--kind and --pairs both name the pairs. Choose one.")
        if (own := undrawn_pairs(loaded, request)) is not None:
            return Variable(loaded, own.name, own, None)
        names = request.kind, request.pairs, usual, loaded.task.variable_pairs
        name = next(filter(None, (*names, *loaded.task.pair_names)), None)
        if name is None:
            raise InputError(
                f"The task of {loaded.name} has no pairs of its own. Give --pairs FILE."
            )
        return Variable(loaded, name, None, request.facts)

    def fitting(self, n: int, seed: int) -> PairSet:
        if self.own is not None:
            return self.own.halves(seed)[0]
        return draw_pairs(self.loaded, self.name, n, self.facts, FITTING + seed, fitting=True)

    def scoring(self, n: int, seed: int) -> PairSet:
        """Pairs that `fitting` does not give with this seed."""
        if self.own is not None:
            return self.own.halves(seed)[1]
        return draw_pairs(self.loaded, self.name, n, self.facts, seed)

    def trial(self, n: int, seed: int) -> tuple[PairSet, PairSet]:
        """Pairs to fit and to score on, in choosing a layer. None is among those of `scoring`."""
        if self.own is not None:
            return self.fitting(n, seed).halves(seed)
        return self.fitting(n, (seed + 1) % FITTING), self.scoring(n, (seed + 1) % FITTING)

    def require(self, place: Place, pairs: PairSet) -> None:
        if not any(mask(place.where, one.base, self.loaded.task).any() for one in pairs.groups):
            raise InputError(f"None of these pairs has the positions of {place}.")
