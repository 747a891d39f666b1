"""NVRTC's and the driver's calls, answered with g++ and shared libraries."""

import ctypes
import os
import re
import subprocess
import tempfile
import threading
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from . import machine

_CPP = Path(__file__).with_name("cpp")
_SHARED = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-U_FORTIFY_SOURCE"]
_KERNEL = [
    *("-O0", "-w", "-nostdlib", "-ffp-contract=off", "-fno-exceptions", "-fno-gnu-unique"),
    *("-fvisibility=hidden", "-fno-asynchronous-unwind-tables", "-fno-stack-protector"),
    "-fsanitize=kernel-address,alignment,bounds,shift,signed-integer-overflow",
    "-fsanitize=integer-divide-by-zero",
    *("--param=asan-instrumentation-with-call-threshold=0", "--param=asan-stack=0"),
    "--param=asan-globals=0",
]
# NVRTC's version is part of the key of a cached kernel, and no real one is 0.
_VERSION = (
    0,
    zlib.crc32(b"".join(p.read_bytes() for p in [Path(__file__), *sorted(_CPP.iterdir())])),
)
_one_at_a_time = threading.Lock()


class NVRTCError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


@cache
def _threads():
    path = Path(tempfile.gettempdir(), f"cuda-emulator-{os.getuid()}-{_VERSION[1]}.so")
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        subprocess.run([*_SHARED, "-O2", _CPP / "threads.cpp", "-o", draft], check=True)
        draft.replace(path)
    library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
    library.emulator_launch.restype = ctypes.c_char_p
    return library


def _create_program(source, name, headers, names):
    assert all(type(one) is bytes for one in (*headers, *names)), "CuPy takes headers as bytes"
    files = {name.decode(): text for name, text in zip(names, headers, strict=True)}
    return SimpleNamespace(source=source, files=files, log="", image=None)


def _compile_program(program, options):
    assert "--fmad=false" in options, "the emulator never contracts, so neither may NVRTC"
    threads, kernel = re.search(r"__launch_bounds__\((\d+)\)\s+(\w+)", program.source).groups()
    exported = f"""
        #pragma GCC visibility push(default)
        extern "C" void run_{kernel}(const void* p) {{ emulator_call({kernel}, p); }}
        int most_threads = {threads};
    """
    own = {name: (_CPP / name).read_bytes() for name in ("ptx.cuh", "shim.h")}
    files = {**program.files, **own, "kernel.cpp": (program.source + exported).encode()}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_bytes(text)
        command = [*_SHARED, *_KERNEL, "-include", "shim.h", "kernel.cpp", "-o", "kernel.so"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        program.log = done.stderr
        if done.returncode:
            raise NVRTCError("NVRTC_ERROR_COMPILATION (6)")
        program.image = Path(folder, "kernel.so").read_bytes()


nvrtc = SimpleNamespace(
    NVRTCError=NVRTCError,
    getVersion=lambda: _VERSION,
    getSupportedArchs=lambda: (90,),
    createProgram=_create_program,
    compileProgram=_compile_program,
    getCUBIN=lambda program: program.image,
    getProgramLog=lambda program: program.log,
    destroyProgram=lambda program: None,
)

_functions = {}


class Module:
    def load(self, image):
        machine.bind_context()
        _threads()
        self._gpu = machine.current.gpu
        ctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)
        with tempfile.NamedTemporaryFile(prefix=f"kernel{len(_functions)}-") as file:
            file.write(image)
            file.flush()
            self._library = ctypes.CDLL(file.name)

    def get_function(self, name):
        address = ctypes.cast(self._library[f"run_{name}"], ctypes.c_void_p).value
        _functions[address] = self._gpu, ctypes.c_int.in_dll(self._library, "most_threads").value
        return SimpleNamespace(ptr=address, module=self)


def _launch_kernel(function, gx, gy, gz, bx, by, bz, shared, stream, parameters, extra):
    gpu, most_threads = _functions[function]
    if not gpu == machine.current.gpu == machine.current.context:
        raise CUDADriverError("CUDA_ERROR_INVALID_CONTEXT: invalid device context")
    fits = (
        gx < 2**31 and max(gy, gz) < 2**16 and bz <= 64 and bx * by * bz <= min(1024, most_threads)
    )
    if not fits or min(gx, gy, gz, bx, by, bz) < 1:
        raise CUDADriverError("CUDA_ERROR_INVALID_VALUE: invalid argument")
    parameter = ctypes.c_void_p.from_address(parameters)
    sizes = (ctypes.c_uint * 6)(gx, gy, gz, bx, by, bz)
    machine.record("launch", stream, grid=(gx, gy, gz))
    with _one_at_a_time:
        fault = _threads().emulator_launch(ctypes.c_void_p(function), parameter, sizes)
    if fault:
        raise CUDADriverError(f"the emulated kernel stopped: {fault.decode()}")


driver = SimpleNamespace(
    CUDADriverError=CUDADriverError,
    launchKernel=_launch_kernel,
    occupancyMaxActiveBlocksPerMultiprocessor=lambda function, threads, shared: 3,
)
