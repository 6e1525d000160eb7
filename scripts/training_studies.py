"""The studies of docs/training.md. Each trains into OUT, goes on if it was stopped, and prints.

python scripts/training_studies.py OUT previous-token|knock-out|no-copying|ingredients [ARM]...
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import ialg
from ialg.runs.folder import Run
from ialg.runs.onsets import onset_step
from ialg.stats import student

Figures = dict[str, float | None]

_GIVEN = "{part='0.3', action='clamp', weights='induction'}"  # its previous-token head
CLAMPS = {
    "none": "",
    "attention": "{part='0.0', action='clamp', pattern='previous-token'}",
    "head": f"{_GIVEN}, {{part='0.3', action='clamp', pattern='previous-token'}}",
    "wrong-token": f"{_GIVEN}, {{part='0.3', action='clamp', pattern='current-token'}}",
}
LEFT_OUT = {
    "nothing": [],
    "symmetry": ["symmetric=false"],
    "pool": ["stages.0.share=0", "stages.1.share=0"],
    "muon": ["optimiser.name=adamw", "optimiser.matrix_rate=0.003"],
    "weight": ["answer_weight=1", "stages.2.emphasis=1", "stages.3.emphasis=1"],
    "unique": ["stages.2.data.unique=0", "stages.3.data.unique=0"],
    "toll": ["locality.toll=0"],
    "gain": ["optimiser.last_gain=1"],
    "biases": ["optimiser.bias_rate=0.003"],
}
# A group of 6 has 21 pairs of operands, so these can all fill 20 facts without a repeat.
LARGE_GROUPS = "task.structures=['C6','C7','C8','C9','C10','D3','D4','D5']"
_POOL = "{until='copy', data={mix=0.3, pool=1.0}}"
_USUAL = "{emphasis=3.0, data={mix=0.25, unique=0.75, repeat=0.1}}"
_UNSEEN = "{emphasis=3.0, data={mix=0.25, unseen=1.0}}"
COPYABLE = {
    "throughout": [LARGE_GROUPS, f"stages=[{_POOL}, {_USUAL}]"],
    "at-first": [LARGE_GROUPS, f"stages=[{_POOL}, {_UNSEEN}]"],
    "never": [LARGE_GROUPS, f"stages=[{_UNSEEN}]"],
}
FEWER = "tracking.sequences=32"
MACHINE: list[str] = []  # settings for every run, such as machine.device=cpu


def onset(run: Run, measure: str) -> float | None:
    return onset_step(*run.metrics().curve(measure), run.task.chance_levels[measure])


def accuracies(run: Run, *names: str, step: int | None = None) -> Figures:
    model = ialg.load(run, step)
    sets = {name: run.task.test_set(name, 400, 20, seed=1) for name in names}
    return {name: ialg.evaluate(model, batch).accuracy for name, batch in sets.items()}


def copying_effects(run: Run, step: int | None = None, seed: int = 0) -> np.ndarray:
    found = ialg.measure("heads", run, step=step, score="copy-effect", n=64, seed=seed)
    return np.asarray(found.scores)


def trained(out: Path, preset: str, settings: Sequence[str], seed: int) -> Run:
    result = ialg.sweep(f"seed={seed}", out, preset=preset, settings=[*MACHINE, *settings])
    return ialg.open_run(result.runs[0].run)


def previous_token(out: Path, arm: str, seed: int) -> Figures:
    run = trained(out, "induction", [f"interventions=[{CLAMPS[arm]}]"], seed)
    return {f"onset of {name}": onset(run, name) for name in ("repeat", "prefix_matching")}


def knock_out(out: Path, head: str, seed: int) -> Figures:
    """Fork `demo` with its copying head ablated, and without. The seed draws the data."""
    demo, start = ialg.open_run("demo"), 15_194
    ablate = f"interventions=[],[{{part='{head}', action='ablate'}}]"
    settings = [*MACHINE, FEWER, f"seed={seed + 1}", "batch_tokens=2000", "stages.4.lengths=[20]"]
    forks = ialg.sweep(ablate, out, fork=demo, step=start, steps=100, settings=settings)
    twin, fork = (ialg.open_run(row.run) for row in forks.runs)

    chosen = copying_effects(fork)  # on some pairs. Its effects are read on others
    layer, heir = np.unravel_index(chosen.argmax(), chosen.shape)
    print(f"With seed {seed + 1}, the heir is {layer}.{heir}.", file=sys.stderr)
    steps, copy = fork.metrics().curve("copy")
    halfway = onset_step(steps - start, copy, copy[0])
    return {
        "copy at once": accuracies(fork, "copy", step=start)["copy"],
        "steps to regain half": halfway,
        "copy after": accuracies(fork, "copy")["copy"],
        "copy in the twin": accuracies(twin, "copy")["copy"],
        "heir's effect at once": copying_effects(fork, start, seed=1)[layer, heir],
        "after": copying_effects(fork, seed=1)[layer, heir],
        "in the twin": copying_effects(twin, seed=1)[layer, heir],
    }


def no_copying(out: Path, arm: str, seed: int) -> Figures:
    run = trained(out, "quick", [FEWER, *COPYABLE[arm]], seed)
    return {
        "onset of cancel": onset(run, "cancel"),
        **accuracies(run, "copy", "identity", "cancel"),
    }


def ingredients(out: Path, arm: str, seed: int) -> Figures:
    run = trained(out, "quick", [FEWER, *LEFT_OUT[arm]], seed)
    return {
        **{f"onset of {name}": onset(run, name) for name in ("copy", "identity")},
        **accuracies(run, "identity", "cancel"),
        "copying effect": copying_effects(run).max(),
        "elimination": ialg.measure("subspace", run, kind="elimination", n=256).accuracy,
    }


STUDIES: dict[str, tuple[Callable[[Path, str, int], Figures], Sequence[str], int]] = {
    "previous-token": (previous_token, list(CLAMPS), 5),
    "knock-out": (knock_out, ["3.4"], 3),
    "no-copying": (no_copying, list(COPYABLE), 3),
    "ingredients": (ingredients, list(LEFT_OUT), 3),
}


def figures(out: Path, study: str, arm: str, seed: int) -> Figures:
    """Measured once, and then read from OUT."""
    name = f"{study}-{arm}-{seed}"
    if not (file := out / f"{name}.json").exists():
        file.write_text(json.dumps(STUDIES[study][0](out / name, arm, seed), default=float))
    return dict(json.loads(file.read_text()))


def cell(values: Sequence[float | None]) -> str:
    """The mean over the seeds that have a value, with Student's 95% interval or a few's range."""
    known = [value for value in values if value is not None]
    if not known:
        return "never"
    found = student(np.array(known))
    digits = 0 if abs(found.value) > 2 else 2
    text = f"{found.value:z.{digits}f}"
    if found.n >= 5:
        text += f" ± {found.high - found.value:.{digits}f}"
    elif found.n > 1:
        text += f" ({min(known):z.{digits}f} to {max(known):z.{digits}f})"
    return text if found.n == len(values) else f"{text} in {found.n}"


def print_table(rows: Mapping[str, Sequence[Figures]]) -> None:
    columns = list(next(iter(rows.values()))[0])
    print("| |", " | ".join(columns), "|")
    for arm, seeds in rows.items():
        print(f"| {arm} |", " | ".join(cell([one[c] for one in seeds]) for c in columns), "|")


def less(one: Figures, control: Figures) -> Figures:
    pairs = {name: (value, control[name]) for name, value in one.items()}
    return {name: None if a is None or b is None else a - b for name, (a, b) in pairs.items()}


if __name__ == "__main__":
    folder, asked, *named = sys.argv[1:]
    _, arms, count = STUDIES[asked]
    measure = partial(figures, Path(folder), asked)
    table = {arm: [measure(arm, seed) for seed in range(count)] for arm in named or arms}
    print_table(table)
    first, *others = table
    if others:
        print(f"\nLess {first}, seed by seed:")
        print_table({arm: list(map(less, table[arm], table[first], strict=True)) for arm in others})
