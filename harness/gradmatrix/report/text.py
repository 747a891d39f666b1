"""Keeps users' names, messages and source as text, wherever they are shown."""

from __future__ import annotations

import re
from collections.abc import Sequence

# Controls drive a terminal and are illegal in XML, direction marks reorder the text around them,
# and lone surrogates (from undecodable file names) cannot be encoded at all.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def visible(text: str) -> str:
    """The text without colour codes, and with unsafe characters spelt as Python escapes."""
    if text.isprintable():
        return text
    text = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def brief(text: str, limit: int = 240) -> str:
    """The text on one line of at most `limit` characters."""
    line = " ".join(visible(text[: limit * 20]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(names: Sequence[str], limit: int = 4) -> str:
    """As in "a, b and c", or "a, b, c and 9 more"."""
    if len(names) > limit:
        names = [*names[: limit - 1], f"{len(names) - limit + 1:,} more"]
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def site(file: str | None, line: int | None) -> str:
    return f"{file}:{line}" if file and line else file or ""
