"""The `gradmatrix` command. Each subcommand is a module with `configure` and `execute`."""

from __future__ import annotations

import argparse
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module, metadata

from gradmatrix.cli.interrupts import INTERRUPTED, interruptible
from gradmatrix.config import UsageError
from gradmatrix.runner.credentials import redact
from gradmatrix.runner.runtimes import BuildError

COMMANDS = ("init", "list", "run", "accept", "diff", "bisect", "bounds", "merge", "report")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    args = _parser(arguments[0] if arguments else "").parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interruptible():
            return int(args.execute(args))
    except UsageError as error:
        return _fail(error, 2)
    except BrokenPipeError:  # as in `gradmatrix list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (BuildError, OSError) as error:
        return _fail(error, 3)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:  # our own fault, which Python's status 1 would pass off as a failed case
        print(redact(traceback.format_exc()), file=sys.stderr)
        return 3


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gradmatrix",
        description="Compatibility and regression CI for GPU array code.",
        epilog="Exit status: 0 nothing new failed; 1 something did; 2 bad usage or configuration; "
        "3 a runtime could not be built, a required device was missing or unused, or nothing ran "
        "to a verdict.",
    )
    versions = (found.version for found in metadata.distributions(name="gradmatrix"))
    version = f"gradmatrix {next(versions, '(not installed)')}"
    parser.add_argument("--version", action="version", version=version)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:  # importing one is quicker
        module = import_module(f"{__name__}.{name}")
        text = module.__doc__
        command = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    return parser


def _fail(error: Exception, status: int) -> int:
    print(f"gradmatrix: error: {redact(str(error))}", file=sys.stderr)
    return status
