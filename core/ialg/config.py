"""Everything that decides a training run. Lengths of time are shares of `steps`."""

from typing import Annotated, Any, Literal

from msgspec import Meta, field

from ialg import limits
from ialg.model.config import ModelConfig
from ialg.settings import Settings

Share = Annotated[float, Meta(ge=0, le=1)]
Size = Annotated[float, Meta(ge=0, le=1e6)]
Beta = Annotated[float, Meta(ge=0, lt=1)]
Length = Annotated[int, Meta(ge=2, le=limits.CONTEXT)]


class OptimiserConfig(Settings, frozen=True, kw_only=True):
    name: Literal["muon", "adamw"] = "muon"  # for the blocks' matrices. The rest take Adam
    matrix_rate: Size = 0.01
    embedding_rate: Size = 0.003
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

    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    threads: Annotated[int, Meta(ge=0, le=1024)] = 0
    compile: bool | Literal["auto"] = "auto"
    processes: Annotated[int, Meta(ge=0, le=4096)] = 0
    pass_tokens: Annotated[int, Meta(ge=0)] = 0  # larger batches accumulate gradients


class RunConfig(Settings, frozen=True, kw_only=True):
    seed: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    steps: Annotated[int, Meta(ge=1, le=limits.STEPS)] = 5000
    batch_tokens: Annotated[int, Meta(ge=1, le=limits.BATCH_TOKENS)] = 2400
    answer_weight: Annotated[float, Meta(gt=0, le=1e6)] = 4.0
    others_scored: Share = 1.0  # of the positions that predict no answer, drawn anew each step
    task: dict[str, Any] = field(default_factory=lambda: {"name": "algebra"})
    model: ModelConfig = field(default_factory=ModelConfig)
    optimiser: OptimiserConfig = field(default_factory=OptimiserConfig)
    locality: LocalityConfig = field(default_factory=LocalityConfig)
    stages: Annotated[tuple[Stage, ...], Meta(min_length=1, max_length=100)] = (Stage(),)
    tracking: TrackingConfig = field(default_factory=TrackingConfig)
    machine: MachineConfig = field(default_factory=MachineConfig)

    @property
    def task_name(self) -> str:
        return str(self.task.get("name", "algebra"))
