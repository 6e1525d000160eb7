"""When each skill arrives."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
lazy import numpy as np

from ialg.runs.folder import Run
from ialg.runs.metrics import Metrics
from ialg.task import Floats

_LEAST_GAIN = 0.15  # over chance, for a skill to count as learned on a tracked set's few sequences


class Onset(Struct, frozen=True):
    measure: str
    step: int | None  # None for a skill that ends at chance
    final: float
    on_boundary: bool  # it came straight after a change of training data, which may be its cause


def onset_index(values: Floats, chance: float) -> int | None:
    """Where a curve passes halfway from chance to its final level, and stays there."""
    least_gain = min(_LEAST_GAIN, (1 - chance) / 4)  # where chance leaves little room
    if not len(values) or not values[-1] - chance > least_gain:
        return None
    below = np.flatnonzero(~(values >= (chance + values[-1]) / 2))
    return int(below[-1]) + 1 if len(below) else 0


def onset_step(steps: Floats, values: Floats, chance: float) -> float | None:
    """The onset, read between the two measurements on either side of it."""
    index = onset_index(values, chance)
    if index is None:
        return None
    around = slice(max(index - 1, 0), index + 1)
    found = np.interp((chance + values[-1]) / 2, values[around], steps[around])
    return float(found if np.isfinite(found) else steps[index])


def onsets(run: Run, metrics: Metrics | None = None) -> list[Onset]:
    """The onset of each tracked skill, from the curves as far as they go."""
    metrics = metrics or run.metrics()
    boundaries = [step for step, _ in metrics.stage_starts() if step > run.config.start]
    found = []
    for name, chance in run.task.chance_levels.items():
        steps, values = metrics.curve(name)
        if not len(steps):
            continue
        index = onset_index(values, chance)
        step = None if index is None else int(steps[index])
        # The rise lies between this measurement and the one before. Allow the data one more.
        window = (steps[max(index - 2, 0)], steps[index]) if index else (0, 0)
        on_boundary = any(window[0] <= boundary < window[1] for boundary in boundaries)
        found.append(Onset(name, step, float(values[-1]), on_boundary))
    return found


def inherited_note(found: Iterable[tuple[Run, Sequence[Onset]]]) -> list[str]:
    """A fork's curves begin at its parent's level, so they cannot date what it had learned."""
    had = (o.measure for run, own in found for o in own if o.step and o.step == run.config.start)
    if not (names := ", ".join(dict.fromkeys(had))):
        return []
    return [f"A fork began past the onset of these, so its first step stands for that: {names}."]
