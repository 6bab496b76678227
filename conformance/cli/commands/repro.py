"""`conformance repro`."""

import argparse
import sys
from pathlib import Path

from conformance.cli import options as shared
from conformance.errors import BadInput, unknown


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("repro", help="print a standalone script for one case")
    parser.add_argument("case", metavar="CASE", help="a case's id, or a file that holds one case")
    parser.add_argument(
        "--target", required=True, metavar="NAME", help="a target's name or file.py:Class"
    )
    shared.add_repeatable(
        parser, "--file", "a case file or folder in which to look for it", "PATH", type=Path
    )
    parser.add_argument(
        "--output", default="", metavar="NAME", help="only this output (default: the faulty ones)"
    )
    parser.add_argument("--shrink", action="store_true", help="make the case smaller first")
    parser.add_argument("--markdown", action="store_true", help="print an issue text around it")
    shared.add_config(parser)
    parser.add_argument(
        "--timeout", type=shared.positive(float), default=shared.DEFAULT_TIMEOUT, metavar="SECONDS"
    )
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.runner.targets import resolve
    from conformance.search.repro import reproduce
    from conformance.suites.selection import find

    [target], _ = resolve([options.target], options.config)
    if not target.location:
        raise BadInput("the reference is no framework; name another --target")
    case, output = find(options.case, options.file), options.output
    if output and output not in (outputs := case.build().program.outputs):
        raise unknown("output", output, outputs)
    if options.shrink:
        from conformance.search.triage import shrunk

        case, output = shrunk(case, target, options.timeout, output), ""
    repro = reproduce(case, target, options.timeout, output)
    print(repro.markdown if options.markdown else repro.script, end="")
    for note in repro.notes:
        print(f"note: {note}", file=sys.stderr)
    return 0
