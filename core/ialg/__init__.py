"""Watch a transformer learn in-context algebra, and take it apart.

>>> model = ialg.load("demo")
>>> batch = ialg.sample("copy", n=512, facts=20, seed=0)
>>> ialg.evaluate(model, batch, [ialg.ablate("1.2")]) - ialg.evaluate(model, batch)

Each name is imported when it is first used, so `import ialg` costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ialg.algebra.sampler import sample
    from ialg.algebra.text import parse_batch as parse
    from ialg.api import fork, import_run, load, train
    from ialg.asking import evaluate, measure, pairs
    from ialg.errors import InputError
    from ialg.model.lens import to_transformer_lens
    from ialg.probes.engine.interventions import ablate, keep, patch, steer, swap
    from ialg.registry import load_plugin
    from ialg.result_exports import figure, save, to_records
    from ialg.runs.comparison import compare
    from ialg.runs.exporting import export_run
    from ialg.runs.folder import open_run
    from ialg.training.sweeping import sweep

__all__ = [
    "InputError",
    "ablate",
    "compare",
    "evaluate",
    "export_run",
    "figure",
    "fork",
    "import_run",
    "keep",
    "load",
    "load_plugin",
    "measure",
    "open_run",
    "pairs",
    "parse",
    "patch",
    "sample",
    "save",
    "steer",
    "swap",
    "sweep",
    "to_records",
    "to_transformer_lens",
    "train",
]

_HOMES = {  # the rest are in ialg.api
    "InputError": "errors",
    "load_plugin": "registry",
    **dict.fromkeys(("figure", "save", "to_records"), "result_exports"),
    "sample": "algebra.sampler",
    "parse": "algebra.text:parse_batch",
    **dict.fromkeys(("evaluate", "measure", "pairs"), "asking"),
    "to_transformer_lens": "model.lens",
    "compare": "runs.comparison",
    "sweep": "training.sweeping",
    "export_run": "runs.exporting",
    "open_run": "runs.folder",
    **dict.fromkeys(("ablate", "keep", "patch", "steer", "swap"), "probes.engine.interventions"),
}

if not TYPE_CHECKING:  # so that a type checker still refuses a misspelt name

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'ialg' has no attribute {name!r}")
        module, _, inside = _HOMES.get(name, "api").partition(":")
        return getattr(import_module(f"ialg.{module}"), inside or name)

    def __dir__():
        return __all__
