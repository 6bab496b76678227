"""The `conformance` command."""

import argparse
import gc
import io
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from conformance import __version__
from conformance.cli import commands
from conformance.errors import BadInput
from conformance.runner.lifetime import collect_seldom

BAD_INPUT = 2
INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="conformance",
        description="Is this difference a bug, a convention or rounding?",
        epilog="Exit status: 0 no new discrepancy; 1 a new discrepancy; "
        "2 bad input, a target that cannot start, or nothing judged.",
    )
    parser.add_argument("--version", action="version", version=f"tensor-conformance {__version__}")
    parsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}").add_parser(parsers)
    options = parser.parse_args(arguments)
    # Parallelism is by process, and a process with threads cannot safely fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    collect_seldom()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = options.execute(options)
        sys.stdout.flush()
    except BadInput as error:
        print(f"conformance: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    gc.freeze()  # or the interpreter would walk every result once more on its way out
    return status
