"""Text with run-time numbers in it, for `print` and `assert`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from dualcast.scalar.builder import Symbol
from dualcast.scalar.dual import Dual
from dualcast.scalar.frontend.flow import current
from dualcast.scalar.frontend.sequences import List
from dualcast.scalar.frontend.values import ATOMS, Place, described
from dualcast.scalar.operand import NUMBERS


class Text(NamedTuple):
    template: str  # with a {} for each value
    values: tuple[Symbol, ...] = ()


def literal(text: str) -> Text:
    return Text(text.replace("{", "{{").replace("}", "}}"))


def concatenated(parts: Iterable[Text], separator: str = "") -> Text:
    texts = list(parts)
    template = literal(separator).template.join(text.template for text in texts)
    return Text(template, tuple(value for text in texts for value in text.values))


def text_of(value: Any, spec: str = "") -> Text:
    """A run-time number is written in full, whatever the format `spec`."""
    if isinstance(value, Text):
        return value
    if isinstance(value, (Symbol, Place)):
        return Text("{}", (value.read() if isinstance(value, Place) else value,))
    if isinstance(value, Dual):
        return concatenated([literal("Dual"), text_of((value.value, *value.partials))])
    if isinstance(value, (tuple, List)):
        return concatenated([literal("("), concatenated(map(text_of, value), ", "), literal(")")])
    if not isinstance(value, (*ATOMS, *NUMBERS)):
        raise TypeError(f"device code cannot print {described(value)}")
    return literal(format(value, spec) if spec else str(value))


def print_values(*values: Any, sep: str = " ") -> None:
    text = concatenated(map(text_of, values), sep)
    current().builder.effect("print", text.values, text.template)


def require(condition: Any, message: Any) -> None:
    text = text_of(message)
    current().builder.effect("assert", [condition, *text.values], text.template)
