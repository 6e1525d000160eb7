"""Puts the shipped runs, and no run of the user's own, into the wheel and the sdist."""

import ast
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_SHIPPED_FILES = (
    "run.toml",
    "metrics.jsonl",
    "task/*",
    "steps/*.safetensors",
    "subspaces/*.safetensors",
    "results/*.json",
)


def shipped_names(root: Path) -> tuple[str, ...]:
    """From the source, since the package's dependencies are not there to import it with."""
    module = ast.parse((root / "core/ialg/runs/places.py").read_text("utf-8"))
    assigned = {
        ast.unparse(s.targets[0]): s.value for s in module.body if isinstance(s, ast.Assign)
    }
    return tuple(ast.literal_eval(assigned["SHIPPED_NAMES"]))


class ShippedRuns(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # it reads checkpoints/ in place, and a copy would go stale
            return
        runs = Path(self.root, "checkpoints")
        home = "ialg/shipped" if self.target_name == "wheel" else "checkpoints"
        for name in shipped_names(Path(self.root)):
            for pattern in _SHIPPED_FILES:
                for file in (runs / name).glob(pattern):
                    place = f"{home}/{file.relative_to(runs).as_posix()}"
                    build_data["force_include"][str(file)] = place
