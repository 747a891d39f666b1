"""A translation unit with one kernel, and the layout of the struct that is its only parameter."""

from __future__ import annotations

import hashlib
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from dualcast.devices.cuda.spelling import Code, c_type, identifier
from dualcast.scalar import ir
from dualcast.scalar.dtypes import DType

PARAMETER_BYTES = 4096  # longer arguments travel through device memory
_INTEGERS = {"int32": "i", "uint32": "I", "int64": "q", "uint64": "Q"}


class Field(NamedTuple):
    type: str
    name: str
    format: str  # for `struct`
    alignment: int


def pointer_field(element: str, name: str) -> Field:
    return Field(f"{element}*", name, "Q", 8)


def integer_field(type_: str, name: str) -> Field:
    return Field(type_, name, _INTEGERS[type_], struct.calcsize(_INTEGERS[type_]))


def scalar_field(dtype: DType, name: str) -> Field:
    """Is packed from the bytes of a NumPy scalar."""
    return Field(c_type(dtype), name, f"{dtype.itemsize}s", dtype.itemsize)


def packer_of(fields: Sequence[Field]) -> struct.Struct:
    layout, size = "=", 0
    for field in fields:
        padding = -size % field.alignment
        layout += f"{padding}x{field.format}"
        size += padding + struct.calcsize("=" + field.format)
    return struct.Struct(f"{layout}{-size % max(field.alignment for field in fields)}x")


@dataclass(frozen=True, eq=False)
class Source:
    name: str  # of the function that it came from
    text: str
    packer: struct.Struct
    sites: tuple[ir.Step, ...]  # its prints and assertions, by number

    @property
    def entry(self) -> str:
        return entry_name(self.name)

    @property
    def label(self) -> str:
        """Differs between any two kernels that differ."""
        return f"{self.name}#{hashlib.sha256(self.text.encode()).hexdigest()[:12]}"


def entry_name(name: str) -> str:
    return f"{identifier(name)}_kernel"


@contextmanager
def entry_point(code: Code, name: str, fields: Sequence[Field], threads: int) -> Iterator[None]:
    """Opens the kernel, in which `arguments` holds the fields."""
    with code.braces("struct Arguments", "};"):
        code(*(f"{field.type} {field.name};" for field in fields))
    size = packer_of(fields).size
    code(f"static_assert(sizeof(Arguments) == {size});", "")
    code(f'extern "C" __global__ void __launch_bounds__({threads})')
    far = size > PARAMETER_BYTES
    parameter = "* __restrict__ far_arguments" if far else " arguments"
    with code.braces(f"{entry_name(name)}(const Arguments{parameter})"):
        if far:
            code("const Arguments& arguments = *far_arguments;")
        yield


def assemble(name: str, code: Code, fields: Sequence[Field], sites: Sequence[ir.Step]) -> Source:
    text = "\n".join(['#include "dualcast.cuh"', "", *code.lines, ""])
    return Source(name, text, packer_of(fields), tuple(sites))
