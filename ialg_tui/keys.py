"""Declaring keys, and naming them for the key bar and the help."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from textual.binding import Binding
from textual.dom import DOMNode

T = TypeVar("T")


def key(keys: str, action: str, word: str = "", about: str = "", shown: str = "") -> Binding:
    """`word` goes in the key bar and `about` in the help, where the keys read as `shown`.

    A priority key is handled before the next is read, so keys typed ahead act in their order.
    """
    return Binding(keys, action, word, key_display=shown or keys, tooltip=about, priority=True)


def declared(nodes: Iterable[DOMNode]) -> list[Binding]:
    """The keys of these nodes that do something now, from the most particular class up."""
    found: dict[str, Binding | None] = {}
    for node in nodes:
        for kind in type(node).__mro__:
            for binding in vars(kind).get("BINDINGS", ()):
                if isinstance(binding, Binding) and binding.key not in found:
                    active = node.check_action(binding.action.partition("(")[0], ())
                    found[binding.key] = binding if active and binding.tooltip else None
    return [binding for binding in found.values() if binding]


def after(value: object, choices: Sequence[T], by: int = 1) -> T:
    """For a key that goes round some choices."""
    return choices[(choices.index(value) + by) % len(choices) if value in choices else 0]
