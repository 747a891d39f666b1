"""The values that a matrix file and the command line may hold, and the mend for a wrong one."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection
from importlib.metadata import entry_points
from typing import get_args

from packaging.requirements import InvalidRequirement, Requirement

from gradmatrix.results import ELTYPES, Kind
from gradmatrix.worker.stacks import BUILT_IN

STACKS = tuple(BUILT_IN)
DEVICES = tuple(dict.fromkeys(device for devices in BUILT_IN.values() for device in devices))
VARIANTS = ("eager", "jit")
PLUGINS = "gradmatrix.stacks"  # the entry point that adds stacks and their devices

_NICKNAMES = {
    "half": "float16",
    "fp16": "float16",
    "bf16": "bfloat16",
    "single": "float32",
    "float": "float32",
    "fp32": "float32",
    "double": "float64",
    "fp64": "float64",
    "gpu": "cuda",
    "pytorch": "torch",
    "np": "numpy",
}


class UsageError(Exception):
    """Bad usage, configuration or input. The message is all that the user sees."""


def unknown(what: str, name: str, choices: Collection[str]) -> str:
    """The message for a name that is not among `choices`."""
    meant = _NICKNAMES.get(name, name)
    if nearest := difflib.get_close_matches(meant, choices, n=1):
        return f"unknown {what} {name!r}; did you mean {nearest[0]!r}?"
    listed = ", ".join(list(choices)[:20]) or "none"
    return f"unknown {what} {name!r}; the choices are: {listed}"


def one_of(what: str, text: str, choices: Collection[str]) -> str:
    if text.lower() not in choices:
        raise ValueError(unknown(what, text.lower(), choices))
    return text.lower()


def eltype(text: str) -> str:
    return one_of("eltype", text, ELTYPES)


def eltype_label(text: str) -> str:
    """An eltype, a mixed pair such as float32+complex64, or a pattern."""
    return text.lower() if "*" in text else "+".join(eltype(p.strip()) for p in text.split("+"))


def variant(text: str) -> str:
    return one_of("variant", text, VARIANTS)


def kind(text: str) -> str:
    return one_of("kind", text.replace("_", "-"), get_args(Kind))


def stack(text: str) -> str:
    return _open_name("stack", text.lower(), STACKS)


def device(text: str) -> str:
    return _open_name("device", text.lower(), DEVICES)


def _open_name(what: str, name: str, built_in: Collection[str]) -> str:
    """A plugin may add any name, so only a near miss is refused before the runtime is asked."""
    if name in built_in or "*" in name:
        return name
    near_miss = _NICKNAMES.get(name) in built_in or difflib.get_close_matches(
        name, built_in, 1, 0.8
    )
    if near_miss and name not in entry_points(group=PLUGINS).names:
        raise ValueError(unknown(what, name, built_in))
    return name


def runtime_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,63}", text):
        raise ValueError("a name is at most 64 letters, digits, dots, dashes and underscores")
    return text


def python(text: str) -> str:
    """A version, from any of its usual spellings, or the path of an interpreter."""
    if found := re.fullmatch(r"(?:c?python|py)? ?3\.?(\d+)(\.\d+|t)?", text, re.IGNORECASE):
        if int(found[1]) < 10:
            raise ValueError(f"cases run on Python 3.10 or newer, not {text}")
        return f"3.{found[1]}{found[2] or ''}"
    if not re.search(r"[/\\]", text):
        raise ValueError(f"{text!r} is neither a version, such as 3.12, nor an interpreter's path")
    return text


def requirement(text: str) -> str:
    try:
        Requirement(text)
    except InvalidRequirement as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"{text!r} is not a requirement ({reason}); write it as pip takes it, such as "
            "numpy==1.26.4, and quote one that holds a comma"
        ) from None
    return text


def condition(text: str) -> str:
    if Requirement(requirement(text)).marker:
        raise ValueError(
            f"{text!r} has a marker; list each condition, as in [numpy<2, python<3.12]"
        )
    return text


def package(text: str) -> str:
    """One line of a requirements file."""
    if "\n" in text:
        raise ValueError("give each requirement as a list item of its own")
    if text.startswith(("-", ".", "~/", "$")) or re.search(r"[/\\]|\.(whl|zip|tar\.gz)$", text):
        return text
    return requirement(text)
