"""Argument 6: the same measures on real text, in models of every size at hand."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from ialg import stats
from ialg.induction.corpus import MANUAL
from ialg.induction.topics.knockout import InductionAblation, Removals, remove_heads
from ialg.options import INDUCTIVE, Seed, Several, Topic
from ialg.pretrained.hub import Absent, open_pretrained
from ialg.pretrained.store import locate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.report.rules import both_tests
from ialg.results import Result
from ialg.task import Progress
from ialg.views import Cell, Chart, Series, Table, View

USUAL_MODELS = (
    "EleutherAI/pythia-14m",
    "EleutherAI/pythia-70m",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
)
_FEWEST_SIZES = 3


class Continuity(Request, frozen=True, kw_only=True):
    """Set a model's induction heads, and their part in its score, beside those of other sizes."""

    name = "continuity"
    title = "Induction heads across sizes"
    topic = Topic.INDUCTION
    tasks = INDUCTIVE
    slow = True

    models: Annotated[
        tuple[str, ...],
        Meta(
            max_length=64,
            description="Pretrained models to compare with. By default, those of "
            f"{', '.join(USUAL_MODELS)} that are on this machine.",
        ),
    ] = ()
    corpus: Annotated[
        Annotated[str, Meta(max_length=4096, pattern=r"^[^\x00]+$")],
        Meta(description="The pretrained models' text: a file, a folder, stdlib or manual."),
    ] = MANUAL
    n: Several = 16
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Trend:
        return measure_trend(loaded, self, progress)


@dataclass(frozen=True)
class Size:
    name: str
    parameters: int
    prefix_matching: float  # of the best head
    induction_heads: tuple[str, ...]
    sequences: str
    score: stats.Estimate
    without_induction: stats.Estimate | None
    without_others: stats.Estimate | None  # as many heads, of neither kind
    excess: stats.Estimate | None  # the paired difference of those two

    @staticmethod
    def of(loaded: LoadedModel, found: Removals) -> Size:
        heads, others = found.induction, found.outside
        return Size(
            loaded.name,
            loaded.model.parameters,
            found.prefix_matching,
            heads.heads[0] if heads else (),
            found.measured_on.sequences,
            found.intact,
            heads.score if heads else None,
            others.score if others else None,
            found.excess,
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class Trend(Result):
    sizes: tuple[Size, ...]  # smallest first

    def view(self) -> View:
        def series(name: str, field: str) -> Series:
            known = [size for size in self.sizes if getattr(size, field)]
            estimates = [getattr(size, field) for size in known]
            return Series.of(name, (size.parameters for size in known), estimates)

        fields = {
            "score": "score",
            "without them": "without_induction",
            "without others": "without_others",
        }
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (
                *(s.name, s.parameters, s.prefix_matching, len(s.induction_heads)),
                *(s.score.value, s.score.low, s.score.high),
                *(e.value if e else None for e in (s.without_induction, s.without_others)),
            )
            for s in self.sizes
        )
        columns = ("model", "parameters", "best match", "heads", "score", "low", "high")
        curves = tuple(series(name, field) for name, field in fields.items())
        return self._view(
            "Induction heads across sizes",
            Table("Induction heads, and the score in nats", (*columns, *list(fields)[1:]), rows),
            Chart("In-context learning score", "parameters", "nats", curves, log_x=True),
        )


def _usual_at_hand() -> tuple[str, ...]:
    """The Hub also serves the GPT-2s without their owners' names, and caches those apart."""
    spellings = ([name, name.split("/")[1]] if "gpt2" in name else [name] for name in USUAL_MODELS)
    local = ([name for name in names if locate(name).is_local()] for names in spellings)
    return tuple(names[0] for names in local if names)


def measure_trend(loaded: LoadedModel, request: Continuity, progress: Progress) -> Trend:
    names = [name for name in request.models or _usual_at_hand() if name != loaded.name]
    if not names:
        raise Absent(
            "No other pretrained model is on this machine. Name some in --models, "
            f"such as {','.join(USUAL_MODELS[:2])}."
        )
    sizes = []
    for name, part in each([None, *dict.fromkeys(names)], progress):
        model = loaded if name is None else open_pretrained(name, device=loaded.model.device)
        # A run is scored on what it was trained on. Its passes cost little, so it gets more.
        corpus, n = (request.corpus, 1) if model.is_pretrained else (None, 16)
        ablation = InductionAblation(corpus=corpus, n=n * request.n, controls=1, seed=request.seed)
        sizes.append(Size.of(model, remove_heads(model, ablation, part, every_kind=False)))
    sizes.sort(key=lambda size: size.parameters)
    return Trend(
        measured_on=loaded.measured_on(request, f"{len(sizes)} models, seed {request.seed}"),
        notes=(
            *(f"{size.name}: {size.sequences}." for size in sizes),
            "The models differ in their tokens and training too, so size is not the only cause.",
        ),
        sizes=tuple(sizes),
    )


def _continuity(context: ReportContext) -> Verdict:
    if not (own := both_tests(context)).holds:
        return Verdict(False, None, f"This run fails already. {own.detail}", own.evidence)
    models = context.request.pretrained or _usual_at_hand()
    if absent := [name for name in models or USUAL_MODELS if not locate(name).is_local()]:
        raise Untestable(
            f"{absent[0]} is not on this machine. The report downloads nothing: run "
            f"`ialg heads --model {absent[0]}` once, or give --pretrained some folders."
        )
    result = context.measure(Continuity(models=models, n=context.n(16), seed=context.seed), Trend)
    credited = [size.excess is not None and size.excess.low > 0 for size in result.sizes]
    detail = "The score, then without the induction heads, then without as many others: " + (
        "; ".join(f"{size.name} {_scores(size)}" for size in result.sizes) + "."
    )
    holds = None if all(credited) and len(credited) < _FEWEST_SIZES else all(credited)
    detail += f" A trend needs {_FEWEST_SIZES} sizes." * (holds is None)
    what = "share of the sizes that credit them"
    return Verdict(holds, float(np.mean(credited)), detail, result, what=what)


def _scores(size: Size) -> str:
    scores = size.score, size.without_induction, size.without_others
    return ", ".join("none" if score is None else f"{score.value:z.2f}" for score in scores)


CLAIM = Claim(
    "continuity",
    _continuity,
    "6. At every size, induction heads exist and carry more of the score than other heads.",
    "smooth from small to large, and least certain",
    f"in each of {_FEWEST_SIZES} models or more, the induction heads' mean ablation takes more of "
    "the score than that of as many other heads, by the paired interval. Pretrained models are "
    "scored on English, at tokens 50 and 500",
    cost=200,
    takes=("pretrained",),
)
