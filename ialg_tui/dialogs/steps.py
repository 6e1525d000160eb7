"""Going to a step by its number."""

from ialg.errors import InputError
from ialg_tui.dialogs.form import Form, prompt
from ialg_tui.lab.lab import Lab


def go_to_step(lab: Lab) -> Form:
    run, steps = lab.run, lab.snapshot.steps
    if not run or not steps:
        raise InputError("There are no checkpoints to go to.")

    def take(typed: str) -> None:
        try:
            step = int(typed.replace(",", ""))
        except ValueError:
            raise InputError(f"A step is a whole number, not {typed[:40]!r}.") from None
        lab.change(step=run.find_step(step))

    return prompt("Step", "", f"Checkpoints run from {steps[0]:,} to {steps[-1]:,}.", take)
