"""What every experiment gives back, and its JSON."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import msgspec

from ialg import reproduce
from ialg.options import Options
from ialg.views import Panel, View
lazy from ialg.exports.text import view_html, view_text

_IN_PYTHON = "# Measured on objects given in Python. Run the same script again."


@dataclass(frozen=True, kw_only=True)
class MeasuredOn:
    name: str  # of the run or the pretrained model
    run: str | None  # what to type for RUN
    step: int | None
    model: str | None  # what to type for --model
    weights: str  # a digest of their content
    request: Options
    sequences: str  # how they were drawn, in words
    interventions: str  # in words. Empty if there are none
    device: str = "cpu"
    in_python: bool = False  # on a caller's own objects, which no command can give again

    def __str__(self) -> str:
        subject = self.name if self.step is None else f"{self.name} at step {self.step:,}"
        return "; ".join(part for part in (subject, self.sequences, self.interventions) if part)

    @property
    def command(self) -> str:
        if self.in_python:
            return _IN_PYTHON
        return reproduce.command(self.request, self.run, self.step, self.model)

    @property
    def python(self) -> str:
        if self.in_python:
            return _IN_PYTHON
        return reproduce.python(self.request, self.run, self.step, self.model)


@dataclass(frozen=True, kw_only=True, repr=False)
class Result(ABC):
    """A subclass's fields are its JSON, so they hold plain data, arrays and dataclasses."""

    measured_on: MeasuredOn
    notes: tuple[str, ...] = ()  # what a reader must know before trusting the figures

    @abstractmethod
    def view(self) -> View: ...

    def __str__(self) -> str:
        return view_text(self.view())

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return view_html(self.view())

    def _view(self, title: str, *panels: Panel) -> View:
        return View(title, str(self.measured_on), panels, self.notes)


def partial(progress: object, result: Result) -> None:
    """Show what a job has so far, if its Progress has a method `partial` that takes it."""
    if wants_partial(progress):
        progress.partial(result)  # type: ignore[attr-defined]


def wants_partial(progress: object) -> bool:
    return hasattr(progress, "partial")


def to_json(result: Result) -> dict[str, Any]:
    """Exactly what `--json` prints, as plain data. A number that is not finite becomes null."""
    encoded = msgspec.json.encode(result, enc_hook=lambda array: array.tolist())
    on = result.measured_on
    fields: dict[str, Any] = msgspec.json.decode(encoded)
    return {
        "experiment": on.request.name,
        **fields,
        "reproduce": {"command": on.command, "python": on.python},
    }
