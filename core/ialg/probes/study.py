"""The methods that apply to every task."""

from ialg.probes import head_scores
from ialg.probes.accuracy import Eval
from ialg.probes.attention import Attention
from ialg.probes.circuits.finding import Circuit
from ialg.probes.circuits.forming import CircuitHistory
from ialg.probes.heads import HEAD_SCORES, Heads, HeadScore, ablation_effect
from ialg.probes.history import EvalHistory, HeadsHistory
from ialg.probes.linear import Probe, ProbeHistory
from ialg.probes.minimal import MinimalHeads
from ialg.probes.patching.sweep import Patch, PatchHistory
from ialg.probes.request import add_experiments
from ialg.probes.subspaces.ranks import SubspaceRanks
from ialg.probes.subspaces.scoring import Subspace, SubspaceHistory
from ialg.probes.wiring import Composition, HeadPaths

add_experiments(
    Eval,
    EvalHistory,
    Heads,
    HeadsHistory,
    MinimalHeads,
    Patch,
    PatchHistory,
    Probe,
    ProbeHistory,
    Subspace,
    SubspaceRanks,
    SubspaceHistory,
    Attention,
    Circuit,
    CircuitHistory,
    HeadPaths,
    Composition,
)

for name, function, about in (
    (
        "prefix-matching",
        head_scores.prefix_matching,
        "Attention on what followed this token's earlier occurrences",
    ),
    ("ablation", ablation_effect, "Accuracy lost when the head is ablated"),
    ("previous-token", head_scores.previous_token, "Attention on the token before"),
    (
        "duplicate-token",
        head_scores.duplicate_token,
        "Attention on this token's earlier occurrences",
    ),
    (
        "copying",
        head_scores.copying,
        "The direct push on the tokens that the head attends to, in logits",
    ),
    (
        "ov-eigenvalues",
        head_scores.ov_eigenvalues,
        "The share of the OV circuit's eigenvalues that are positive",
    ),
    (
        "qk-diagonal",
        head_scores.qk_diagonal,
        "Tokens on the diagonal of the virtual QK circuit, through the head that K-composes most",
    ),
):
    HEAD_SCORES.add(name, HeadScore(function, about))

for route, inputs, composed, patched in (
    ("q", "queries", head_scores.q_composition, head_scores.path_q),
    ("k", "keys", head_scores.k_composition, head_scores.path_k),
    ("v", "values", head_scores.v_composition, head_scores.path_v),
):
    about = f"The most that its {inputs} compose with an earlier head, above random weights"
    HEAD_SCORES.add(f"{route}-composition", HeadScore(composed, about))
    about = f"Rise in the loss, in nats, when its path into the receivers' {inputs} is patched"
    HEAD_SCORES.add(f"path-{route}", HeadScore(patched, about))
