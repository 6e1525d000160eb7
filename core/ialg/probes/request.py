"""A request: an experiment's options, and the way to run it."""

from typing import Annotated

from msgspec import Meta

from ialg.errors import InputError
from ialg.options import Mode, Options
from ialg.probes.loaded import LoadedModel
from ialg.registry import Registry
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
        return self.run(loaded, progress)


EXPERIMENTS = Registry[type[Request]]()


def add_experiments(*kinds: type[Request]) -> None:
    for kind in kinds:
        EXPERIMENTS.add(kind.name, kind)


class Intervened(Request, frozen=True, kw_only=True):
    """A request that is measured under the interventions that are switched on."""

    ablate: Annotated[
        tuple[str, ...],
        Meta(description="Heads (LAYER.HEAD, from 0) and MLPs (mlp.LAYER) to switch off."),
    ] = ()
    mode: Annotated[
        Mode,
        Meta(description="What replaces their output: another sequence's, the mean, or zero."),
    ] = "resample"
    patch: Annotated[
        str | None,
        Meta(description="A subspace saved with the run, by name, to swap at the last position."),
    ] = None
