"""Opening a pretrained model: a folder, a name on the Hugging Face Hub, or a step of a series."""

from dataclasses import dataclass

from ialg.devices import choose_device
from ialg.pretrained import language
from ialg.pretrained.series import Series
from ialg.pretrained.store import Absent, Source, locate
from ialg.probes.loaded import LoadedModel
from ialg.task import Progress, silent
from ialg.tasks import extended
lazy from ialg.pretrained.loading import load

__all__ = ["Absent", "open_pretrained", "open_step"]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Pretrained(LoadedModel):
    def at(self, step: int) -> LoadedModel:
        series = self.its_run()
        assert isinstance(series, Series)
        return open_step(series, step, self.model.device)


def open_pretrained(
    name: str | Source, *, device: str = "auto", download: bool = True, progress: Progress = silent
) -> LoadedModel:
    source = locate(name) if isinstance(name, str) else name
    if not download and not source.is_local():
        raise Absent(f"{name} is not on this machine.")
    return _open(str(source), source, device, progress)


def open_step(
    series: Series, step: int | None, device: str = "auto", progress: Progress = silent
) -> LoadedModel:
    step = series.find_step(step)
    return _open(series.name, series.source(step), device, progress, series, step)


def _open(
    name: str,
    source: Source,
    device: str,
    progress: Progress,
    series: Series | None = None,
    step: int | None = None,
) -> LoadedModel:
    model = load(source, choose_device(device), progress)
    task = extended(model.task, language.NAME)
    return _Pretrained(
        name=name, model=model, task=task, task_name=language.NAME, run=series, step=step
    )
