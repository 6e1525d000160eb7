"""Watch a transformer learn in-context algebra, and take it apart.

>>> model = ialg.load("demo")
>>> batch = ialg.sample("copy", n=512, facts=20, seed=0)
>>> ialg.evaluate(model, batch, [ialg.ablate("1.2")]) - ialg.evaluate(model, batch)

Each name is imported when it is first used, so `import ialg` costs nothing.
"""

lazy from ialg.algebra.sampler import sample
lazy from ialg.algebra.text import parse_batch as parse
lazy from ialg.api import fork, import_run, load, train
lazy from ialg.asking import evaluate, measure, pairs
lazy from ialg.errors import InputError
lazy from ialg.model.lens import to_transformer_lens
lazy from ialg.probes.engine.interventions import ablate, keep, patch, steer, swap
lazy from ialg.registry import load_plugin
lazy from ialg.result_exports import figure, save, to_records
lazy from ialg.runs.comparison import compare
lazy from ialg.runs.exporting import export_run
lazy from ialg.runs.folder import open_run
lazy from ialg.training.sweeping import sweep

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
