"""The screens, in the order of their keys. A new one is a module here and a line in SCREENS."""

SCREENS = {
    "train": "ialg_tui.screens.train:Train",
    "mechanisms": "ialg_tui.screens.mechanisms:Mechanisms",
    "heads": "ialg_tui.screens.heads:Heads",
    "subspaces": "ialg_tui.screens.subspaces:Subspaces",
    "sequence": "ialg_tui.screens.sequence:OneSequence",
    "findings": "ialg_tui.screens.findings:Findings",
    "runs": "ialg_tui.screens.runs:Runs",
}
