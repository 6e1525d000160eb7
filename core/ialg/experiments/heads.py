"""Requests that score heads, and the table of scores."""

from typing import Annotated, NamedTuple

from msgspec import Meta

from ialg.experiments.request import Count, Intervened, Length, Mode, Request, Seed


class HeadScore(NamedTuple):
    function: str  # `module:name` of a function (subject, Heads, progress) -> Scores
    about: str
    tasks: tuple[str, ...] | None = None  # None is all


_ALGEBRA = ("algebra",)
INDUCTIVE = ("induction", "pretrained")
_SCORES = "ialg.probes.induction.scores"
_ROUTES = {"q": "queries", "k": "keys", "v": "values"}

# A task's default score is the first that applies to it.
HEAD_SCORES = {
    "copy-effect": HeadScore(
        "ialg.probes.copying:verbatim_effect",
        "Gain in the probability of a copyable answer, when the head is patched in from there",
        _ALGEBRA,
    ),
    "copy-effect-commutative": HeadScore(
        "ialg.probes.copying:commutative_effect",
        "The copying effect, where the source holds the commuted fact",
        _ALGEBRA,
    ),
    "copy-effect-minimal": HeadScore(
        "ialg.probes.copying:minimal_effect",
        "The copying effect, where base and source differ only in the copied answer",
        _ALGEBRA,
    ),
    "query-promotion": HeadScore(
        "ialg.probes.algebra.identity:query_promotion",
        "The lesser push on the two operands of an identity query, in logits",
        _ALGEBRA,
    ),
    "identity-demotion": HeadScore(
        "ialg.probes.algebra.identity:identity_demotion",
        "The push down on a query's identity, and not on its other operand, in logits",
        _ALGEBRA,
    ),
    "prefix-matching": HeadScore(
        f"{_SCORES}:prefix_matching", "Attention on what followed this token's earlier occurrences"
    ),
    "ablation": HeadScore(
        "ialg.probes.heads:ablation_effect", "Accuracy lost when the head is ablated"
    ),
    "previous-token": HeadScore(f"{_SCORES}:previous_token", "Attention on the token before"),
    "duplicate-token": HeadScore(
        f"{_SCORES}:duplicate_token", "Attention on this token's earlier occurrences"
    ),
    "copying": HeadScore(
        f"{_SCORES}:copying", "The direct push on the tokens that the head attends to, in logits"
    ),
    "ov-eigenvalues": HeadScore(
        f"{_SCORES}:ov_eigenvalues", "The share of the OV circuit's eigenvalues that are positive"
    ),
    "icl-effect": HeadScore(
        "ialg.probes.induction.icl:icl_effect",
        "In-context learning that is lost when the head is ablated, in nats",
        INDUCTIVE,
    ),
    **{
        f"{route}-composition": HeadScore(
            f"{_SCORES}:{route}_composition",
            f"The most that its {name} compose with an earlier head, above random weights",
        )
        for route, name in _ROUTES.items()
    },
    "qk-diagonal": HeadScore(
        f"{_SCORES}:qk_diagonal",
        "Tokens on the diagonal of the virtual QK circuit, through the head that K-composes most",
    ),
    **{
        f"path-{route}": HeadScore(
            f"{_SCORES}:path_{route}",
            f"Rise in the loss, in nats, when its path into the receivers' {name} is patched",
        )
        for route, name in _ROUTES.items()
    },
}


def head_scores(task: str) -> dict[str, HeadScore]:
    """The scores that apply to a task, with its default first."""
    return {name: s for name, s in HEAD_SCORES.items() if s.tasks is None or task in s.tasks}


Mechanism = Annotated[
    str | None, Meta(description="The test set to ablate on. By default, the first mechanism's.")
]
Joint = Annotated[
    int, Meta(ge=0, le=64, description="Also measure the best heads together, up to this many.")
]
Pure = Annotated[bool, Meta(description="Only sequences that no other algorithm solves.")]
Into = Annotated[
    tuple[str, ...],
    Meta(description="The heads that paths lead into. By default, the induction or copying heads."),
]


class Heads(Intervened, frozen=True, kw_only=True):
    """Score every head: its copying effect, what its ablation costs, and more."""

    name = "heads"
    function = "ialg.probes.heads:measure_heads"

    score: Annotated[
        str | None,
        Meta(description=f"One of {', '.join(HEAD_SCORES)}. By default, the task's first."),
    ] = None
    dist: Mechanism = None
    pure: Pure = False
    joint: Joint = 3
    into: Into = ()
    n: Count = 256
    facts: Length = None
    seed: Seed = 0


class HeadsHistory(Heads, frozen=True, kw_only=True):
    """Map a head score by heads and checkpoints, to see when each head takes up its job."""

    name = "heads-history"
    function = "ialg.probes.history:heads_history"
    slow = True
    spans_training = True

    joint: Joint = 0
    n: Count = 64
    checkpoints: Annotated[
        int, Meta(ge=2, description="The most checkpoints to measure, evenly spaced in the list.")
    ] = 40


class MinimalHeads(Request, frozen=True, kw_only=True):
    """Search for the smallest set of heads that keeps a mechanism, and check it on fresh data."""

    name = "minimal-heads"
    function = "ialg.probes.minimal:minimal_heads"
    slow = True

    dist: Mechanism = None
    pure: Pure = False
    keep: Annotated[
        float, Meta(gt=0, le=1, description="The share of the accuracy above chance to keep.")
    ] = 0.9
    mode: Annotated[Mode, Meta(description="What replaces the other heads' output.")] = "resample"
    controls: Annotated[
        int, Meta(ge=1, le=1000, description="Random sets of the same size to compare with.")
    ] = 20
    n: Count = 256
    facts: Length = None
    seed: Seed = 0
