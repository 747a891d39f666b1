"""Reads a matrix file. Each refusal names the file, the line, the key and the mend."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NoReturn

import yaml
from pydantic import BaseModel, ValidationError

from gradmatrix.config.models import Allow, CellPattern, Downstream, Known, Matrix, RuntimeSpec
from gradmatrix.config.values import DEVICES, STACKS, UsageError, unknown

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000  # with aliases expanded
MAX_DEPTH = 20

Key = tuple[str | int, ...]

_SECTIONS: dict[str | int, type[BaseModel]] = {
    "runtimes": RuntimeSpec,
    "known": Known,
    "exclude": CellPattern,
    "allow": Allow,
    "downstream": Downstream,
}
_MENDS = {
    "missing": "this key is required",
    "string_type": "give one plain value here, not a list or a mapping",
    "dict_type": "give a mapping here, as in {key: value}",
    "model_type": "give a mapping here, as in {key: value}",
    "tuple_type": "give a list here, as in [one, two]",
    "too_short": "give at least one",
    "string_too_short": "this must not be empty",
    "bool_parsing": "give true or false",
    "float_parsing": "give a number of seconds, such as 60",
}


def load_matrix(path: str | Path) -> Matrix:
    document = _Document(Path(path))
    data = document.read()
    try:
        matrix = Matrix.model_validate({**data, "path": path})
    except ValidationError as error:
        first = error.errors()[0]
        mend = _MENDS.get(first["type"], first["msg"].removeprefix("Value error, "))
        document.refuse(tuple(part for part in first["loc"] if part != "[key]"), mend)
    _check_names(matrix, document)
    return matrix


def _check_names(matrix: Matrix, document: _Document) -> None:
    """A misspelt name in a pattern would match nothing, in silence."""
    specs = [matrix.spec(name) for name in matrix.runtimes]
    choices = {
        "stack": dict.fromkeys([*STACKS, *(one for spec in specs for one in spec.stacks)]),
        "device": dict.fromkeys([*DEVICES, *(one for spec in specs for one in spec.devices)]),
    }
    if not matrix.downstream:  # those add runtimes of their own
        choices["runtime"] = dict.fromkeys(matrix.runtimes)
    for section in ("known", "exclude"):
        for position, entry in enumerate(getattr(matrix, section)):
            for axis, names in choices.items():
                for name in getattr(entry, axis):
                    if "*" not in name and name not in names:
                        document.refuse((section, position, axis), unknown(axis, name, names))


class _Document:
    """YAML as plain data in which every scalar stays text, so that 3.10 is never 3.1."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines: dict[Key, int] = {}
        self._values = 0

    def read(self) -> dict[str, Any]:
        root = self._parse()
        if not isinstance(root, yaml.MappingNode):
            self.refuse((), "expected keys such as 'runtimes:'; `gradmatrix init` writes a sample")
        return self._convert(root, ())

    def refuse(self, key: Key, mend: str) -> NoReturn:
        while key and isinstance(key[-1], int) and key not in self._lines:
            key = key[:-1]  # one value was given where a list is expected
        known = [key[:size] for size in range(len(key), 0, -1) if key[:size] in self._lines]
        line = f":{self._lines[known[0]]}" if known else ""
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)
        raise UsageError(": ".join(filter(None, [f"{self._path}{line}", name[1:], mend])))

    def _parse(self) -> yaml.Node | None:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
            if len(content) > MAX_BYTES:
                self.refuse((), f"the file is over the limit of {MAX_BYTES:,} bytes")
            self._check_size(content)
            return yaml.compose(content, yaml.SafeLoader)
        except FileNotFoundError:
            self.refuse((), "no such file; name another with -m, or run `gradmatrix init`")
        except OSError as error:
            self.refuse((), str(error.strerror))
        except yaml.reader.ReaderError as error:
            self.refuse((), f"byte {error.position} is not text; save the file as UTF-8")
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            problem = ", ".join(filter(None, [error.context, error.problem]))
            mend = "indent with spaces, and quote values that hold ': ', '#' or brackets"
            if "\xa0".encode() in content:
                mend = "the file holds a no-break space (U+00A0); type a plain one in its place"
            raise UsageError(f"{self._path}:{line}: not valid YAML ({problem}); {mend}") from None

    def _check_size(self, content: bytes) -> None:
        """Stops at the limit, where composing the whole file first would take minutes."""
        depth = 0
        for count, event in enumerate(yaml.parse(content, yaml.SafeLoader)):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._check_limits(count, depth)

    def _check_limits(self, values: int, depth: int) -> None:
        if values > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            self.refuse((), f"with its aliases expanded, the file is over the limit of {limits}")

    def _convert(self, node: yaml.Node, key: Key, depth: int = 0) -> Any:
        self._values += 1
        self._check_limits(self._values, depth)
        self._lines.setdefault(key, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, key, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            items = [self._convert(v, (*key, i), depth + 1) for i, v in enumerate(node.value)]
            return [item for item in items if item is not None]
        if node.tag.endswith(":null"):
            # `new:` alone is a runtime with nothing pinned, and `NAME:` an empty variable.
            in_runtimes = key[:1] == ("runtimes",)
            return {2: {}, 4: "" if key[2:3] == ("env",) else None}.get(len(key) * in_runtimes)
        return node.value

    def _convert_mapping(self, node: yaml.MappingNode, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name_node, yaml.ScalarNode):
                self.refuse(key, "a key must be a plain name")
            name = name_node.value
            if name == "<<":
                merged = self._merge(value_node, key, depth) | merged
                continue
            self._lines[(*key, name)] = name_node.start_mark.line + 1
            if name in own:
                self.refuse((*key, name), "this key is repeated; keep one")
            self._check_key(key, name)
            own[name] = self._convert(value_node, (*key, name), depth)
        return {name: value for name, value in (merged | own).items() if value is not None}

    def _merge(self, node: yaml.Node, key: Key, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                self.refuse((*key, "<<"), "merge a mapping, as in <<: *name")
            merged = self._convert(source, key, depth) | merged
        return merged

    def _check_key(self, parent: Key, name: str) -> None:
        is_entry = len(parent) == 2 or (len(parent) == 1 and parent != ("runtimes",))
        model = Matrix if not parent else _SECTIONS.get(parent[0]) if is_entry else None
        if model is None:
            return
        keys = [key for key, field in model.model_fields.items() if field.repr]
        if name not in keys:
            mend = unknown("key", name, keys)
            if model is Known and " " in name:
                mend = f"unknown key {name!r}; quote a reason that holds a comma"
            self.refuse((*parent, name), mend)
