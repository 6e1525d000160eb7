"""What the study of induction heads (Olsson et al. 2022) adds to the lab."""

from functools import partial

from ialg.induction.topics import (
    concept_heads,
    continuity,
    function_vectors,
    generality,
    knockout,
    mechanism,
    phase_change,
)
from ialg.induction.topics.components import LossComponents
from ialg.induction.topics.icl import Icl, icl_effect
from ialg.induction.topics.passage import Passage
from ialg.options import INDUCTIVE
from ialg.plugin import add_claims, add_experiments, add_head_score
from ialg.report.claim import under

add_experiments(
    Icl,
    phase_change.PhaseChange,
    Passage,
    LossComponents,
    knockout.InductionAblation,
    continuity.Continuity,
    concept_heads.ConceptHeads,
    function_vectors.FunctionVectors,
)

about = "In-context learning that is lost when the head is ablated, in nats"
add_head_score("icl-effect", icl_effect, about, INDUCTIVE, also_takes=["mode"])
about = "The same, with every attention pattern held as it was"
held = partial(icl_effect, hold_patterns=True)
add_head_score("icl-effect-held", held, about, INDUCTIVE, also_takes=["mode"])
about = "Gain in the answer's probability when the head gives its mean output on the task"
add_head_score("function-vector", function_vectors.vector_effect, about, ["pretrained"])

add_claims(
    "induction",
    *under("The phase change", *phase_change.CLAIMS),
    *under("The induction circuit", *mechanism.CLAIMS, *knockout.CLAIMS),
    *under("Beyond small models and literal copies", generality.CLAIM, continuity.CLAIM),
)
add_claims(
    "pretrained",
    *under("The induction circuit", *mechanism.CLAIMS, knockout.CLAIMS[0], knockout.ON_ENGLISH),
    *under("Beyond literal copies", generality.CLAIM, concept_heads.CLAIM),
    *under("Function vectors", *function_vectors.CLAIMS),
)
