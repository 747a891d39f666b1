"""Sees PyTorch's element walks and reads, on a GPU or on a CPU that stands for one."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from gradmatrix.worker.stacks.base import Array
from gradmatrix.worker.watch.patches import overheard
from gradmatrix.worker.watch.tally import Element, Tally, frames, operation

_SIZED_BY_DATA = {"nonzero", "masked_select", "_unique2", "unique_dim", "unique_consecutive"}
_NOTABLE = {
    *("select", "slice", "unbind", "index", *_SIZED_BY_DATA),
    *("_local_scalar_dense", "item", "is_nonzero", "equal", "allclose", "_to_copy", "copy_"),
}
_CHECKERS = re.compile(r"/torch/(testing/|autograd/gradcheck)")
_RELAYS = re.compile(
    r"/worker/(stacks|watch)/|/torch/(_compile|_dynamo/eval_frame|utils/_device)\.py"
)


@contextmanager
def watching(tally: Tally) -> Iterator[None]:
    watcher = _Watcher(tally)
    # On the CPU, these three never pass the dispatcher.
    with (
        overheard(torch.Tensor, "tolist", watcher.on_export),
        overheard(torch.Tensor, "numpy", watcher.on_export),
        overheard(torch.Tensor, "cpu", watcher.on_cpu),
        watcher,
    ):
        _hide_from_compiler(torch.Tensor.tolist, _Watcher.__torch_dispatch__)
        yield


class _Watcher(TorchDispatchMode):
    """Sees every operator, in backward passes and compiled extensions too."""

    supports_higher_order_operators = True

    def __init__(self, tally: Tally) -> None:
        super().__init__()
        self.tally = tally
        self.on_host: set[StorageWeakRef] = set()  # on a GPU, `cpu()` would have copied these

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or torch.compile would leave its functions uncompiled

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # skipping imports the compiler, which takes seconds

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor) and not result.is_meta:
            self.tally.used(result.device.type)
        name = op.__name__.partition(".")[0]
        if name in _NOTABLE:
            self._on_operator(name, args, result)
        return result

    def on_export(self, result: object, tensor: Array) -> None:
        # From a GPU they copy first, which the dispatcher has seen.
        if tensor.device.type == "cpu" and self._stands_for_gpu(tensor):
            self._read(tensor)

    def on_cpu(self, result: Array, tensor: Array, *_: object) -> None:
        if (
            result is tensor
            and self._stands_for_gpu(tensor, copied=True)
            and (storage := _storage(tensor))
        ):
            self._unless_on_host(self.tally.read, tensor.nbytes, _element(tensor))
            self.on_host.add(storage)

    def _on_operator(self, name: str, args: Any, result: Any) -> None:
        source = args[1] if name == "copy_" else args[0]
        if not self._stands_for_gpu(source):
            return
        if name in ("_to_copy", "copy_"):
            if result.device.type == "cpu" != source.device.type:
                self._read(source)
        elif name in ("equal", "allclose"):
            self._unless_on_host(self.tally.read, 1)
        elif name == "index" or name in _SIZED_BY_DATA:  # the result's length is read back
            if name != "index" or torch.bool in [getattr(one, "dtype", None) for one in args[1]]:
                self._unless_on_host(self.tally.read, 8)
        elif name == "unbind":
            if source.ndim == 1 and _caller().f_code.co_name == "__iter__":
                for element in result:
                    self._touch(element)
        elif name in ("select", "slice"):
            single = source.ndim == 1 and result.numel() == 1
            # Operators written in C++ select too, as the gradient of `stack` does, at no cost.
            if single and "CALL" not in operation(_caller()):
                self._touch(result)
        else:
            self._read(source)

    def _stands_for_gpu(self, tensor: Array, copied: bool = False) -> bool:
        """In a run on the GPU, a tensor on the host is there on purpose."""
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            return False
        if self.on_host and not copied and _storage(tensor) in self.on_host:
            return False
        return tensor.device.type != "cpu" or self.tally.scope.device != "cuda"

    def _touch(self, tensor: Array) -> None:
        self._unless_on_host(self.tally.touch, tensor.element_size(), _element(tensor))

    def _read(self, tensor: Array) -> None:
        size = tensor.numel() * tensor.element_size()
        self._unless_on_host(self.tally.read, size, _element(tensor))

    def _unless_on_host(self, report: Callable[..., None], *details: Any) -> None:
        checking = _CHECKERS.search(_caller().f_code.co_filename)
        if not checking and not any(_is_host_code(frame.f_code) for frame in frames()):
            report(*details, phase="backward" if torch._C._current_graph_task_id() >= 0 else None)


def _hide_from_compiler(*functions: Any) -> None:
    """Keep torch.compile from compiling the detector. `torch.compiler.disable` takes seconds."""
    dynamo = torch._C._dynamo.eval_frame
    if hasattr(dynamo, "_FrameAction"):
        never = dynamo._FrameExecStrategy(dynamo._FrameAction.SKIP, dynamo._FrameAction.SKIP)
        for function in functions:
            dynamo.set_code_exec_strategy(function.__code__, never)


def _storage(tensor: Array) -> StorageWeakRef | None:
    return StorageWeakRef(tensor.untyped_storage()) if torch._C._has_storage(tensor) else None


def _element(tensor: Array) -> Element | None:
    if tensor.numel() != 1 or not torch._C._has_storage(tensor):
        return None
    return Element(tensor.untyped_storage().nbytes(), tensor.storage_offset())


def _caller() -> FrameType:
    """The Python code that called the operator."""
    return next(frame for frame in frames() if not _RELAYS.search(frame.f_code.co_filename))


def _is_host_code(code: CodeType) -> bool:
    """Data loaders and an optimiser's step counters stay on the host when the model does not."""
    counter = code.co_name == "_get_value" and "/torch/optim/" in code.co_filename
    return counter or "/torch/utils/data/" in code.co_filename
