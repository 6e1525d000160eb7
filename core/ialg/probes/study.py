"""The methods that apply to every task."""

from ialg.probes.accuracy import Eval
from ialg.probes.accuracy_history import EvalHistory
from ialg.probes.attention import Attention
from ialg.probes.circuits.finding import Circuit
from ialg.probes.circuits.forming import CircuitHistory
from ialg.probes.head_scores import add_head_scores
from ialg.probes.heads import Heads
from ialg.probes.heads_history import HeadsHistory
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

add_head_scores()
