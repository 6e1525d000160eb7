"""The claims about the closure and elimination subspaces."""

from functools import partial
from typing import Literal

import numpy as np
from msgspec.structs import asdict, replace

from ialg.algebra.topics.readout import Readout, SubspaceReadout
from ialg.algebra.topics.scope import (
    SHORT,
    up_to,
)
from ialg.probes.subspaces.scoring import (
    GOOD,
    Subspace,
    SubspaceResult,
)
from ialg.report.claim import Claim, ReportContext, Verdict
from ialg.results import Result
from ialg.stats import Estimate

Kind = Literal["closure", "elimination"]

_KINDS: tuple[Kind, ...] = ("closure", "elimination")
_RANK = 16
_CONTROLS = ("random", "shuffled", "untrained")
_CAUSAL = 0.5  # below this accuracy, what a subspace holds says nothing about the model


def _request(context: ReportContext, kind: Kind) -> Subspace:
    return Subspace(
        kind=kind,
        layer=context.loaded.model.shape.layers - 1,
        rank=min(_RANK, context.loaded.model.shape.width),
        n=context.n(2000),
        facts=up_to(context, SHORT, at_least=3),
        seed=context.seed,
        updates=min(context.n(800), 100),
    )


def _controls(result: SubspaceResult) -> str:
    return ", ".join(f"{name} {accuracy:.2f}" for name, accuracy in result.controls.items())


def _subspace(kind: Kind, context: ReportContext) -> Verdict:
    request = _request(context, kind)
    r, also = context.measure(request, SubspaceResult), list[Result]()
    detail = (
        f"In layer {r.layer}, the last. Controls: {_controls(r)}. Without a patch, the model gets "
        f"{r.off.base_answer:.2f} of the bases right."
    )
    if r.controls.get("unembedding", 0) >= _CAUSAL:
        detail += " The symbols' own logits carry much of it, with no fit."
    if r.layer and r.accuracy < GOOD and r.off.base_answer >= _CAUSAL:
        spread = context.measure(replace(request, layer=None, all_layers=True), SubspaceResult)
        also.append(spread)
        detail += (
            f" A subspace in every layer, all patched together, gives {spread.accuracy:.2f} "
            f"({_controls(spread)})."
        )
    holds = (
        r.accuracy >= 0.9
        and all(r.controls[name] < 0.5 for name in r.controls.keys() & _CONTROLS)
        and all(high < r.low for _, high in r.control_intervals.values())
    )
    accuracy = Estimate(r.accuracy, r.low, r.high, r.n)
    return Verdict(holds, accuracy, detail, r, tuple(also), "share of patches that give the target")


def _readouts(context: ReportContext) -> tuple[list[Readout], bool, str]:
    """Both subspaces' readouts, whether both patches work, and that in words."""
    requests = (SubspaceReadout(**asdict(_request(context, kind))) for kind in _KINDS)
    readouts = [context.measure(request, Readout) for request in requests]
    patches = [readout.patched for readout in readouts]
    words = "The patches reach {:.2f} and {:.2f}.".format(*patches)
    return readouts, min(patches) >= _CAUSAL, words


def _read_out(context: ReportContext) -> Verdict:
    readouts, causal, patches = _readouts(context)
    worse, better = sorted(readouts, key=lambda r: r.probes.accuracy)
    informed = all(r.probes.low > control.high for r in readouts for control in r.controls.values())
    listed = ", ".join(
        f"{r.kind} {r.probes.accuracy:.2f} ({r.controls['random'].accuracy:.2f} on a random "
        f"subspace, {r.controls['majority'].accuracy:.2f} with no input)"
        for r in readouts
    )
    return Verdict(
        causal and informed and worse.probes.accuracy >= 0.9,
        Estimate(worse.probes.accuracy, worse.probes.low, worse.probes.high, worse.n),
        f"The lower of: {listed}. {patches}",
        worse,
        (better,),
        "accuracy of the probes",
    )


def _spread(context: ReportContext) -> Verdict:
    readouts, causal, patches = _readouts(context)
    less, more = sorted(readouts, key=lambda r: r.writers[0].share)
    if not np.isfinite([r.writers[0].share for r in readouts]).all():
        return Verdict(False, None, f"No head writes into one of the subspaces. {patches}", more)
    alone = [max(writer.patched for writer in r.writers) for r in readouts]
    listed = ", ".join(
        f"{r.kind} {r.writers[0].share:.2f} from {r.writers[0].head}" for r in readouts
    )
    share = more.writers[0].share
    detail = (
        f"The larger of: {listed}. {patches} With one head's part alone they reach at most "
        f"{alone[0]:.2f} and {alone[1]:.2f}."
    )
    needs_several = all(one <= 2 / 3 * r.patched for one, r in zip(alone, readouts, strict=True))
    holds = causal and share <= 2 / 3 and needs_several
    return Verdict(holds, share, detail, more, (less,), "one head's share of the variance")


_PATCH_RULE = (
    f"in the last layer, a rank-{_RANK} patch gives the target on at least 0.90 of fresh pairs "
    "and beats every control by the intervals, with the random, shuffled and untrained under 0.50"
)
_PATCH_REVISED = "it allowed any layer, and had no control from the unembedding"


CLAIMS = (
    Claim(
        "closure-subspace",
        partial(_subspace, "closure"),
        "A subspace carries the closure of the query.",
        "0.999",
        _PATCH_RULE,
        cost=15,
        revised=_PATCH_REVISED,
    ),
    Claim(
        "elimination-subspace",
        partial(_subspace, "elimination"),
        "A subspace carries the eliminated symbols.",
        "0.997",
        _PATCH_RULE,
        cost=15,
        revised=_PATCH_REVISED,
    ),
    Claim(
        "subspace-probes",
        _read_out,
        "Linear probes read each set out of its subspace.",
        "a probe for each symbol",
        f"both patches reach {_CAUSAL:.2f}, and the probes are right on at least 0.90 of symbols, "
        "which by the intervals beats probes on a random subspace and with no input",
        revised="the random subspace was added",
        cost=4,
    ),
    Claim(
        "subspace-spread",
        _spread,
        "Several heads share the work of cancelling.",
        "spread across several heads",
        f"both patches reach {_CAUSAL:.2f}, and no head writes over 2/3 of either's variance, "
        "or gives over 2/3 of its effect when patched alone",
        revised="the causal effect was added",
    ),
)
