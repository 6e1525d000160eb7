"""What the study of in-context algebra adds to the lab."""

from ialg.algebra import claims
from ialg.algebra.claims import induction_heads
from ialg.algebra.topics import copy_effect, identity
from ialg.algebra.topics.clusters import IdentityPca
from ialg.algebra.topics.fact_attention import FactAttention
from ialg.algebra.topics.generalisation import Structures, ZeroIdentity
from ialg.algebra.topics.head_output import HeadOutput
from ialg.algebra.topics.identity import IdentityHeads
from ialg.algebra.topics.lengths import Lengths
from ialg.algebra.topics.misleading import Misleading
from ialg.algebra.topics.phases import Phases
from ialg.algebra.topics.readout import SubspaceReadout
from ialg.algebra.topics.sequence import OneSequence
from ialg.algebra.topics.steering import Steering
from ialg.plugin import add_claims, add_experiments, add_head_score

add_experiments(
    SubspaceReadout,
    OneSequence,
    Lengths,
    Structures,
    ZeroIdentity,
    FactAttention,
    HeadOutput,
    Misleading,
    IdentityPca,
    IdentityHeads,
    Steering,
    Phases,
)

for name, function, about in (
    (
        "copy-effect",
        copy_effect.verbatim_effect,
        "Gain in the probability of a source's answer, when the head is patched from that source",
    ),
    (
        "copy-effect-commutative",
        copy_effect.commutative_effect,
        "The copying effect, where the source holds the commuted fact",
    ),
    (
        "copy-effect-minimal",
        copy_effect.minimal_effect,
        "The copying effect, where base and source differ only in the copied answer",
    ),
    (
        "query-promotion",
        identity.query_promotion,
        "The lesser push on the two operands of an identity query, in logits",
    ),
    (
        "identity-demotion",
        identity.identity_demotion,
        "The push down on a query's identity, and not on its other operand, in logits",
    ),
):
    add_head_score(name, function, about, ("algebra",), leads=True)

add_claims("algebra", *claims.CLAIMS, *induction_heads.CLAIMS)
