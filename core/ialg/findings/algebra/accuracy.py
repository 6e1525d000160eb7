"""Claims about what the model gets right."""

from functools import partial

from ialg.experiments.accuracy import Eval
from ialg.findings.claim import Bench, Claim, Verdict
from ialg.probes.accuracy import Accuracies
from ialg.stats import Estimate


def _solves(name: str, bench: Bench) -> Verdict:
    result = bench.measure(Eval(dist=name, n=bench.n(512), seed=bench.seed), Accuracies)
    r = result.results[0]
    detail = f"Accuracy on {name}. Chance is {r.chance:.2f}."
    return Verdict(r.accuracy >= 0.9, Estimate(r.accuracy, r.low, r.high, r.n), detail, result)


CLAIMS = tuple(
    Claim(name, partial(_solves, name), claim, "about 1.0", "accuracy is at least 0.90")
    for name, claim in (
        ("copy", "The model answers a query that its context already holds."),
        ("commute", "The model answers ab= from an earlier ba=."),
        ("identity", "The model answers queries with an identity operand."),
    )
)
