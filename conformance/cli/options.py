"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from conformance.suites.selection import Selection

Commands = Any  # argparse does not export the type of `add_subparsers()`

DEFAULT_TIMEOUT = 60.0
DEFAULT_OUT = Path("conformance-report")


def positive(kind: type[int | float]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        value = kind(text)
        if not 0 < value < math.inf:
            raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
        return value

    parse.__name__ = kind.__name__  # argparse names it in errors
    return parse


def add_repeatable(
    parser: argparse.ArgumentParser, flag: str, meaning: str, metavar: str = "NAME", **more: Any
) -> None:
    parser.add_argument(
        flag, action="append", default=[], metavar=metavar, help=f"{meaning}; repeatable", **more
    )


def add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        type=Path,
        metavar="PATH",
        help="case files or folders; if none, the built-in suites",
    )
    add_repeatable(parser, "--suite", "a built-in suite")
    add_repeatable(parser, "--op", "only cases of this operator")
    add_repeatable(parser, "--dtype", "only cases in this dtype")
    parser.add_argument("-k", default="", metavar="TEXT", help="only cases whose id contains this")


def selection(options: argparse.Namespace) -> Selection:
    from conformance.suites.selection import Selection

    return Selection(options.paths, options.suite, options.op, options.dtype, options.k)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="named targets (default: conformance.toml)"
    )


def add_targets(parser: argparse.ArgumentParser) -> None:
    add_repeatable(parser, "--target", "a target's name, file.py:Class or module:Class")
    add_config(parser)
    parser.add_argument(
        "--jobs", type=positive(int), metavar="N", help="processes (default: one a core, up to 8)"
    )
    parser.add_argument(
        "--timeout",
        type=positive(float),
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help="per case (default: %(default)g)",
    )
    parser.add_argument(
        "--scripts",
        type=positive(int),
        metavar="N",
        help="put standalone scripts for the first N faults in the page (each starts a worker)",
    )


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=DEFAULT_OUT,
        metavar="DIR",
        help="for the reports (default: %(default)s)",
    )
    add_repeatable(
        parser, "--known", "known discrepancies, besides the adapters' own", "FILE", type=Path
    )
    parser.add_argument(
        "--update-known",
        type=Path,
        metavar="FILE",
        help="record today's discrepancies in this file, and drop its fixed entries",
    )
    parser.add_argument("--strict", action="store_true", help="fail if a known entry is stale")
    add_ci_files(parser)


def add_ci_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--junit", "--junitxml", type=Path, metavar="FILE", help="write JUnit XML")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="write a Markdown summary")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
