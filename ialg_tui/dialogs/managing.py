"""Renaming and deleting runs, with all that the app keeps of them."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from ialg.runs import managing
from ialg.runs.folder import open_run
from ialg_tui.dialogs.base import Confirm
from ialg_tui.dialogs.form import Form, prompt
from ialg_tui.lab import memory
from ialg_tui.lab.lab import Lab
from ialg_tui.lab.trainers import move_log
from ialg_tui.shell import Shell

type Moved = Callable[[Path, Path | None], None]  # None is deleted


def rename_form(lab: Lab, path: Path, moved: Moved) -> Form:
    runs = managing.own_runs(path)

    def take(name: str) -> None:
        if name.strip() != path.name:
            new = managing.rename(path, name.strip())
            _follow(lab, runs, path, new)
            moved(path, new)

    return prompt("New name", path.name, f"It stays in {path.parent}.", take)


def ask_to_delete(shell: Shell, path: Path, moved: Moved) -> Confirm:
    runs = managing.own_runs(path)

    def delete() -> None:
        gone = managing.delete(path)
        _follow(shell.lab, runs, path, None)
        moved(path, None)
        shell.tell(f"Deleted {path.name}." + ("" if gone else f" Other files are still in {path}."))

    what = path.name if runs == [path] else f"the {len(runs)} runs of {path.name}"
    return Confirm("delete", f"Delete {what}, with every checkpoint? There is no undo.", delete)


def _follow(lab: Lab, runs: Sequence[Path], old: Path, new: Path | None) -> None:
    def now(reference: str | Path) -> Path | None:
        if not Path(reference).is_relative_to(old):
            return Path(reference)
        return new and new / Path(reference).relative_to(old)

    for run in runs:
        move_log(run, there := now(run))
        for name, saved in memory.saved_interventions(str(run)).items():
            memory.save_interventions(str(run), name, None)
            if there:
                memory.save_interventions(str(there), name, saved)
    lab.change(compared=tuple(str(one) for one in map(now, lab.state.compared) if one))
    if lab.run and lab.run.path in runs and (there := now(lab.run.path)):
        state = lab.state
        lab.open(open_run(there))
        lab.state = replace(state, run=lab.state.run)
