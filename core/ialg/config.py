"""Everything that decides a training run. Lengths of time are shares of `steps`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from ialg import limits
from ialg.devices import check_device
from ialg.model.config import ModelConfig
from ialg.model.parts import Pattern
from ialg.settings import Settings

Share = Annotated[float, Meta(ge=0, le=1)]
Size = Annotated[float, Meta(ge=0, le=1e6)]
Beta = Annotated[float, Meta(ge=0, lt=1)]
Length = Annotated[int, Meta(ge=2, le=limits.CONTEXT)]
Step = Annotated[int, Meta(ge=0, le=limits.STEPS)]
Digest = Annotated[str, Meta(pattern="^[0-9a-f]{0,64}$")]


class OptimiserConfig(Settings, frozen=True, kw_only=True):
    name: Literal["muon", "adamw"] = "muon"  # for the blocks' matrices. The rest take Adam
    matrix_rate: Size = 0.01
    embedding_rate: Size = 0.003
    unembedding_rate: Size | UnsetType = UNSET  # by default, the embedding's
    bias_rate: Size = 0.1  # every vector: biases, and norms' gains
    matrix_decay: Size = 0.01
    last_gain: Annotated[float, Meta(ge=1e-3, le=1e3)] = 1.0  # see make_optimisers
    other_decay: Size = 0.0
    momentum: Beta = 0.95
    betas: tuple[Beta, Beta] = (0.9, 0.95)
    clip: Size = 1.0  # of the gradient's norm. 0 does not clip
    warmup: Share = 0.01
    cooldown: Share = 0.4
    cooldown_shape: Literal["linear", "cosine"] = "linear"


class LocalityConfig(Settings, frozen=True, kw_only=True):
    """Where the work is done: early layers attend near, and the last one retrieves the answer."""

    toll: Size = 0.0  # on each head's attention past the window, averaged over positions
    window: Annotated[int, Meta(ge=1, le=limits.CONTEXT)] = 5  # tokens, counting the query's own
    free_layers: Annotated[int, Meta(ge=0)] = 2  # the last ones, which pay nothing
    skip_dropout: Beta = 0.0  # of the residual that passes the last attention, by position


class Stage(Settings, frozen=True, kw_only=True):
    """It ends after its share of the steps or when `until` reaches `level`, unless it is last."""

    name: Annotated[str, Meta(max_length=100)] = "main"
    lengths: Annotated[tuple[Length, ...], Meta(min_length=1, max_length=100)] = (20,)  # in turn
    data: dict[str, Any] = field(default_factory=dict)  # the task says what it may hold
    emphasis: Annotated[float, Meta(gt=0, le=1e6)] = 1.0  # multiplies answer_weight
    share: Share = 1.0
    until: str = ""
    level: Share = 0.9


class TrackingConfig(Settings, frozen=True, kw_only=True):
    every: Annotated[int, Meta(ge=1)] = 100  # steps between measurements, on average
    sequences: Annotated[int, Meta(ge=1, le=10_000)] = 64  # in each test set
    checkpoints: Annotated[int, Meta(ge=10, le=10_000)] = 20  # planned. Transitions add more
    jump: Size = 0.25  # a measure that moves this far since the last checkpoint earns another
    store: Literal["float32", "float16"] = "float32"
    tensorboard: bool = False


class MachineConfig(Settings, frozen=True, kw_only=True):
    """`auto` and 0 are settled when a run starts, and a resumed run keeps what they became."""

    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    threads: Annotated[int, Meta(ge=0, le=1024)] = 0
    compile: bool | Literal["auto"] = "auto"
    processes: Annotated[int, Meta(ge=0, le=4096)] = 0
    pass_tokens: Annotated[int, Meta(ge=0)] = 0  # larger batches accumulate gradients

    def __post_init__(self) -> None:
        check_device(self.device)

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @property
    def usual_pass_tokens(self) -> int:
        return 32_768 if self.device_type == "cuda" else 4096


class TrainingIntervention(Settings, frozen=True, kw_only=True):
    """It binds the updates from step `start` to step `end`, and the checkpoints that they give.

    The part learns nothing meanwhile. A clamp fixes either a head's `pattern` or a part's weights.
    """

    part: Annotated[str, Meta(max_length=100)]
    action: Literal["ablate", "freeze", "clamp"]
    start: Step = 0
    end: Step | UnsetType = UNSET
    mode: Literal["zero"] = "zero"  # a mean or a resample would depend on the rest of the batch
    pattern: Pattern | UnsetType = UNSET
    weights: str = ""  # the run that gives them
    weights_step: Step | UnsetType = UNSET  # by default, its last
    weights_digest: Digest = ""  # filled in when the run starts

    def __post_init__(self) -> None:
        if self.end is not UNSET and self.end <= self.start:
            raise ValueError(f"it ends at step {self.end}, which is not after its start")
        sources = bool(self.pattern) + bool(self.weights)
        if self.action == "clamp" and sources != 1:
            raise ValueError("a clamp takes either a pattern, or the weights of a run")
        if self.action != "clamp" and sources:
            raise ValueError(f"a pattern or weights go with a clamp, and not with {self.action}")
        if self.weights_step is not UNSET and not self.weights:
            raise ValueError("weights_step needs weights, the run that has that step")

    def binds(self, step: int) -> bool:
        """Whether it binds the update that follows `step` earlier ones."""
        return self.start <= step and (self.end is UNSET or step < self.end)

    @property
    def breaks_symmetry(self) -> bool:
        """A neuron stands for one symbol, and another run's weights may treat the symbols apart."""
        return bool(self.weights) or (self.part.startswith("mlp.") and self.part.count(".") == 2)

    @property
    def label(self) -> str:
        if self.weights:
            return f"{self.part} given the weights of {Path(self.weights).name}"
        if self.pattern:
            return f"{self.part} clamped to {self.pattern}"
        return f"{self.part} {'frozen' if self.action == 'freeze' else 'ablated to zero'}"

    def __str__(self) -> str:
        start = f" from step {self.start:,}" if self.start else ""
        end = "" if self.end is UNSET else f" until step {self.end:,}"
        return f"{self.label}{start}{end}"


