"""What the study of in-context algebra adds to the lab."""

from ialg.algebra.topics import (
    accuracy,
    associating,
    cancelling,
    clusters,
    copying,
    copying_head,
    forced,
    generalisation,
    identity,
    induction_heads,
    lengths,
    misleading,
    order,
    phases,
    readout,
    sequence,
    steering,
    zero_identity,
)
from ialg.plugin import add_claims, add_experiments, add_head_score
from ialg.report.claim import under

add_experiments(
    readout.SubspaceReadout,
    sequence.OneSequence,
    lengths.Lengths,
    generalisation.Structures,
    zero_identity.ZeroIdentity,
    copying.CopyControl,
    copying_head.FactAttention,
    copying_head.HeadOutput,
    misleading.Misleading,
    identity.IdentityHeads,
    clusters.IdentityPca,
    steering.Steering,
    associating.Shortcuts,
    forced.Forced,
    phases.Phases,
)

of_pairs = ("dist", "joint")
for name, function, about, options in (
    (
        "copy-effect",
        copying.verbatim_effect,
        "Gain in the probability of a source's answer, when the head is patched from that source",
        (*of_pairs, "pure"),
    ),
    (
        "copy-effect-commutative",
        copying.commutative_effect,
        "The copying effect, where the source holds the commuted fact",
        (*of_pairs, "pure"),
    ),
    (
        "copy-effect-minimal",
        copying.minimal_effect,
        "The copying effect, where base and source differ only in the copied answer",
        of_pairs,
    ),
    (
        "query-promotion",
        identity.query_promotion,
        "The lesser logit attribution to the two operands of an identity query",
        (),
    ),
    (
        "identity-demotion",
        identity.identity_demotion,
        "How far the head lowers a query's identity, and not its other operand, in logits",
        (),
    ),
):
    add_head_score(name, function, about, ("algebra",), leads=True, also_takes=options)

# The claims of In-Context Algebra (Todd, Brinkmann, Gandikota and Bau, 2025). A share that it gives
# is matched within 0.10, and where it says "near-perfect" the bar is 0.90.
add_claims(
    "algebra",
    *under("Accuracy", *accuracy.CLAIMS),
    *under("Generalisation", *generalisation.CLAIMS, *zero_identity.CLAIMS),
    *under("Copying", *copying.CLAIMS, *copying_head.CLAIMS, *misleading.CLAIMS),
    *under("Copying as induction", *induction_heads.CLAIMS),
    *under("Identity", *identity.CLAIMS, *clusters.CLAIMS, *steering.CLAIMS),
    *under("Cancelling", *cancelling.CLAIMS),
    *associating.CLAIMS,
    *under("Order of skills", *order.CLAIMS),
)
