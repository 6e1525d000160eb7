"""Function-vector heads (Todd et al. 2024), and their ablation beside that of induction heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta
lazy import torch

from ialg import stats
from ialg.errors import within
from ialg.induction.prompts import Words
from ialg.induction.topics.knockout import random_sets
from ialg.induction.words import WORD_TASKS
from ialg.options import Seed, Topic
from ialg.pretrained.language import Language
from ialg.probes import patterns
from ialg.probes.engine.evaluation import Evaluation, evaluate_each
from ialg.probes.engine.interventions import Intervention, ablate, steer
from ialg.probes.engine.model import Model
from ialg.probes.engine.places import LAST, Part
from ialg.probes.engine.running import chunks
from ialg.probes.head_scores import pattern_scores
from ialg.probes.heads import Heads, Scores, head_grid
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each, portion
from ialg.probes.request import Request
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.task import Batch, Floats, Progress
from ialg.tensor import Tensor
from ialg.views import Cell, Chart, Series, Table, View

_SHOTS = 10


class FunctionVectors(Request, frozen=True, kw_only=True):
    """Find a pretrained model's function-vector heads, add their sum, and ablate them."""

    name = "function-vectors"
    title = "Function vectors"
    topic = Topic.INDUCTION
    tasks = ("pretrained",)
    slow = True

    heads: Annotated[int, Meta(ge=1, description="Heads in the vector, and in each ablation.")] = 10
    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer to add the vector after. By default, a third of the way up."),
    ] = None
    shots: Annotated[int, Meta(ge=2, le=20, description="Examples in a prompt.")] = _SHOTS
    n: Annotated[
        int, Meta(ge=1, le=10_000, description="Prompts of each task to find the heads on.")
    ] = 16
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        return find_vectors(loaded, self, progress)


