"""The pairs and the metric that a request names."""

from typing import Annotated, Any

from msgspec import Meta

from ialg import limits
from ialg.errors import InputError
from ialg.files import user_path
from ialg.options import Length, Seed
from ialg.probes.engine.metrics import Metric, MetricName, metric
from ialg.probes.loaded import LoadedModel
from ialg.probes.pair_sets import PairSet, names_a_file, read_pairs
from ialg.probes.request import Request
from ialg.reproduce import refuse_unused

PairsName = Annotated[
    str | None,
    Meta(description="The name of the task's own pairs, or a JSON Lines or CSV file of yours."),
]
PairCount = Annotated[
    int, Meta(ge=1, le=limits.SEQUENCES, title="Pairs to draw", description="Pairs to draw.")
]
MetricOption = Annotated[MetricName, Meta(description="What is read off the last logits.")]


class Paired(Request, frozen=True, kw_only=True):
    pairs: PairsName = None
    metric: MetricOption = "logit-diff"
    n: PairCount = 64
    facts: Length = None
    seed: Seed = 0


def own_pairs(loaded: LoadedModel, name: str | None) -> PairSet | None:
    """The user's, from Python or a file. None where the task is to draw them."""
    if loaded.given.pairs is not None:
        return loaded.given.pairs
    if name is None or not names_a_file(name, loaded.task):
        return None
    return read_pairs(user_path(name), loaded.task)


def draw_pairs(
    loaded: LoadedModel,
    name: str | None,
    n: int,
    length: int | None,
    seed: int,
    options: dict[str, Any] | None = None,
    *,
    fitting: bool = False,
) -> PairSet:
    """The task's own. By default, its first kind."""
    task, length = loaded.task, loaded.length(length)
    if name is None and not task.pair_names:
        raise InputError(f"The task of {loaded.name} has no pairs of its own. Give --pairs FILE.")
    name = task.pair_names[0] if name is None else name
    pairs = task.varied_pairs(name, n, length, seed, options or {}, fitting=fitting)
    return PairSet.of(pairs, name, drawn=True)


def undrawn_pairs(loaded: LoadedModel, request: Any) -> PairSet | None:
    """The user's own, if a request names them. Its options for drawing pairs are then refused."""
    if (own := own_pairs(loaded, request.pairs)) is not None:
        why = f"says how to draw pairs, and {own.name} gives them"
        refuse_unused(request, ("n", "facts"), why, pretrained=loaded.is_pretrained)
    return own


def load_pairs(loaded: LoadedModel, request: Any) -> PairSet:
    """By a request's `pairs`, `n`, `facts` and `seed`."""
    if (own := undrawn_pairs(loaded, request)) is not None:
        return own
    return draw_pairs(loaded, request.pairs, request.n, request.facts, request.seed)


def metric_of(loaded: LoadedModel, request: Any) -> Metric:
    """A function given in Python, or else the request's `metric`."""
    return loaded.given.metric or metric(request.metric)
