"""Plans the cells, builds the runtimes and supervises the workers."""

from gradmatrix.runner.commands import find_uv, run_command
from gradmatrix.runner.credentials import redact
from gradmatrix.runner.excuses import excuse
from gradmatrix.runner.files import read_json, read_run, write_atomically, write_run
from gradmatrix.runner.running import plan_matrix, rerun, run_matrix, write_locks
from gradmatrix.runner.runtimes import (
    BuildError,
    Runtime,
    Sources,
    build_runtime,
    package_sources,
    remove_runtime,
    uv_variables,
)
from gradmatrix.runner.shards import merge_runs

__all__ = [
    "BuildError",
    "Runtime",
    "Sources",
    "build_runtime",
    "excuse",
    "find_uv",
    "merge_runs",
    "package_sources",
    "plan_matrix",
    "read_json",
    "read_run",
    "redact",
    "remove_runtime",
    "rerun",
    "run_command",
    "run_matrix",
    "uv_variables",
    "write_atomically",
    "write_locks",
    "write_run",
]
