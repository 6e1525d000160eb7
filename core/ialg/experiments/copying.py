"""Requests that look at what one head does: by default, the copying head."""

from typing import Annotated

from msgspec import Meta

from ialg.experiments.generalisation import Several
from ialg.experiments.request import Intervened, Length, Seed

Dist = Annotated[str, Meta(description="The distribution to draw sequences from.")]


class OneHead(Intervened, frozen=True, kw_only=True):
    tasks = ("algebra",)

    head: Annotated[
        str | None,
        Meta(description="LAYER.HEAD. By default, the head with the largest copying effect."),
    ] = None
    n: Several = 256
    facts: Length = None
    seed: Seed = 0


class FactAttention(OneHead, frozen=True, kw_only=True):
    """Show where heads attend from the final `=`, by the role of the fact and by its slot."""

    name = "fact-attention"
    function = "ialg.probes.algebra.fact_attention:attention_by_role"

    dist: Dist = "copy"


class HeadOutput(OneHead, frozen=True, kw_only=True):
    """Read a head's output in the vocabulary, beside the symbol that it attends to."""

    name = "head-output"
    function = "ialg.probes.algebra.head_output:read_head"

    dist: Dist = "copy"


class Misleading(OneHead, frozen=True, kw_only=True):
    """Ask dihedral queries `ab=` after a `ba=` with another answer, and see what gets copied."""

    name = "misleading"
    function = "ialg.probes.algebra.misleading:mislead"
