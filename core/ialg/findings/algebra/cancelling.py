"""Claims about the closure and elimination subspaces."""

from functools import partial
from typing import Literal, TypeVar

import numpy as np

from ialg.experiments.subspaces import Subspace, SubspaceRanks, SubspaceReadout
from ialg.findings.algebra.scope import SHORT, up_to
from ialg.findings.claim import Bench, Claim, Verdict
from ialg.probes.subspaces.fitting import FITTING, SubspaceResult
from ialg.probes.subspaces.ranks import RankCurves
from ialg.probes.subspaces.readout import Readout
from ialg.results import Result
from ialg.stats import Estimate

R = TypeVar("R", bound=Result)
Kind = Literal["closure", "elimination"]

_KINDS: tuple[Kind, ...] = ("closure", "elimination")
_RANK = 16
_CONTROLS = ("random", "shuffled", "untrained")
_CAUSAL = 0.5  # below this accuracy, what a subspace holds says nothing about the model


def _by_layer(bench: Bench, kind: Kind) -> RankCurves:
    """A short fit in every layer, on other pairs than those that score the chosen one."""
    request = SubspaceRanks(
        kind=kind,
        ranks=(min(_RANK, bench.subject.model.shape.width),),
        n=bench.n(256),
        facts=up_to(bench, SHORT, at_least=3),
        seed=(bench.seed + 1) % FITTING,
        updates=min(bench.n(100), 100),
    )
    return bench.measure(request, RankCurves)


def _in_best_layer(bench: Bench, kind: Kind, request: type[Subspace], result: type[R]) -> R:
    trial = _by_layer(bench, kind)
    asked = request(
        kind=kind,
        layer=max(trial.layers, key=lambda layer: (trial.accuracy[layer], layer)),
        rank=trial.ranks[0],
        n=bench.n(1000),
        facts=up_to(bench, SHORT),
        seed=bench.seed,
        updates=min(bench.n(800), 200),
    )
    return bench.measure(asked, result)


def _subspace(kind: Kind, bench: Bench) -> Verdict:
    r = _in_best_layer(bench, kind, Subspace, SubspaceResult)
    controls = ", ".join(f"{name} {accuracy:.2f}" for name, accuracy in r.controls.items())
    return Verdict(
        r.accuracy >= 0.9 and all(r.controls[name] < 0.5 for name in _CONTROLS),
        Estimate(r.accuracy, r.low, r.high, r.n),
        f"Predictions of the target, in layer {r.layer}, the best. Controls: {controls}.",
        r,
        (_by_layer(bench, kind),),
    )


def _readouts(bench: Bench) -> tuple[list[Readout], bool, str]:
    """Both subspaces' readouts, whether both patches work, and that in words."""
    patches = [_in_best_layer(bench, kind, Subspace, SubspaceResult).accuracy for kind in _KINDS]
    readouts = [_in_best_layer(bench, kind, SubspaceReadout, Readout) for kind in _KINDS]
    return (
        readouts,
        min(patches) >= _CAUSAL,
        "The patches reach {:.2f} and {:.2f}.".format(*patches),
    )


def _read_out(bench: Bench) -> Verdict:
    readouts, causal, patches = _readouts(bench)
    worse, better = sorted(readouts, key=lambda r: r.probes.accuracy)
    informed = all(r.probes.low > r.controls["majority"].high for r in readouts)
    each = ", ".join(
        f"{r.kind} {r.probes.accuracy:.2f} ({r.controls['majority'].accuracy:.2f} with no input)"
        for r in readouts
    )
    return Verdict(
        causal and informed and worse.probes.accuracy >= 0.9,
        Estimate(worse.probes.accuracy, worse.probes.low, worse.probes.high, worse.n),
        f"The lower accuracy of the probes: {each}. {patches}",
        worse,
        (better,),
    )


def _spread(bench: Bench) -> Verdict:
    readouts, causal, patches = _readouts(bench)
    less, more = sorted(readouts, key=lambda r: r.writers[0].share)
    if not np.isfinite([r.writers[0].share for r in readouts]).all():
        return Verdict(False, None, f"No head writes into one of the subspaces. {patches}", more)
    each = ", ".join(
        f"{r.kind} {r.writers[0].share:.2f} from {r.writers[0].head}" for r in readouts
    )
    share = more.writers[0].share
    detail = f"The largest share of a subspace's variance from one head: {each}. {patches}"
    return Verdict(causal and share <= 2 / 3, share, detail, more, (less,))


_PATCH_RULE = (
    f"in the best layer, a rank-{_RANK} patch gives the target on at least 0.90 of fresh pairs, "
    "and the random, shuffled and untrained controls on under 0.50"
)

CLAIMS = (
    Claim(
        "closure-subspace",
        partial(_subspace, "closure"),
        "A subspace carries the closure of the query.",
        "0.999",
        _PATCH_RULE,
        cost=15,
    ),
    Claim(
        "elimination-subspace",
        partial(_subspace, "elimination"),
        "A subspace carries the eliminated symbols.",
        "0.997",
        _PATCH_RULE,
        cost=15,
    ),
    Claim(
        "subspace-probes",
        _read_out,
        "Linear probes read each set out of its subspace.",
        "a probe for each symbol",
        f"both patches reach {_CAUSAL:.2f}, and the probes are right on at least 0.90 of symbols, "
        "which beats probes with no input by the intervals",
        cost=4,
    ),
    Claim(
        "subspace-spread",
        _spread,
        "Several heads share the work of cancelling.",
        "spread across several heads",
        f"both patches reach {_CAUSAL:.2f}, and no head writes over 2/3 of either's variance",
    ),
)