class Fork(Settings, frozen=True, kw_only=True):
    """Where a run branches from its parent. `ialg fork` fills it in."""

    parent: str
    step: Step
    digest: Digest  # of the parent's checkpoint
    changes: tuple[str, ...]
    schedule: tuple[Step, Step]  # the steps over which warm-up, cool-down and stages are laid out
    tokens: int
    flop: float
    stage: Annotated[int, Meta(ge=0)]
    stage_start: Step


class RunConfig(Settings, frozen=True, kw_only=True):
    seed: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    steps: Annotated[int, Meta(ge=1, le=limits.STEPS)] = 5000
    batch_tokens: Annotated[int, Meta(ge=1, le=limits.BATCH_TOKENS)] = 2400
    answer_weight: Annotated[float, Meta(gt=0, le=1e6)] = 4.0
    others_scored: Share = 1.0  # of the positions that predict no answer, drawn anew each step
    # Tie the weights that renaming the task's symbols takes to each other.
    symmetric: bool | Literal["auto"] = False
    task: dict[str, Any] = field(default_factory=lambda: {"name": "algebra"})
    model: ModelConfig = field(default_factory=ModelConfig)
    optimiser: OptimiserConfig = field(default_factory=OptimiserConfig)
    locality: LocalityConfig = field(default_factory=LocalityConfig)
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=100)] = (Stage(),)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    machine: MachineConfig = field(default_factory=MachineConfig)
    interventions: Annotated[tuple[TrainingIntervention, ...], Meta(max_length=1000)] = ()
    fork: Fork | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.start >= self.steps:
            raise ValueError(f"a fork at step {self.start} cannot end at step {self.steps}")

    @property
    def start(self) -> int:
        """The first step. A fork counts on from its parent's, and `steps` is its last."""
        return self.fork.step if self.fork else 0

    def in_force(self, step: int) -> list[TrainingIntervention]:
        """The interventions of the update that gave this checkpoint, or that follows the first."""
        update = max(step - 1, self.start)
        return [intervention for intervention in self.interventions if intervention.binds(update)]

    def trained_with(self, step: int, *, or_earlier: bool = False) -> str:
        """Those interventions in words, or nothing. `or_earlier` adds earlier checkpoints' own."""
        steps = [step]
        if or_earlier:
            steps += (min(one.start + 1, step) for one in self.interventions)
        found = {one for then in steps for one in self.in_force(then)}
        words = ", ".join(str(one) for one in self.interventions if one in found)
        return f"trained with {words}" if words else ""

    @property
    def task_name(self) -> str:
        return str(self.task.get("name", "algebra"))
