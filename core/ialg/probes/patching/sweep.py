"""`patch`: which parts, or which layers at which positions, carry the difference within pairs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Literal, cast, get_args

import numpy as np
from msgspec import Meta

from ialg import results
from ialg.errors import InputError
from ialg.options import Length, Seed, Topic
from ialg.probes import layout
from ialg.probes.active import active
from ialg.probes.engine.interventions import Intervention
from ialg.probes.engine.places import parse_positions
from ialg.probes.history import Checkpoints, History, through_training
from ialg.probes.loaded import LoadedModel
from ialg.probes.pairs import MetricOption, PairCount, PairsName, load_pairs, metric_of
from ialg.probes.patching.effects import Patching, Totals
from ialg.probes.progress import portion
from ialg.probes.request import Intervened
from ialg.probes.roles import RoleCounts
from ialg.probes.sets import QuestionSet
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Cell, Panel, Table, View

Over = Literal["heads", "mlps", "neurons", "all", "positions", "roles"]
Inside = Literal["z", "q", "k", "v", "pattern"]
_USUAL_SITES = {"heads": "z", "all": "z", "positions": "resid", "roles": "resid"}
_LISTED = 12  # the largest effects that a view lists
_MOST_ERROR = 0.3  # of the checked estimates, as a share of their exact effects, before it warns


class Patch(Intervened, frozen=True, kw_only=True):
    """Take each part from a pair's source in turn, to see which carries the difference."""

    name = "patch"
    title = "Patch each part or position"
    topic = Topic.CIRCUITS

    pairs: PairsName = None
    over: Annotated[
        Over, Meta(description="What is patched in turn. `all` is heads, MLPs and neurons.")
    ] = "heads"
    metric: MetricOption = "logit-diff"
    method: Annotated[
        Literal["exact", "attribution", "integrated"],
        Meta(description="Patch each, or estimate all at once by gradients or integrated ones."),
    ] = "exact"
    direction: Annotated[
        Literal["noising", "denoising"],
        Meta(description="Put the source's part into the base, or the base's into the source."),
    ] = "noising"
    site: Annotated[
        Literal["z", "q", "k", "v", "pattern", "resid", "attn", "mlp"] | None,
        Meta(description="Of a head: z (the default), q, k, v or pattern. At positions or roles: "
             "resid (the default), attn or mlp."),
    ] = None  # fmt: skip
    at: Annotated[
        str | None,
        Meta(title="Positions", description="Only here, such as -1, 4:9 or same.answer."),
    ] = None
    layers: layout.Layers = ()
    check: Annotated[
        int, Meta(ge=0, description="How many of the largest estimates to patch exactly too.")
    ] = 10
    integration_steps: Annotated[
        int, Meta(ge=1, le=1000, description="Passes that integrated gradients average.")
    ] = 5
    n: PairCount = 64
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Effects | History:
        return patch_each(loaded, self, progress)


class PatchHistory(Patch, frozen=True, kw_only=True):
    """Follow each part's patching effect through training."""

    name = "patch-history"
    title = "Patching through training"
    slow = True
    spans_training = True

    checkpoints: Checkpoints = 40

    def run(self, loaded: LoadedModel, progress: Progress) -> History:
        return through_training(loaded, self, patch_each, progress)


@dataclass(frozen=True)
class Effect:
    part: str
    effect: float  # the metric with this part patched, less the metric without
    low: float
    high: float
    n: int  # the pairs that have its position or role
    exact: float | None = None  # where an estimate was checked


@dataclass(frozen=True, kw_only=True, repr=False)
class Effects(Result):
    over: str
    site: str
    metric: str
    method: str
    direction: str
    n: int
    base: float  # the metric on the bases
    source: float  # the same metric, of the bases' answers, on the sources
    base_interval: tuple[float, float]
    source_interval: tuple[float, float]
    agreement: float | None  # the correlation of the checked estimates with their exact effects
    layers: tuple[int, ...]
    columns: tuple[str, ...]
    column_label: str
    tokens: tuple[str, ...]  # where the columns are positions: one base's token at each
    example: tuple[str, str]  # that base, and its source
    effects: tuple[Effect, ...]  # by layer, then column

    @property
    def value_label(self) -> str:
        how = "" if self.method == "exact" else "estimated "
        return f"{how}change in {self.metric}"

    def curves(self) -> dict[str, Estimate]:
        return {e.part: Estimate(e.effect, e.low, e.high, e.n) for e in self.effects}

    def view(self) -> View:
        values = np.array([e.effect for e in self.effects])
        origin = "base" if self.direction == "denoising" else "source"
        what = layout.STREAMS.get(self.site, f"a head's {self.site}")
        sides = (
            ("base", self.base, *self.base_interval),
            ("source", self.source, *self.source_interval),
        )
        panels: list[Panel] = [Table("Without a patch", ("run", self.metric, "low", "high"), sides)]
        if self.over not in ("neurons", "all"):
            columns = layout.with_tokens(self.columns, self.tokens)
            title = f"The {self.value_label}, with {what} taken from the {origin}"
            names = self.column_label, self.value_label
            panels.insert(0, layout.grid(title, self.layers, columns, values, *names))
        headings, rows = ["part", "effect", "low", "high", "n"], list[tuple[Cell, ...]]()
        if any(e.exact is not None for e in self.effects):
            headings.append("exact")
        for i in layout.largest(values, _LISTED):
            rows.append(tuple(getattr(self.effects[i], heading) for heading in headings))
        panels.append(Table("The largest effects", tuple(headings), tuple(rows)))
        return self._view(f"Patching {self.over}", *panels)


