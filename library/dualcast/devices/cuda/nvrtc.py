"""Compiles generated source with NVRTC, through a cache on disk."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from dualcast.devices.cuda.source import Source

CACHE_FORMAT = 1
# Without contraction, a value that two kernels recompute has the same bits in both, and on the CPU.
# The gradient of a maximum relies on that to find its element.
_OPTIONS = ("--std=c++17", "--fmad=false")
_DIGEST_BYTES = hashlib.sha256().digest_size


class Rejected(Exception):
    """NVRTC did not compile a program. The message is its log."""


@cache
def prelude() -> dict[str, bytes]:
    headers = sorted(Path(__file__).with_name("prelude").glob("*.cuh"))
    return {header.name: header.read_bytes() for header in headers}


def cache_folder() -> Path:
    if chosen := os.environ.get("DUALCAST_CACHE_DIR"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "dualcast").expanduser()


class Compiler(ABC):
    version: tuple[int, ...]
    capabilities: Sequence[int]  # that it makes machine code for, such as 90

    @abstractmethod
    def _compile(self, text: str, options: Sequence[str], machine_code: bool) -> bytes:
        """A cubin, or else PTX. Raises Rejected."""

    def compile(self, source: Source, capability: int) -> bytes:
        """What the driver loads for a GPU of this compute capability."""
        lean = ["--minimal"] * (self.version >= (12, 4))  # fewer built-ins, so a quicker start
        options = (*_OPTIONS, *lean, f"--gpu-architecture={self._architecture(capability)}")
        recipe = repr((self.version, options, source.text)).encode()
        key = hashlib.sha256(b"".join([recipe, *prelude().values()])).hexdigest()
        path = cache_folder() / f"kernels-{CACHE_FORMAT}" / key
        image = _read(path)
        if image is None:
            try:
                image = self._compile(source.text, options, capability in self.capabilities)
            except Rejected as rejection:
                raise self._explained(source, str(rejection), path.with_suffix(".cu")) from None
            _write(path, hashlib.sha256(image).digest() + image)
        return image

    def _architecture(self, capability: int) -> str:
        if capability in self.capabilities:
            return f"sm_{capability}"
        older = [known for known in self.capabilities if known < capability]
        if not older:
            raise RuntimeError(
                f"{self} is too new for a GPU of compute capability {capability / 10}; "
                "install CuPy for an older CUDA"
            )
        return f"compute_{max(older)}"  # the driver finishes the job

    def _explained(self, source: Source, log: str, kept: Path) -> RuntimeError:
        lines = log.strip().splitlines() or ["no reason given"]
        first = next((line for line in lines if "error" in line), lines[0])
        _write(kept, f"{source.text}\n/*\n{log}\n*/\n".encode())
        return RuntimeError(f"{self} could not compile {source.name}: {first}\nSee {kept}")

    def __str__(self) -> str:
        return "NVRTC " + ".".join(map(str, self.version))


def _read(path: Path) -> bytes | None:
    """An entry is its own digest, then the image: one that is cut short is compiled again."""
    with suppress(OSError):
        entry = path.read_bytes()
        digest, image = entry[:_DIGEST_BYTES], entry[_DIGEST_BYTES:]
        if hashlib.sha256(image).digest() == digest:
            return image
    return None


def _write(path: Path, content: bytes) -> None:
    """Other processes see all of it or none. A cache that cannot be written only costs time."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, path.name)
            draft.write_bytes(content)
            draft.replace(path)


class CupyNvrtc(Compiler):
    """The NVRTC that CuPy loads, which suits its CUDA runtime."""

    def __init__(self, binding: Any) -> None:
        self._nvrtc = binding
        self.version, self.capabilities = binding.getVersion(), binding.getSupportedArchs()

    def _compile(self, text: str, options: Sequence[str], machine_code: bool) -> bytes:
        nvrtc, names = self._nvrtc, [name.encode() for name in prelude()]
        program = nvrtc.createProgram(text, "kernel.cu", list(prelude().values()), names)
        try:
            nvrtc.compileProgram(program, options)
            return nvrtc.getCUBIN(program) if machine_code else nvrtc.getPTX(program)
        except nvrtc.NVRTCError as error:
            raise Rejected(nvrtc.getProgramLog(program) or str(error)) from None
        finally:
            nvrtc.destroyProgram(program)


class InstalledNvrtc(Compiler):
    """The environment's NVRTC, from a wheel or else from a toolkit, with no CuPy and no GPU."""

    def __init__(self) -> None:
        self._library = _load_library()
        major, minor, count = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        self._library.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        self._library.nvrtcGetNumSupportedArchs(ctypes.byref(count))
        capabilities = (ctypes.c_int * count.value)()
        self._library.nvrtcGetSupportedArchs(capabilities)
        self.version, self.capabilities = (major.value, minor.value), list(capabilities)

    def _compile(self, text: str, options: Sequence[str], machine_code: bool) -> bytes:
        program, names = ctypes.c_void_p(), [name.encode() for name in prelude()]
        headers = len(names), _strings(list(prelude().values())), _strings(names)
        self._library.nvrtcCreateProgram(
            ctypes.byref(program), text.encode(), b"kernel.cu", *headers
        )
        try:
            flags = _strings([option.encode() for option in options])
            if self._library.nvrtcCompileProgram(program, len(options), flags):
                log = self._output(program, "ProgramLog")
                raise Rejected(log.rstrip(b"\0").decode(errors="replace"))
            return self._output(program, "CUBIN" if machine_code else "PTX")
        finally:
            self._library.nvrtcDestroyProgram(ctypes.byref(program))

    def _output(self, program: ctypes.c_void_p, name: str) -> bytes:
        size = ctypes.c_size_t()
        self._library[f"nvrtcGet{name}Size"](program, ctypes.byref(size))
        output = ctypes.create_string_buffer(size.value)
        self._library[f"nvrtcGet{name}"](program, output)
        return output.raw


def _strings(strings: Sequence[bytes]) -> Any:
    return (ctypes.c_char_p * len(strings))(*strings)


def _load_library() -> ctypes.CDLL:
    for folder in _library_folders():
        for path in sorted(folder.glob("*nvrtc*"), reverse=True):
            if re.fullmatch(r"libnvrtc\.so\.[\d.]+|nvrtc64_[\d_]+\.dll", path.name):
                # NVRTC asks for these by name, and a wheel's folder is not searched.
                for builtins in folder.glob("*nvrtc-builtins*"):
                    if re.search(r"builtins(\.so\.|64_)", builtins.name):
                        ctypes.CDLL(str(builtins))
                return ctypes.CDLL(str(path))
    raise RuntimeError("NVRTC is not installed: pip install nvidia-cuda-nvrtc")


def _library_folders() -> Iterator[Path]:
    for entry in sys.path:
        for wheel in ("nvidia/cu[0-9]*", "nvidia/cuda_nvrtc"):
            yield from Path(entry).glob(f"{wheel}/lib")
            yield from Path(entry).glob(f"{wheel}/bin/**")
    for toolkit in (sys.prefix, os.environ.get("CUDA_PATH", "/usr/local/cuda")):
        yield from (Path(toolkit, folder) for folder in ("lib64", "lib", "bin"))
