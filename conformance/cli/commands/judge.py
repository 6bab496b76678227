"""`conformance judge`."""

import argparse
from pathlib import Path

from conformance.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("judge", help="judge what a runtime left in exported folders")
    parser.add_argument("folder", type=Path, metavar="DIR", help="as `conformance export` wrote it")
    parser.add_argument(
        "--target",
        default="runtime",
        metavar="NAME",
        help="what the reports call it (default: %(default)s)",
    )
    shared.add_output(parser)
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.suites.onnx import require_onnx

    require_onnx()

    from conformance.cli.conclusion import conclude, prepare
    from conformance.models.collecting import judge, read_index
    from conformance.reports.terminal import Progress

    known = prepare(options)
    index = read_index(options.folder)
    with Progress(len(index.folders)) as progress:
        run = judge(index, options.target, known, progress.advance)
    return conclude(run, options, known)
