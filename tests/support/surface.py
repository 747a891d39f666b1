"""The public surface as text, a line for each thing that a program can depend on.

After an addition: `python tests/support/surface.py > tests/released/surface.txt`
"""

import argparse
import inspect
from importlib import import_module

from pydantic import BaseModel

from gradmatrix.cli import COMMANDS
from gradmatrix.config import models

MODULES = ["gradmatrix", "gradmatrix.nox", "dualcast"]
MODULES += [f"dualcast.{name}" for name in ("fft", "linalg", "nn", "random")]


def _module(path):
    package, _, name = path.partition(".")
    is_attribute = name and package == "dualcast"
    return getattr(import_module(package), name) if is_attribute else import_module(path)


def _call(function):
    """Its parameters, with the defaults that print alike everywhere."""

    def bare(one):
        is_plain = isinstance(one.default, (bool, int, float, str, tuple, type(None)))
        default = one.default if is_plain or one.default is one.empty else ...
        return one.replace(annotation=one.empty, default=default)

    return str(inspect.Signature(map(bare, inspect.signature(function).parameters.values())))


def _is_public(member):
    return not member.startswith("_") and member not in ("rank", "ranks", "type")  # the compiler's


def _lines(name, value):
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield name + _call(value)
    elif inspect.isclass(value) and not issubclass(value, BaseException):
        # Users get an Array from dc.asarray and the like.
        is_made = inspect.isfunction(value.__init__) and name != "dualcast.Array"
        yield name + (_call(value) if is_made else "")
        for member in filter(_is_public, dir(value)):
            yield from _lines(f"{name}.{member}", getattr(value, member, None))
        if any("__call__" in vars(one) for one in value.__mro__):
            yield from _lines(f"{name}.__call__", value.__call__)
    else:
        yield name


def _names():
    for path in MODULES:
        module = _module(path)
        for name in module.__all__:
            yield from _lines(f"{path}.{name}", getattr(module, name))


def _flags():
    for command in COMMANDS:
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"gradmatrix.cli.{command}").configure(parser)
        for action in parser._actions:
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"gradmatrix {command} {flag}"


def _keys():
    for name, model in vars(models).items():
        if inspect.isclass(model) and issubclass(model, BaseModel):
            for key, field in model.model_fields.items():
                if field.repr:  # the others are set by code alone
                    yield f"matrix.yaml {name} {field.alias or key}"


def surface():
    return sorted([*_names(), *_flags(), *_keys()])


if __name__ == "__main__":
    print(*surface(), sep="\n")
