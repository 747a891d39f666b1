"""The source of a kernel that a user wrote."""

from __future__ import annotations

import math
import textwrap

from dualcast.devices.base import Shape
from dualcast.devices.cuda.render import Renderer
from dualcast.devices.cuda.source import Source, assemble, entry_point, pointer_field, scalar_field
from dualcast.devices.cuda.spelling import Code, c_type
from dualcast.scalar import ir


def thread_limit(block: Shape) -> int:
    """The block size to compile for, so that its registers fit. Up to 256 threads, any do."""
    return max(256, 1 << (math.prod(block) - 1).bit_length())


def kernel_source(kernel: ir.Function, threads: int = 256) -> Source:
    """Its fields are the log of messages, then the parameters."""
    code = Code()
    renderer = Renderer(kernel, code)
    written = ir.written(kernel.body)
    fields = [pointer_field("dc::Log", "messages")]
    for param in kernel.params:
        if isinstance(param, ir.Buffer):
            element = ("" if param in written else "const ") + c_type(param.dtype)
            fields.append(pointer_field(element, renderer.name(param)))
        else:
            fields.append(scalar_field(param.dtype, renderer.name(param)))
    with entry_point(code, kernel.name, fields, threads):
        names = f"const auto& [{', '.join(field.name for field in fields)}] = arguments;"
        code(*textwrap.wrap(names, 96, subsequent_indent="    ", break_long_words=False))
        renderer.body()
    return assemble(kernel.name, code, fields, renderer.sites)