def _layout(loaded: LoadedModel, request: Patch, asked: QuestionSet) -> layout.Layout:
    layers, where = layout.chosen_layers(loaded.model, request.layers), parse_positions(request.at)
    sites: tuple[str, ...] = get_args(Inside) if request.over in ("heads", "all") else ()
    if request.over in ("positions", "roles"):
        sites = get_args(layout.Stream)
    if request.site is not None and request.site not in sites:
        takes = f"--site {', '.join(sites)}" if sites else "no --site"
        raise InputError(f"--over {request.over} takes {takes}, and not {request.site}.")
    if request.over in ("positions", "roles"):
        build = layout.by_position if request.over == "positions" else layout.by_role
        return build(loaded, asked, layers, cast(layout.Stream, request.site or "resid"), where)
    kinds: tuple[str, ...] = (request.over,)
    if request.over == "all":
        kinds = ("heads", "mlps", "neurons") if loaded.model.shape.has_mlps else ("heads",)
    if not any(layout.mask(where, group.batch, loaded.task).any() for group in asked.groups):
        raise InputError(f"None of these pairs has {request.at}, so nothing would change.")
    return layout.by_part(loaded.model, layers, kinds, request.site or "z", where)


def _ready(loaded: LoadedModel, request: Patch, under: list[Intervention]) -> QuestionSet:
    asked = QuestionSet.of_pairs(load_pairs(loaded, request))
    asked = asked.for_interventions(loaded, request, under)
    roles = RoleCounts(loaded, under).add(asked).require()
    lengths = loaded.length_notes(loaded.task.length_of(asked.longest))
    return replace(asked, notes=(*asked.notes, *roles.notes(), *lengths))


def patch_each(loaded: LoadedModel, request: Patch, progress: Progress) -> Effects:
    if request.method == "exact":
        refuse_unused(request, ["check"], "checks estimates, and the method is exact")
    if request.method != "integrated":
        refuse_unused(request, ["integration_steps"], "applies to the method integrated")
    under, metric = active(loaded, request), metric_of(loaded, request)
    asked = _ready(loaded, request, under)
    laid_out, denoising = _layout(loaded, request, asked), request.direction == "denoising"
    patching = partial(Patching, loaded.model, metric=metric, under=under, denoising=denoising)
    longest = asked.groups[-1]
    names = None if asked.file is None else asked.file.symbols(int(asked.rows[-1][0]))
    assert longest.paired is not None
    example = loaded.text(longest.batch, 0, names), loaded.text(longest.paired, 0, names)

    def result(totals: Totals) -> Effects:
        base, source = totals.sides()[:: -1 if denoising else 1]
        found = zip(laid_out.places, totals.estimates(), strict=True)
        return Effects(
            measured_on=loaded.measured_on(request, asked.about, under),
            notes=asked.notes,
            over=request.over,
            site=request.site or _USUAL_SITES.get(request.over, "mlp"),
            metric=metric.name,
            method=request.method,
            direction=request.direction,
            n=base.n,
            base=base.value,
            source=source.value,
            base_interval=(base.low, base.high),
            source_interval=(source.low, source.high),
            agreement=None,
            layers=laid_out.layers,
            columns=laid_out.columns,
            column_label=laid_out.column_label,
            tokens=laid_out.tokens,
            example=example,
            effects=tuple(Effect(str(place), e.value, e.low, e.high, e.n) for place, e in found),
        )

    sweep, shown = patching(laid_out.places), 0

    def watch(done: float, what: str) -> None:
        nonlocal shown
        progress(done * (1 if request.method == "exact" else 0.5), what)
        if results.wants_partial(progress) and 2 * shown < sweep.totals.pairs < len(asked):
            shown = sweep.totals.pairs
            results.partial(progress, result(sweep.totals))

    if request.method == "exact":
        return result(sweep.exact(asked.groups, watch))
    steps = request.integration_steps if request.method == "integrated" else None
    estimated = result(sweep.estimated(asked.groups, steps, watch))
    if not request.check:
        return replace(estimated, notes=(*estimated.notes, "No estimate was checked exactly."))
    results.partial(progress, estimated)
    largest = layout.largest(np.array([e.effect for e in estimated.effects]), request.check)
    checking = portion(progress, 0.5, 1, "Checking the largest estimates")
    exact = patching([laid_out.places[i] for i in largest]).exact(asked.groups, checking)
    return _checked(
        estimated, {i: e.value for i, e in zip(largest, exact.estimates(), strict=True)}
    )


def _checked(estimated: Effects, exact: dict[int, float]) -> Effects:
    effects = tuple(replace(e, exact=exact.get(i)) for i, e in enumerate(estimated.effects))
    both = np.array([(effects[i].effect, value) for i, value in exact.items()]).T
    agreement = float(np.corrcoef(both)[0, 1]) if len(exact) > 2 and both.std(1).all() else None
    error, notes = np.linalg.norm(both[0] - both[1]), estimated.notes
    if error > _MOST_ERROR * np.linalg.norm(both[1]):
        notes += (
            "The largest estimates are far from their exact effects. Gradients can miss a part "
            "altogether, as behind saturated attention, so confirm with --method exact.",
        )
    return replace(estimated, effects=effects, agreement=agreement, notes=notes)
