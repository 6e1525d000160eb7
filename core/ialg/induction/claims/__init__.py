"""The six arguments of the induction-heads paper, and the later work on function vectors."""

from ialg.induction.claims import heads, large, timing

CLAIMS = (*timing.CLAIMS, *heads.CLAIMS, large.CONTINUITY)
PRETRAINED_CLAIMS = (*heads.CLAIMS, *large.FUNCTION_VECTORS)
