"""The arguments of setuptools' `setup`, as far as they can be read without running anything."""

from __future__ import annotations

import ast
import configparser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gradmatrix.runner.runtimes.requirements import read_lines


def setup_arguments(root: Path) -> dict[str, Any]:
    """A file that cannot be parsed gives none. The build will say what is wrong with it."""
    found: dict[str, Any] = {}
    with suppress(configparser.Error, ValueError):
        found.update(_from_config(root))
    with suppress(OSError, SyntaxError, ValueError):
        found.update(_from_script(ast.parse((root / "setup.py").read_bytes())))
    return found


def _from_config(root: Path) -> dict[str, Any]:
    config = configparser.ConfigParser(interpolation=None)
    config.read_dict({"options": {}, "options.extras_require": {}})
    config.read(root / "setup.cfg", encoding="utf-8")

    def lines(text: str) -> list[str]:
        if text.startswith("file:"):
            names = text.removeprefix("file:").split(",")
            return [line for name in names for line in read_lines(root / name.strip())]
        return text.split("\n" if "\n" in text else ";")

    return {
        "python_requires": config["options"].get("python_requires", ""),
        "install_requires": lines(config["options"].get("install_requires", "")),
        "extras_require": {k: lines(v) for k, v in config["options.extras_require"].items()},
    }


def _from_script(script: ast.Module) -> Iterator[tuple[str, Any]]:
    """The arguments that are literals, or names given to literals."""
    assignments = (node for node in script.body if isinstance(node, ast.Assign))
    named = {ast.unparse(node.targets[0]): node.value for node in assignments}
    for node in ast.walk(script):
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "setup":
            for argument in node.keywords:
                value = named.get(ast.unparse(argument.value), argument.value)
                with suppress(ValueError, TypeError):
                    yield str(argument.arg), ast.literal_eval(value)
