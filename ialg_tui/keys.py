"""Declaring keys, and naming them for the key bar, the help and the palette."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.dom import DOMNode

_NAMES = {"comma": ",", "escape": "esc", "pagedown": "pgdn", "pageup": "pgup", "colon": ":"}


def key(keys: str, action: str, word: str = "", about: str = "", shown: str = "") -> Binding:
    """`word` goes in the key bar, where the keys read as `shown`. `about` goes in the help.

    A letter has one meaning, and one action's name, on every screen.
    A priority key is handled before the next is read, so keys typed ahead act in their order.
    """
    first = keys.split(",")[0]
    shown = shown or _NAMES.get(first, first)
    return Binding(keys, action, word, key_display=shown, tooltip=about, priority=True)


def key_name(binding: Binding) -> str:
    """As the help and the palette give it."""
    first = binding.key.split(",")[0]
    if first in ("up", "down", "left", "right"):
        return str(binding.key_display)
    return _NAMES.get(first, first)


def own_keys(kind: type[DOMNode]) -> list[Binding]:
    """The keys that a class and its bases declare with `key`, the most particular first."""
    found: dict[str, Binding] = {}
    for base in kind.__mro__:
        for binding in vars(base).get("BINDINGS", ()):
            if isinstance(binding, Binding) and binding.priority:
                found.setdefault(binding.key, binding)
    return list(found.values())


def declared(nodes: Iterable[DOMNode]) -> list[tuple[DOMNode, Binding]]:
    """The keys of these nodes that do something now and say what, each with its node."""
    found: dict[str, tuple[DOMNode, Binding]] = {}
    for node in nodes:
        for binding in own_keys(type(node)):
            if binding.tooltip and node.check_action(binding.action.partition("(")[0], ()):
                found.setdefault(binding.key, (node, binding))
    return list(found.values())


def after[T](value: object, choices: Sequence[T], by: int = 1) -> T:
    """For a key that goes round some choices."""
    return choices[(choices.index(value) + by) % len(choices) if value in choices else 0]
