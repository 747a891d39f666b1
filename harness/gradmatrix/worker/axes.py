"""The axes of a matrix as one runtime sees them: which cells exist, and which can run here."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from gradmatrix.results import Cell, Status
from gradmatrix.worker import stacks

if TYPE_CHECKING:
    from gradmatrix.cases import Case
    from gradmatrix.worker.stacks.base import Stack


class Obstacle(NamedTuple):
    status: Status
    reason: str


@dataclass(frozen=True)
class Axes:
    runtime: str
    stacks: tuple[str, ...]
    devices: tuple[str, ...]
    eltypes: tuple[str, ...]
    variants: tuple[str, ...]

    def case_cells(self, name: str, case: Case) -> Iterator[Cell]:
        labels = case.labels(self.eltypes)
        for stack, device in self._places():
            if case.applies(stack, device):
                for label, variant in product(labels, self.variants):
                    yield Cell(name, self.runtime, stack, device, label, variant)

    def test_cells(self, name: str, fixtures: Collection[str]) -> Iterator[Cell]:
        """An ordinary test is multiplied only by the fixtures that it asks for."""
        places = dict.fromkeys(
            (stack if "xp" in fixtures else None, device if "device" in fixtures else None)
            for stack, device in self._places()
        )
        if not {"xp", "device"} & {*fixtures}:
            places = {(None, None): None}
        eltypes = self.eltypes if "eltype" in fixtures else (None,)
        for (stack, device), eltype in product(places, eltypes):
            yield Cell(name, self.runtime, stack, device, eltype)

    def misspelling(self, case: Case) -> str | None:
        """A slip would leave a case with no cells. A name unlike ours may be another runtime's."""
        built_in = [device for devices in stacks.BUILT_IN.values() for device in devices]
        for axis, names, known in [
            ("stack", case.stacks, [*self.stacks, *stacks.BUILT_IN]),
            ("device", case.devices, [*self.devices, *built_in]),
        ]:
            for name in set(names or ()) - {*known}:
                near = get_close_matches(name.lower().replace("gpu", "cuda"), known, 1, 0.75)
                if near and name not in stacks.names():
                    return f"no {axis} is named {name!r}; did you mean {near[0]!r}?"
        return None

    def why_unavailable(self, device: str) -> str | None:
        """Why none of the stacks can use a device."""
        causes = []
        for name in self.stacks:
            if device in self._devices_of(name):
                cause = _why_unavailable(name, device)
                if cause is None:
                    return None
                causes.append(cause)
        return "; ".join(dict.fromkeys(causes)) or f"none of the stacks runs on {device}"

    def obstacle(self, cell: Cell) -> Obstacle | None:
        """What keeps a cell from running. A stack that is installed but broken is not one."""
        if cell.stack is None:
            cause = None if cell.device in (None, "cpu") else self.why_unavailable(str(cell.device))
            return Obstacle("unavailable", cause) if cause else None
        stack = attempt(cell.stack)
        if isinstance(stack, Exception):
            absence = _absence(cell.stack, stack)
            return Obstacle("unavailable", absence) if absence else None
        if cause := _why_unavailable(cell.stack, cell.device or stack.devices[0]):
            return Obstacle("unavailable", cause)
        wanted = [*(cell.eltype or "").split("+"), cell.variant]
        lacking = [one for one in wanted if one and one not in stack.eltypes + stack.variants]
        return Obstacle("skipped", f"{stack.name} has no {lacking[0]}") if lacking else None

    def _places(self) -> Iterator[tuple[str, str]]:
        for stack, device in product(self.stacks, self.devices):
            if device in self._devices_of(stack):
                yield stack, device

    def _devices_of(self, name: str) -> tuple[str, ...]:
        if name in stacks.BUILT_IN:
            return stacks.BUILT_IN[name]
        stack = attempt(name)
        return self.devices if isinstance(stack, Exception) else stack.devices


@cache
def attempt(name: str) -> Stack | Exception:
    """The stack, or what loading it raised. A second import would only find the first's debris."""
    try:
        return stacks.load(name)
    except Exception as error:
        return error


def _absence(name: str, error: Exception) -> str | None:
    missing = isinstance(error, ModuleNotFoundError) and error.name == name
    return f"{name} is not installed" if missing or name not in stacks.names() else None


@cache
def _why_unavailable(name: str, device: str) -> str | None:
    stack = attempt(name)
    if isinstance(stack, Exception):
        return _absence(name, stack) or f"{name} cannot be imported: {stack}"
    return stack.why_unavailable(device)
