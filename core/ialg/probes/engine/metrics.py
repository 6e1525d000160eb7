"""What is read off the logits at the last position: one number for each sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import Any, Literal

lazy import torch

from ialg.errors import InputError, unknown
from ialg.tensor import Tensor

MetricName = Literal["accuracy", "probability", "logit-diff", "loss", "kl", "kl-ideal"]


@dataclass(frozen=True, eq=False)
class Answers:
    """What a metric may compare some sequences' logits with."""

    answers: Tensor  # [sequence]
    source_answers: Tensor | None = None
    intact_logits: Tensor | None = None  # [sequence, token], of the intact base
    posterior: Tensor | None = None  # [sequence, token], the ideal observer's


@dataclass(frozen=True)
class Metric:
    name: str
    function: Callable[[Tensor, Answers], Tensor]
    differentiable: bool = True

    def __call__(self, logits: Tensor, answers: Answers) -> Tensor:
        """[sequence], from logits [sequence, token]."""
        return self.function(logits, answers)


def _of(values: Tensor, tokens: Tensor) -> Tensor:
    return values.gather(1, tokens.clamp(min=0)[:, None])[:, 0]


def _logit_diff(logits: Tensor, given: Answers) -> Tensor:
    if given.source_answers is None:
        raise InputError("logit-diff sets the answer against the source's, so it needs pairs.")
    return _of(logits, given.answers) - _of(logits, given.source_answers)


def _divergence(wanted: Tensor, logits: Tensor) -> Tensor:
    return (torch.xlogy(wanted, wanted) - wanted * logits.log_softmax(1)).sum(1)


def _kl(logits: Tensor, given: Answers) -> Tensor:
    assert given.intact_logits is not None
    intact = given.intact_logits.log_softmax(1)
    return (intact.exp() * (intact - logits.log_softmax(1))).sum(1)


def _kl_ideal(logits: Tensor, given: Answers) -> Tensor:
    if given.posterior is None:
        raise InputError("kl-ideal needs an ideal observer, and these sequences have none.")
    return _divergence(given.posterior, logits)


METRICS = {
    one.name: one
    for one in (
        Metric("accuracy", lambda x, given: (x.argmax(1) == given.answers).to(x.dtype), False),
        Metric("probability", lambda x, given: _of(x.softmax(1), given.answers)),
        Metric("logit-diff", _logit_diff),
        Metric("loss", lambda x, given: -_of(x.log_softmax(1), given.answers)),
        Metric("kl", _kl),
        Metric("kl-ideal", _kl_ideal),
    )
}


def metric(asked: str | Metric | Callable[..., Any]) -> Metric:
    """By name, or a caller's function of the logits, or of the logits and their `Answers`."""
    if isinstance(asked, Metric):
        return asked
    if not callable(asked):
        if str(asked) not in METRICS:
            raise unknown("metric", str(asked), METRICS)
        return METRICS[asked]
    name = getattr(asked, "__name__", type(asked).__name__)
    required = (p for p in signature(asked).parameters.values() if p.default is Parameter.empty)
    takes_answers = len(list(required)) > 1

    def checked(logits: Tensor, given: Answers) -> Tensor:
        values = torch.as_tensor(asked(logits, given) if takes_answers else asked(logits))
        if values.shape != logits.shape[:1]:
            raise InputError(
                f"A metric gives one number for each sequence, and {name} gave the shape "
                f"{list(values.shape)} for {len(logits)} sequences."
            )
        return values.to(logits)

    return Metric(name, checked)
