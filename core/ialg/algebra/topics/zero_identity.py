"""`zero-identity`: can a symbol that was never an identity in training serve as one?"""

from dataclasses import dataclass

from ialg import stats
from ialg.algebra.queries import zero_identity_queries
from ialg.algebra.sampler import sample
from ialg.algebra.topics.scope import (
    SHORT,
    algebra_of,
    needs_identities,
    own_structures,
    up_to,
)
from ialg.options import Length, Seed, Several, Topic
from ialg.probes.active import active
from ialg.probes.engine.evaluation import evaluate
from ialg.probes.loaded import LoadedModel
from ialg.probes.progress import each
from ialg.probes.request import Intervened
from ialg.report.claim import Claim, ReportContext, Untestable, Verdict
from ialg.results import Result
from ialg.stats import Estimate
from ialg.task import Progress
from ialg.views import Bar, Bars, Table, View


class ZeroIdentity(Intervened, frozen=True, kw_only=True):
    """Make symbol 0 the identity, which it never is in training, and compare the accuracy."""

    name = "zero-identity"
    title = "Symbol 0 as the identity"
    topic = Topic.ALGEBRA
    tasks = ("algebra",)

    n: Several = 512
    facts: Length = None
    seed: Seed = 0

    def run(self, loaded: LoadedModel, progress: Progress) -> ZeroIdentityResult:
        return zero_identity(loaded, self, progress)


@dataclass(frozen=True, kw_only=True, repr=False)
class ZeroIdentityResult(Result):
    at_zero: Estimate
    elsewhere: Estimate  # the same sequences, with 0 and the identity exchanged
    change: Estimate
    chance: float
    withheld: bool  # whether the run's training keeps symbol 0 from the identities

    def view(self) -> View:
        named = {"symbol 0": self.at_zero, "another symbol": self.elsewhere, "change": self.change}
        rows = tuple((name, e.value, e.low, e.high) for name, e in named.items())
        title = f"Identity queries (chance {self.chance:.2f})"
        table = Table(title, ("identity", "accuracy", "low", "high"), rows)
        bars = tuple(Bar(*row, marks=((self.chance, "chance"),)) for row in rows[:2])
        return self._view("Symbol 0 as the identity", Bars(title, "accuracy", bars, (0, 1), table))


def zero_identity(
    loaded: LoadedModel, request: ZeroIdentity, progress: Progress
) -> ZeroIdentityResult:
    under, size = active(loaded, request), (request.n, loaded.length(request.facts), request.seed)
    structures = own_structures(loaded)
    twins = (
        zero_identity_queries(*size, structures).batch,
        sample("identity", *size, structures=structures, withhold_zero=True),
    )
    zero, usual = (evaluate(loaded.model, b, under, progress=p) for b, p in each(twins, progress))
    withheld = algebra_of(loaded).settings.withhold_zero
    note = "This run does train with identities at symbol 0, so nothing here is new to it."
    return ZeroIdentityResult(
        measured_on=loaded.measured_on(request, twins[0].about, under),
        notes=loaded.length_notes(size[1]) + (() if withheld else (note,)),
        at_zero=zero.estimate,
        elsewhere=usual.estimate,
        change=stats.paired(zero.correct, usual.correct),
        chance=zero.chance,
        withheld=withheld,
    )


def _zero(context: ReportContext) -> Verdict:
    needs_identities(context)
    if not algebra_of(context.loaded).settings.withhold_zero:
        raise Untestable(
            "This run trains with identities at symbol 0. Test this on one that withholds it "
            "(task.withhold_zero), such as one of the preset `natural`."
        )
    request = ZeroIdentity(n=context.n(256), facts=up_to(context, SHORT), seed=context.seed)
    result = context.measure(request, ZeroIdentityResult)
    detail = (
        "Accuracy on identity queries whose identity is symbol 0. With another symbol in its "
        f"place it is {result.elsewhere.value:.2f}."
    )
    return Verdict(
        result.at_zero.value >= 0.9,
        result.at_zero,
        detail,
        result,
        what="accuracy with the identity at symbol 0",
    )


CLAIMS = (
    Claim(
        "zero-identity",
        _zero,
        "A symbol that was never an identity in training can serve as one.",
        "identity about 1.0, on sets that do not withhold it",
        "accuracy is at least 0.90 where symbol 0 is the identity",
    ),
)
