"""What the tests of resuming share."""

from itertools import count

INTERVENTIONS = (
    'interventions=[{part="0.1", action="ablate", start=5, end=20},'
    '{part="1.0", action="clamp", pattern="previous-token", start=8},'
    '{part="mlp.0", action="freeze", end=30}]'
)


def after(steps):
    """Interrupts a training once it has taken so many steps."""
    taken = count(1)
    return lambda: next(taken) >= steps
