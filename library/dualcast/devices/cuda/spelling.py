"""How C++ spells eltypes, names, constants and blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType

_SUFFIXES = {"int32": "", "int64": "LL", "uint32": "u", "uint64": "ull"}
_RESERVED = re.compile(
    r"""alignas|alignof|and|and_eq|asm|assert|auto|bitand|bitor|bool|break|case|catch|char(\d+_t)?
    |class|compl|concept|const|const(eval|expr|init)|(const|dynamic|reinterpret|static)_cast
    |continue|decltype|default|delete|do|double|else|enum|explicit|export|extern|false|float|for
    |friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|offsetof
    |operator|or|or_eq|private|protected|public|register|requires|restrict|return|short|signed
    |sizeof|static|static_assert|struct|switch|template|this|thread_local|throw|true|try|typedef
    |typeid|typename|typeof|union|unsigned|using|va_[a-z]+|virtual|void|volatile|wchar_t|while|xor
    |xor_eq|(u?int|b?float|complex)\d+|dc|Arguments|arguments|messages
    |(thread|block)Idx|(block|grid)Dim|warpSize|cuda[A-Z].*|[A-Z][A-Z0-9_]{2,}.*""",
    re.VERBOSE,
)


def c_type(dtype: DType) -> str:
    return {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name)


def identifier(hint: str) -> str:
    """The hint as a name that is neither a keyword of C++ nor likely to be a macro."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_") or "v"
    return f"v_{name}" if name[0].isdigit() or _RESERVED.fullmatch(name) else name


def literal(value: Any) -> str:
    dtype = value.dtype
    if dtypes.is_half(dtype):
        return converted(literal(np.float32(value)), dtypes.float32, dtype)
    if dtypes.is_complex(dtype):
        return f"{c_type(dtype)}({{{literal(value.real)}, {literal(value.imag)}}})"
    if dtype.kind == "b":
        return "true" if value else "false"
    if dtype.kind == "f":
        sign = "-" if np.signbit(value) else ""
        if not np.isfinite(value):
            return f"{sign}dc::{'nan' if np.isnan(value) else 'infinity'}<{c_type(dtype)}>()"
        digits = repr(float(np.format_float_scientific(value, unique=True)))
        return digits + ("f" if dtype == dtypes.float32 else "")
    if dtype.name not in _SUFFIXES:
        return f"{c_type(dtype)}({value})"
    if value < 0 and value == np.iinfo(dtype).min:  # C++ would read its digits as too large
        return f"({literal(dtype.type(value + 1))} - 1)"
    return f"{value}{_SUFFIXES[dtype.name]}"


def converted(expression: str, source: DType, target: DType) -> str:
    if source == target:
        return expression
    as_in_cpp = source.kind in "biu" or source.kind == target.kind
    if as_in_cpp and target.kind in "biuf" and not any(map(dtypes.is_half, (source, target))):
        return f"{c_type(target)}({expression})"
    return f"dc::convert<{c_type(target)}>({expression})"


def bracketed(expression: str) -> str:
    """The expression as an operand of an operator."""
    outline = expression
    while (flatter := re.sub(r"\([^()]*\)|\[[^\[\]]*\]", "", outline)) != outline:
        outline = flatter
    return f"({expression})" if " " in outline or expression[0] in "-!" else expression


class Code:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._depth = 0

    def __call__(self, *lines: str) -> None:
        self.lines.extend("  " * self._depth + line if line else "" for line in lines)

    @contextmanager
    def braces(self, opening: str, closing: str = "}") -> Iterator[None]:
        self(f"{opening} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self(closing)

    @contextmanager
    def unrolled(self, counter: str, count: int) -> Iterator[None]:
        self("#pragma unroll")
        with self.braces(f"for (int {counter} = 0; {counter} < {count}; {counter}++)"):
            yield
