"""Continuity from a small model to a pretrained one, and what later work found in those."""

from ialg.induction.claims.heads import ABLATION, BOTH_TESTS, ablation, both_tests
from ialg.induction.topics.function_vectors import Condition, FoundVectors, FunctionVectors
from ialg.induction.words import WORD_TASKS
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result


def _continuity(context: ReportContext) -> Verdict:
    small = [both_tests(context), ablation(context)]
    if failed := next((verdict for verdict in small if verdict.holds is False), None):
        return Verdict(False, None, f"This run fails already. {failed.detail}", failed.evidence)
    from ialg.pretrained.hub import Absent, open_pretrained

    name = context.request.pretrained
    try:
        large = open_pretrained(name, download=False)
    except Absent as error:
        raise Untestable(
            f"{error} The report downloads nothing: run `ialg heads --model {name}` once, "
            "or give --pretrained a folder."
        ) from error
    head, removed = both_tests(context, large), ablation(context, large)
    verdicts = [verdict.holds for verdict in (*small, head, removed)]
    holds = all(verdicts) if None not in verdicts or False in verdicts else None
    also = tuple(v.evidence for v in (head, *small) if isinstance(v.evidence, Result))
    detail = f"In {name}. {removed.detail} The best prefix matching there is {head.measured}."
    return Verdict(holds, removed.measured, detail, removed.evidence, also)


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
    return Verdict(vector.low > max(nothing.high, random.high), vector, detail, result)


def _ablated(context: ReportContext) -> Verdict:
    result = _vectors(context)
    _, vector, induction, random = (c.accuracy["all"] for c in result.few_shot.values())
    detail = f"Accuracy with examples, by what is ablated: {_listed(result.few_shot)}."
    return Verdict(vector.high < min(induction.low, random.low), vector, detail, result)


CONTINUITY = Claim(
    "continuity",
    _continuity,
    "6. The same measures find induction heads, and credit them, in a pretrained model.",
    "smooth from small to large, and least certain",
    f"in both models the best head's {BOTH_TESTS}; and for the induction heads, {ABLATION}",
    cost=20,
)
FUNCTION_VECTORS = (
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