@dataclass(frozen=True)
class Condition:
    accuracy: dict[str, stats.Estimate]  # by task, and over `all`
    probability: stats.Estimate  # of the answer, over all tasks

    @staticmethod
    def of(evaluations: Sequence[Evaluation]) -> Condition:
        accuracy = {e.batch.name: e.estimate for e in evaluations}
        accuracy["all"] = stats.share(np.concatenate([e.correct for e in evaluations]))
        return Condition(
            accuracy, stats.mean(np.concatenate([e.probabilities for e in evaluations]))
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class FoundVectors(Result):
    effects: Floats  # [layer, head]: the average indirect effect, over the tasks
    heads: tuple[str, ...]
    induction_heads: tuple[str, ...]
    random_heads: tuple[str, ...]
    layer: int  # after which the vector is added
    zero_shot: dict[str, Condition]
    by_layer: tuple[Condition, ...]
    few_shot: dict[str, Condition]

    def view(self) -> View:
        def table(title: str, conditions: dict[str, Condition]) -> Table:
            rows: tuple[tuple[Cell, ...], ...] = tuple(
                (
                    name,
                    *(e.value for e in c.accuracy.values()),
                    *(c.accuracy["all"].low, c.accuracy["all"].high, c.probability.value),
                )
                for name, c in conditions.items()
            )
            return Table(title, ("", *WORD_TASKS, "all", "low", "high", "p(answer)"), rows)

        layers = tuple(range(len(self.by_layer)))
        curves = tuple(
            Series(task, layers, tuple(c.accuracy[task].value for c in self.by_layer))
            for task in WORD_TASKS
        )
        both = [head for head in self.heads if head in self.induction_heads]
        sets = {
            "function-vector": self.heads,
            "induction": self.induction_heads,
            "both": both,
            "random": self.random_heads,
        }
        return self._view(
            "Function vectors",
            Table("Heads", ("kind", "heads"), tuple((k, " ".join(v)) for k, v in sets.items())),
            table(f"Accuracy with no examples, adding after layer {self.layer}", self.zero_shot),
            table("Accuracy with examples, ablating heads", self.few_shot),
            Chart("The vector after each layer", "layer", "accuracy", curves, y_range=(0, 1)),
            head_grid(
                "Gain in the answer's probability, in percentage points",
                100 * self.effects,
                "points",
            ),
        )


def mean_outputs(model: Model, prompts: Batch, progress: Progress) -> Tensor:
    """[layer, head, d_head]: each head's mean z at the last position."""
    sites = [Part(layer, 0).site for layer in range(model.shape.layers)]
    seen = (chunk.read(sites) for chunk in chunks(model, prompts.tokens, progress=progress))
    sums = [torch.stack([z[site].sum(0) for site in sites]) for z in seen]
    return torch.stack(sums).sum(0) / len(prompts)


def put(head: Part, means: Tensor) -> Intervention:
    def change(base: Tensor, source: Tensor) -> Tensor:
        return means[head.layer, head.head].expand_as(base)

    return Intervention(f"{head} (the task's mean)", head.site, change, "none", head.head, LAST)


def vector(model: Model, heads: Sequence[Part], means: Tensor) -> Tensor:
    outputs = [means[h.layer, h.head] @ model.attention_output(h.layer)[0][h.head] for h in heads]
    return torch.stack(outputs).sum(0)


def _halves(loaded: LoadedModel, shots: int, rng: np.random.Generator) -> list[tuple[Words, ...]]:
    """Each task's pairs to find heads with, and then each task's pairs to test them on."""
    assert isinstance(loaded.task, Language)
    return list(zip(*(Words.halves(t, loaded.task, shots, rng) for t in WORD_TASKS), strict=True))


def indirect_effects(
    model: Model,
    tasks: Sequence[Words],
    rng: np.random.Generator,
    n: int,
    shots: int,
    progress: Progress,
) -> tuple[list[Tensor], Floats]:
    """Each task's mean outputs, and [head, prompt]: the gain in the answer's probability when a
    head gives that mean, in a prompt whose examples have shuffled answers.
    """
    means, gains = [], []
    for words, part in each(tasks, progress):
        means.append(mean_outputs(model, words.prompts(rng, n, shots), portion(part, 0, 0.1)))
        shuffled = words.prompts(rng, n, shots, shuffled=True)
        variants = [[], *([put(head, means[-1])] for head in model.shape.all_heads)]
        before, *afters = evaluate_each(model, shuffled, variants, progress=portion(part, 0.1, 1))
        gains.append([after.probabilities - before.probabilities for after in afters])
    return means, np.concatenate(gains, axis=1)


def vector_effect(loaded: LoadedModel, request: Heads, progress: Progress) -> Scores:
    refuse_unused(request, ["facts"], "does not apply to the score function-vector")
    rng = np.random.default_rng(request.seed)
    finding, _ = _halves(loaded, _SHOTS, rng)
    _, gains = indirect_effects(loaded.model, finding, rng, request.n, _SHOTS, progress)
    about = (
        f"{request.n:,} prompts of {_SHOTS} examples for each of {', '.join(WORD_TASKS)}, "
        f"seed {request.seed}; the word lists are model-written"
    )
    return Scores.of(loaded.model.shape, list(map(stats.mean, gains)), about)


def find_vectors(loaded: LoadedModel, request: FunctionVectors, progress: Progress) -> FoundVectors:
    model, everyone = loaded.model, loaded.model.shape.all_heads
    within("The number of heads", request.heads, 1, len(everyone) // 3)
    layer = model.shape.layers // 3 if request.layer is None else request.layer
    model.shape.check_layer(layer)
    rng, shots = np.random.default_rng(request.seed), request.shots
    finding, testing = _halves(loaded, shots, rng)

    searching = portion(progress, 0, 0.6, "Finding function-vector heads")
    means, gains = indirect_effects(model, finding, rng, request.n, shots, searching)
    effects = gains.mean(1)
    heads = [everyone[i] for i in np.argsort(-effects, kind="stable")[: request.heads]]
    matching = pattern_scores(
        loaded, patterns.prefix_matching, 16, None, request.seed, portion(progress, 0.6, 0.65)
    )
    induction = list(matching)[: request.heads]
    neither = [head for head in everyone if head not in heads + induction]
    (random,) = random_sets(neither, request.heads, 1, request.seed)

    ablated = {
        "nothing": [],
        "function-vector heads": heads,
        "induction heads": induction,
        "random heads": random,
    }
    tests = [words.prompts(rng, len(words.pairs), shots) for words in testing]
    # A mean over one task's prompts would keep that task's vector, so it is taken over all tasks.
    mixed = np.concatenate([words.prompts(rng, 8, shots).tokens for words in finding])
    pool = Batch("all tasks", "", mixed, np.full(len(mixed), -1), np.zeros(len(mixed)))
    zero_shot, few_shot = [], []
    for i, part in each(range(len(tests)), portion(progress, 0.65, 1, "Testing them")):
        added = [(layer, vector(model, random, means[i]))]
        added += [(at, vector(model, heads, means[i])) for at in range(model.shape.layers)]
        variants = [[], *([steer(f"blocks.{at}.hook_resid_post", v)] for at, v in added)]
        bare = testing[i].prompts(rng, len(tests[i]), 0)
        zero_shot.append(evaluate_each(model, bare, variants, progress=portion(part, 0, 0.2)))
        variants = [[ablate(head, "mean") for head in group] for group in ablated.values()]
        few_shot.append(
            evaluate_each(model, tests[i], variants, others=pool, progress=portion(part, 0.2, 1))
        )
    nothing, control, *by_layer = map(Condition.of, zip(*zero_shot, strict=True))
    about = (
        f"heads found on {request.n} prompts of {shots} examples for each task, and tested on "
        f"{sum(map(len, tests))} queries of other pairs, seed {request.seed}"
    )
    return FoundVectors(
        measured_on=loaded.measured_on(request, about),
        notes=(
            "An ablated head gives its mean output over the prompts of all three tasks.",
            "The word lists are model-written.",
        ),
        effects=effects.reshape(model.shape.layers, -1),
        heads=tuple(map(str, heads)),
        induction_heads=tuple(map(str, induction)),
        random_heads=tuple(map(str, random)),
        layer=layer,
        zero_shot={"nothing": nothing, "function vector": by_layer[layer], "random heads": control},
        by_layer=tuple(by_layer),
        few_shot=dict(zip(ablated, map(Condition.of, zip(*few_shot, strict=True)), strict=True)),
    )


def _vectors(context: ReportContext) -> FoundVectors:
    return context.measure(FunctionVectors(n=context.n(16), seed=context.seed), FoundVectors)


def _listed(conditions: dict[str, Condition]) -> str:
    return "; ".join(f"{name} {c.accuracy['all'].value:.2f}" for name, c in conditions.items())


def _added(context: ReportContext) -> Verdict:
    result = _vectors(context)
    nothing, vector, random = (c.accuracy["all"] for c in result.zero_shot.values())
    tasks = result.zero_shot["function vector"].accuracy
    detail = (
        f"Accuracy with no examples, by what is added: {_listed(result.zero_shot)}. "
        f"By task: {'; '.join(f'{task} {tasks[task].value:.2f}' for task in WORD_TASKS)}."
    )
    return Verdict(
        vector.low > max(nothing.high, random.high), vector, detail, result, what="accuracy"
    )


def _ablated(context: ReportContext) -> Verdict:
    result = _vectors(context)
    _, vector, induction, random = (c.accuracy["all"] for c in result.few_shot.values())
    detail = f"Accuracy with examples, by what is ablated: {_listed(result.few_shot)}."
    return Verdict(
        vector.high < min(induction.low, random.low), vector, detail, result, what="accuracy"
    )


CLAIMS = (
    Claim(
        "function-vector",
        _added,
        "The sum of a few heads' mean outputs brings a task back to a prompt with no examples.",
        "Todd et al. 2024: it does, in larger models",
        "the accuracy's interval lies above those with nothing added and with random heads' sum",
        cost=10,
    ),
    Claim(
        "function-vector-ablation",
        _ablated,
        "Few-shot accuracy depends more on function-vector heads than on induction heads.",
        "Yin and Steinhardt 2025: especially in larger models",
        "the accuracy's interval lies below those for as many induction heads and random heads",
    ),
)
