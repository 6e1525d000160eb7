"""What the study of induction heads adds to the lab."""

from functools import partial

from ialg.induction import claims
from ialg.induction.topics.function_vectors import FunctionVectors
from ialg.induction.topics.icl import Icl, icl_effect
from ialg.induction.topics.knockout import InductionAblation
from ialg.induction.topics.phase_change import PhaseChange
from ialg.options import INDUCTIVE
from ialg.probes.heads import HEAD_SCORES, HeadScore
from ialg.probes.request import add_experiments
from ialg.report.claim import CLAIMS

add_experiments(Icl, PhaseChange, InductionAblation, FunctionVectors)

about = "In-context learning that is lost when the head is ablated, in nats"
HEAD_SCORES.add("icl-effect", HeadScore(icl_effect, about, INDUCTIVE))
about = "The same, with every attention pattern held as it was"
held = partial(icl_effect, hold_patterns=True)
HEAD_SCORES.add("icl-effect-held", HeadScore(held, about, INDUCTIVE))

CLAIMS.add("induction", claims.CLAIMS)
CLAIMS.add("pretrained", claims.PRETRAINED_CLAIMS)
