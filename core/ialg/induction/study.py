"""What the study of induction heads adds to the lab."""

from functools import partial

from ialg.induction import claims
from ialg.induction.topics.function_vectors import FunctionVectors
from ialg.induction.topics.icl import Icl, icl_effect
from ialg.induction.topics.knockout import InductionAblation
from ialg.induction.topics.phase_change import PhaseChange
from ialg.options import INDUCTIVE
from ialg.plugin import add_claims, add_experiments, add_head_score

add_experiments(Icl, PhaseChange, InductionAblation, FunctionVectors)

about = "In-context learning that is lost when the head is ablated, in nats"
add_head_score("icl-effect", icl_effect, about, INDUCTIVE)
about = "The same, with every attention pattern held as it was"
held = partial(icl_effect, hold_patterns=True)
add_head_score("icl-effect-held", held, about, INDUCTIVE)

add_claims("induction", *claims.CLAIMS)
add_claims("pretrained", *claims.PRETRAINED_CLAIMS)
