"""All that decides what the app shows. Panes follow it, and it is what the app reopens with."""

from typing import Annotated, Any

from msgspec import Meta, Struct

from ialg.options import Mode

Index = Annotated[int, Meta(ge=0)]
MOST_SMOOTHING = 6


class Interventions(Struct, frozen=True):
    """Its fields are options of the requests that they apply to."""

    ablate: tuple[str, ...] = ()
    mode: Mode = "resample"
    patch: str | None = None  # a saved subspace
    patched: tuple[str, ...] = ()  # places that are taken from each pair's source
    keep: tuple[str, ...] = ()  # the only edges that are not ablated

    def __bool__(self) -> bool:
        return bool(self.ablate or self.patch or self.patched or self.keep)

    def __str__(self) -> str:
        parts = []
        if self.ablate:
            parts.append(f"off: {' '.join(self.ablate)} ({self.mode})")
        if self.keep:
            parts.append(f"only {len(self.keep):,} edges (the rest: {self.mode})")
        if self.patched:
            parts.append(f"from the source: {' '.join(self.patched)}")
        if self.patch:
            parts.append(f"patch: {self.patch}")
        if parts:
            return "  ".join(parts)
        return "intact" if self.mode == "resample" else f"intact ({self.mode})"


# Options that leave out whatever is switched on.
INTACT: dict[str, Any] = {"ablate": (), "keep": (), "patch": None}


class TypedPrompt(Struct, frozen=True):
    """The sequence on the Sequence screen. Without a text, one is drawn."""

    text: str | None = None
    source: str | None = None
    target: str | None = None  # what a subspace's patch from that source should give
    answered: bool = False  # it is a result's example, whose last token is the answer


class CircuitView(Struct, frozen=True):
    step: int | None = None  # where the circuit is found. None is the last checkpoint
    edges: Annotated[int, Meta(ge=1)] | None = None  # those shown. None suits the terminal
    cursor: str | None = None  # a node or an edge
    view: Index = 0  # the pane that a small terminal shows


class State(Struct, frozen=True, kw_only=True):
    run: str | None = None  # what to type for RUN
    model: str | None = None  # a pretrained one, in place of a run
    step: int | None = None  # None follows the newest checkpoint
    pinned: int | None = None
    head: tuple[Index, Index] = (0, 0)  # layer and column of the grid's cursor
    interventions: Interventions = Interventions()
    prompt: TypedPrompt = TypedPrompt()
    query: Index | None = None  # the token that attends. None is the last
    key: Index | None = None  # the token that it attends to. None is the strongest
    detail: Index = 0  # the pane of the Sequence screen that a small terminal shows
    options: dict[str, dict[str, Any]] = {}  # by experiment: those that the user has set
    scores_intact: bool = True  # the grid leaves the interventions out
    over_training: bool = False  # panes that can, show their figure at every checkpoint
    pairs: str | None = None  # a file or a name, for every screen that needs pairs
    pair: Index = 0  # the example that is shown
    circuit: CircuitView = CircuitView()
    subspace: str | None = None  # the saved one that is chosen, whether or not it is patched
    experiment: str = "eval"  # the one that is open on Mechanisms
    compared: tuple[str, ...] = ()  # runs

    screen: str = "train"
    puzzle: Index = 0
    theme: str | None = None  # None suits the terminal
    log_x: bool | None = None  # None suits the run's length
    log_y: bool = False
    smoothing: Annotated[int, Meta(ge=0, le=MOST_SMOOTHING)] = 0
    hidden: tuple[str, ...] | None = None  # measures left off the charts. None is the usual ones

    def elsewhere(self, run: str | None, model: str | None = None) -> State:
        """For another run or model: the user's tastes, without what belongs to this one."""
        return State(
            run=run,
            model=model,
            compared=self.compared,
            theme=self.theme,
            puzzle=self.puzzle,
            log_x=self.log_x,
            log_y=self.log_y,
            smoothing=self.smoothing,
        )
