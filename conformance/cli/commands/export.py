"""`conformance export`."""

import argparse
from pathlib import Path

from conformance.cli import options as shared
from conformance.errors import BadInput

_REASONS_SHOWN = 5


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("export", help="write cases as ONNX test folders")
    shared.add_selection(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("conformance-export"),
        metavar="DIR",
        help="a new or empty folder (default: %(default)s)",
    )
    parser.add_argument("--opset", type=int, metavar="N", help="the newest that may be written")
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.suites.onnx import require_onnx

    require_onnx()

    from conformance.models.exporting import export
    from conformance.reports.terminal import Progress, one_line
    from conformance.suites.selection import select

    cases = select(shared.selection(options))
    if not cases:
        raise BadInput("no case is selected; `conformance list cases` shows what there is")
    with Progress(len(cases)) as progress:
        written, left_out = export(cases, options.out, options.opset, lambda: progress.advance(()))
    for why, count in left_out.most_common(_REASONS_SHOWN):
        print(f"{count:,} left out: {one_line(why)}")
    if not written:
        raise BadInput("none of these cases can be written in ONNX")
    print(f"{written:,} of {len(cases):,} cases written to {options.out}.")
    print("Have the runtime write output N to test_data_set_0/result_N.pb in each folder, then run")
    print(f"`conformance judge {options.out}`.")
    return 0
