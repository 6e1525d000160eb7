"""An experiment's options, as plain data that a result can carry."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from ialg import limits
from ialg.settings import Settings

Mode = Literal["resample", "mean", "zero"]

Count = Annotated[int, Meta(ge=1, le=limits.SEQUENCES, description="Sequences in each set.")]
Seed = Annotated[int, Meta(ge=0, lt=2**62, description="The seed that draws the sequences.")]
Length = Annotated[
    Annotated[int, Meta(ge=1, le=limits.CONTEXT)] | None,
    Meta(
        description="Facts in a sequence, counting the query (tokens, in a task without facts). "
        "By default, the run's usual length."
    ),
]


Several = Annotated[int, Meta(ge=2, le=limits.SEQUENCES, description="Sequences in each set.")]


INDUCTIVE = ("induction", "pretrained")


OtherRuns = Annotated[
    tuple[str, ...],
    Meta(max_length=64, description="More runs of the same recipe, with other seeds or layers."),
]


class Topic:
    """The headings that experiments are listed under, in order. A plugin may name its own."""

    ACCURACY = "Accuracy"
    HEADS = "Heads and attention"
    CIRCUITS = "Patching and circuits"
    SUBSPACES = "Subspaces and probes"
    ALGEBRA = "How the algebra is solved"
    INDUCTION = "Induction heads"
    FINDINGS = "Findings"
    MORE = "More experiments"


class Options(Settings, frozen=True, kw_only=True):
    """An experiment's options. A subclass's docstring is its one-line help."""

    name: ClassVar[str]  # of its command
    title: ClassVar[str] = ""  # a few plain words for menus, such as "Accuracy by length"
    topic: ClassVar[str] = Topic.MORE  # the heading that it is listed under
    tasks: ClassVar[tuple[str, ...] | None] = None  # those that it applies to. None is all
    slow: ClassVar[bool] = False  # it takes seconds, so the app waits to be asked
    spans_training: ClassVar[bool] = False  # it looks at every checkpoint, not at the cursor's
    pretrained_defaults: ClassVar[Mapping[str, int]] = {"n": 16}  # since each pass costs more

    @classmethod
    def smaller_defaults(cls) -> dict[str, int]:
        """Those of its options that have another default for a pretrained model."""
        offered = cls.__struct_fields__ if cls.applies_to("pretrained") else ()
        return {name: value for name, value in cls.pretrained_defaults.items() if name in offered}

    @classmethod
    def applies_to(cls, task: str) -> bool:
        return cls.tasks is None or task in cls.tasks
