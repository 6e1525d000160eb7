"""Requests about induction heads, in our runs and in pretrained models."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from msgspec import Meta

from ialg.experiments.heads import INDUCTIVE, Into
from ialg.experiments.request import Count, Intervened, Length, Mode, Request, Seed


class Attention(Intervened, frozen=True, kw_only=True):
    """Show a head's attention on a text that you type, and what ablations do to its predictions."""

    name = "attention"
    function = "ialg.probes.induction.typed:read_text"
    tasks = INDUCTIVE

    text: Annotated[
        Annotated[str, Meta(max_length=20_000)] | None,
        Meta(description="The text to read. By default, one that repeats itself."),
    ] = None
    head: Annotated[
        str | None, Meta(description="LAYER.HEAD. By default, the best prefix matcher on the text.")
    ] = None
    seed: Seed = 0


class Icl(Intervened, frozen=True, kw_only=True):
    """Measure the in-context learning score, and the loss by position."""

    name = "icl"
    function = "ialg.probes.induction.icl:measure_icl"
    tasks = INDUCTIVE

    n: Count = 256
    facts: Length = None
    seed: Seed = 0


class PhaseChange(Request, frozen=True, kw_only=True):
    """Find the window in which induction heads form, and how far the score drops in it."""

    name = "phase-change"
    function = "ialg.probes.induction.phase_change:find_phase_change"
    tasks = ("induction",)
    spans_training = True

    others: Annotated[
        tuple[str, ...], Meta(max_length=64, description="Runs to set beside this one.")
    ] = ()


class InductionAblation(Request, frozen=True, kw_only=True):
    """Ablate all the induction heads, and as many others, and compare what is left of the score."""

    name = "induction-ablation"
    function = "ialg.probes.induction.knockout:remove_heads"
    tasks = INDUCTIVE
    slow = True
    pretrained_defaults: ClassVar[Mapping[str, int]] = {"n": 8, "controls": 2}

    # A resampled induction head copies wrong tokens in, which does more than remove the score.
    mode: Annotated[Mode, Meta(description="What replaces the heads' output.")] = "mean"
    controls: Annotated[
        int, Meta(ge=1, le=1000, description="Random sets of other heads to average over.")
    ] = 10
    n: Count = 256
    facts: Length = None
    seed: Seed = 0


class Circuit(Request, frozen=True, kw_only=True):
    """Draw which heads feed the induction or copying heads, with the evidence for each edge."""

    name = "circuit"
    function = "ialg.probes.induction.circuit:trace_circuit"
    slow = True
    pretrained_defaults: ClassVar[Mapping[str, int]] = {"n": 4, "receivers": 2, "senders": 2}

    into: Into = ()
    receivers: Annotated[
        int, Meta(ge=1, le=64, description="The most heads to trace, unless --into names them.")
    ] = 3
    senders: Annotated[
        int, Meta(ge=1, le=4096, description="Earlier heads to patch into each, by each route.")
    ] = 16
    n: Count = 32
    facts: Length = None
    seed: Seed = 0


class Composition(Request, frozen=True, kw_only=True):
    """Score the Q, K and V composition of every pair of heads, against random weights."""

    name = "composition"
    function = "ialg.probes.induction.circuit:measure_composition"


class FunctionVectors(Request, frozen=True, kw_only=True):
    """Find a pretrained model's function-vector heads, add their sum, and ablate them."""

    name = "function-vectors"
    function = "ialg.probes.induction.function_vectors:find_vectors"
    tasks = ("pretrained",)
    slow = True

    heads: Annotated[int, Meta(ge=1, description="Heads in the vector, and in each ablation.")] = 10
    layer: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="The layer to add the vector after. By default, a third of the way up."),
    ] = None
    shots: Annotated[int, Meta(ge=2, le=20, description="Examples in a prompt.")] = 10
    n: Annotated[
        int, Meta(ge=1, le=10_000, description="Prompts of each task to find the heads on.")
    ] = 16
    seed: Seed = 0
