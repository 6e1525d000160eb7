"""Opening a pretrained model: a local folder, or a name on the Hugging Face Hub."""

from ialg.devices import choose_device
from ialg.pretrained import language
from ialg.pretrained.store import Absent, locate
from ialg.probes.loaded import LoadedModel

__all__ = ["Absent", "open_pretrained"]


def open_pretrained(name: str, *, device: str = "auto", download: bool = True) -> LoadedModel:
    source = locate(name)
    if not download and not source.is_local():
        raise Absent(f"{name} is not on this machine.")
    from ialg.pretrained.loading import load

    model = load(source, choose_device(device))
    return LoadedModel(name=str(source), model=model, task=model.task, task_name=language.NAME)
