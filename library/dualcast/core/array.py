"""Array: a handle on device data, or on a value that an interpreter is following."""

from __future__ import annotations

import math
import operator
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from dualcast.core.errors import TracingError
from dualcast.core.methods import Methods
from dualcast.core.place import Place
from dualcast.devices.base import Shape
from dualcast.scalar import dtypes
from dualcast.scalar.dtypes import DType, Type

if TYPE_CHECKING:
    from dualcast.core.interpreter import Interpreter


INTEGER_ADVICE = (
    ". An integer in a differentiated argument becomes a float: pass it in another argument, or "
    'declare its dataclass field with metadata={"static": True}'
)


class Spec(NamedTuple):
    shape: Shape
    dtype: DType


class Storage:
    """What an array shares with its views."""

    __slots__ = ("exposed", "snapshots")

    def __init__(self, exposed: bool = False) -> None:
        self.exposed = exposed  # another library holds it too, and can write to it unseen
        self.snapshots: WeakValueDictionary[int, Array] | None = None  # copied before a write


class Array(Methods):
    """An n-dimensional array on a device. Make one with `dc.asarray` and the like."""

    __slots__ = (
        "__weakref__",
        "_base",
        "_borrowed",
        "_data",
        "_dtype",
        "_is_cell",
        "_place",
        "_shape",
        "_steps",
        "_storage",
        "_trace",
        "_views",
        "_weak",
    )
    __array_priority__ = 1000
    # Read-only, since kernels trust them. NumPy code may try `x.shape = ...`.
    shape: Shape = property(operator.attrgetter("_shape"))  # type: ignore[assignment]
    dtype: DType = property(operator.attrgetter("_dtype"))  # type: ignore[assignment]

    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        place: Place | None,
        data: Any,
        trace: Interpreter | None = None,
        storage: Storage | None = None,
    ) -> None:
        self._shape = shape
        self._dtype = dtype
        self._place = place  # None for a host number, which goes by value to any device
        self._data = data  # a native array or a NumPy scalar; under a trace, whatever it keeps
        self._trace = trace
        self._storage = storage or Storage()
        self._weak = False  # it stands for a Python number
        self._borrowed = False  # it must get storage of its own before it is written or viewed
        self._base: object = None  # what it is a view of, or an alias for
        self._steps: tuple[tuple[Any, Shape], ...] = ()  # from its base, with each input's shape
        self._is_cell = False  # if 0-d, it was made as an array and is no stand-in for a scalar
        self._views: WeakValueDictionary[int, Array] | None = None

    def _alias(self) -> Array:
        """Another handle on the same value, which stays as it is when this one is rebound."""
        alias = Array(self._shape, self._dtype, self._place, self._data, self._trace, self._storage)
        alias._weak = self._weak
        return alias

    def _become(self, other: Array) -> None:
        if self._storage.snapshots is not None:
            self._storage.snapshots.pop(id(self), None)
        self._data, self._trace, self._storage = other._data, other._trace, other._storage
        self._place, self._borrowed = other._place, False

    def _hollow(self) -> Array:
        """Its shape, eltype and place, without keeping its data alive."""
        return Array(self.shape, self.dtype, self._place, None)

    @property
    def _type(self) -> Type:
        return dtypes.weak_of(self.dtype) if self._weak else self.dtype

    @property
    def _spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        return self._place.device.name if self._place else "cpu"

    @property
    def memory(self) -> str:
        return self._place.memory if self._place else "device"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d array has no length")
        return self.shape[0]

    def _read(self, action: str, *, loses_gradient: bool = True) -> np.ndarray[Any, Any]:
        """A copy on the host. `action` names what asked for it, for the error if there is none."""
        if self._trace is not None:
            return self._trace.reveal(self, action, loses_gradient)._read(
                action, loses_gradient=loses_gradient
            )
        if self._place is None:
            return np.array(self._data)
        if action != "printing":  # which changes no result
            from dualcast.core.interpreter import note_read  # which is built on Array

            note_read(self)
        return self._place.device.download(self._data, self.dtype)

    def _number(self, action: str, *, loses_gradient: bool = True) -> Any:
        if self.size != 1:
            error = ValueError if action == "a branch" else TypeError
            raise error(f"{action} needs one element, not an array of shape {self.shape}")
        host = self._read(action, loses_gradient=loses_gradient)
        return dtypes.cast(host, dtypes.widened(self.dtype)).item()

    def item(self) -> Any:
        return self._number("item()")

    def tolist(self) -> Any:
        return dtypes.cast(self._read("tolist()"), dtypes.widened(self.dtype)).tolist()

    def __bool__(self) -> bool:
        return bool(self._number("a branch", loses_gradient=False))

    def __int__(self) -> int:
        return int(self._number("int()", loses_gradient=False))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number("round()", loses_gradient=False), digits)

    def __floor__(self) -> int:
        return math.floor(self._number("math.floor", loses_gradient=False))

    def __ceil__(self) -> int:
        return math.ceil(self._number("math.ceil", loses_gradient=False))

    def __float__(self) -> float:
        return float(self._number("float() or a function of math"))

    def __complex__(self) -> complex:
        return complex(self._number("complex() or a function of cmath"))

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            advice = INTEGER_ADVICE if self._trace and self._trace.differentiates else ""
            raise TypeError(f"only a 0-d integer array is an index, not {self._summary()}{advice}")
        return operator.index(self._number("use as a Python integer"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("NumPy gets a copy of a dualcast array; np.from_dlpack shares one")
        if self._trace is None and self._place and self._place.device.xp is not np:
            raise TypeError("this would copy a GPU array to the host unseen: use dc.to_numpy")
        action = "conversion to a NumPy array (dc.asarray takes a list of traced values)"
        return np.asarray(self._read(action), dtype)

    def __format__(self, spec: str) -> str:
        return format(self._number("formatting", loses_gradient=False), spec) if spec else str(self)

    def __repr__(self) -> str:
        try:
            host = self._read("printing", loses_gradient=False)
        except TracingError:
            return f"Array(<traced by jit>, {self._summary()})"
        values = np.array2string(host, separator=", ", prefix="Array(")
        memory = "" if self.memory == "device" else f", memory={self.memory!r}"
        return f"Array({values}, dtype={self.dtype}, device={self.device!r}{memory})"

    def _summary(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"
