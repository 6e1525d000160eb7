"""The screens, in the order of their keys. A new one is a module here and a line in SCREENS.

They are named and not imported, so that the first frame waits for only one of them.
"""

SCREENS = {
    "train": "ialg_tui.screens.train:Train",
    "mechanisms": "ialg_tui.screens.mechanisms:Mechanisms",
    "heads": "ialg_tui.screens.heads:Heads",
    "subspaces": "ialg_tui.screens.subspaces:Subspaces",
    "sequence": "ialg_tui.screens.sequence:OneText",
    "findings": "ialg_tui.screens.findings:Findings",
    "runs": "ialg_tui.screens.runs:Runs",
    "patching": "ialg_tui.screens.patching:Patching",
    "circuit": "ialg_tui.screens.circuit:CircuitScreen",
}

# Where a task has its own form of a screen.
TASK_SCREENS = {
    ("algebra", "heads"): "ialg_tui.algebra.screens:AlgebraHeads",
    ("algebra", "subspaces"): "ialg_tui.algebra.screens:AlgebraSubspaces",
    ("algebra", "sequence"): "ialg_tui.algebra.sequence:OneSequence",
}


def screen_path(name: str, task: str) -> str:
    return TASK_SCREENS.get((task, name), SCREENS[name])
