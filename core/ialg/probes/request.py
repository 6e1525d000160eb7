"""A request: an experiment's options, and the way to run it."""

import re
from typing import Annotated, ClassVar

from msgspec import Meta

from ialg.devices import within_memory
from ialg.errors import InputError
from ialg.options import Mode, Options, Topic
from ialg.probes.loaded import LoadedModel
from ialg.registry import Registry
from ialg.reproduce import refuse_unused
from ialg.results import Result
from ialg.task import Progress, silent


class Request(Options, frozen=True, kw_only=True):
    def run(self, loaded: LoadedModel, progress: Progress) -> Result:
        raise NotImplementedError

    def measure(self, loaded: LoadedModel, progress: Progress = silent) -> Result:
        """Run it, if it applies to this model's task."""
        if not self.applies_to(loaded.task_name):
            raise InputError(
                f"{self.name} applies to the {' or '.join(self.tasks or ())} task, "
                f"and the task of {loaded.name} is {loaded.task_name}."
            )
        with within_memory():
            return self.run(loaded, progress)


EXPERIMENTS = Registry[type[Request]]("experiment")


def add_experiments(*kinds: type[Request]) -> None:
    for kind in kinds:
        if not re.fullmatch(r"\w[\w-]*", getattr(kind, "name", "")):
            raise InputError(f'{kind.__name__} needs a command\'s name, as in name = "spectrum".')
        EXPERIMENTS.add(kind.name, kind)


def by_topic() -> dict[str, list[type[Request]]]:
    """The experiments under their headings. A plugin's own headings come last."""
    headings = (heading for name, heading in vars(Topic).items() if name.isupper())
    topics: dict[str, list[type[Request]]] = {heading: [] for heading in headings}
    for kind in EXPERIMENTS.values():
        topics.setdefault(kind.topic, []).append(kind)
    return {heading: kinds for heading, kinds in topics.items() if kinds}


class Intervened(Request, frozen=True, kw_only=True):
    """A request that is measured under the interventions that are switched on."""

    own_ablations: ClassVar[bool] = False  # it ablates parts by itself, in the request's mode

    ablate: Annotated[
        tuple[str, ...],
        Meta(
            description="Places to switch off, such as a head (3.4, from 0), mlp.1, "
            "3.4.k@-1 or an edge ('0.3->1.2.k')."
        ),
    ] = ()
    keep: Annotated[
        tuple[str, ...],
        Meta(description="Switch off every edge but these, or but a saved circuit's (FILE.json)."),
    ] = ()
    mode: Annotated[
        Mode,
        Meta(description="What replaces their output: another sequence's, the mean, or zero."),
    ] = "resample"
    patch: Annotated[
        str | None,
        Meta(description="A subspace saved with the run, by name, to replace as the mode says."),
    ] = None
    steer: Annotated[
        tuple[str, ...],
        Meta(description="Vectors to add, each as PLACE=FILE.npy, such as resid.2@-1=v.npy."),
    ] = ()

    def measure(self, loaded: LoadedModel, progress: Progress = silent) -> Result:
        if not (self.own_ablations or self.ablate or self.keep or self.patch):
            refuse_unused(self, ["mode"], "says what replaces a part, and none is ablated")
        return super().measure(loaded, progress)
