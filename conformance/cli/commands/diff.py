"""`conformance diff`."""

import argparse
from pathlib import Path

from conformance.cli import options as shared
from conformance.errors import BadInput


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser(
        "diff",
        help="say what changed between two runs, and fail on a regression",
        epilog="Exit status: 0 no regression; 1 an output newly fails, fails worse, or is no "
        "longer supported or run; 2 bad input or an incomplete run.",
    )
    parser.add_argument("old", type=Path, metavar="OLD", help="a report's folder, or run.json.gz")
    parser.add_argument("new", type=Path, metavar="NEW")
    parser.add_argument("--all", action="store_true", help="list every changed output")
    parser.add_argument(
        "--common", action="store_true", help="compare only what both ran, even if incomplete"
    )
    shared.add_ci_files(parser)
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.cli.conclusion import check_ci_files
    from conformance.reports import folder, junit, markdown, terminal
    from conformance.reports.changes import compare
    from conformance.results import Run

    check_ci_files(options)
    old, new = Run.load(options.old), Run.load(options.new)
    for path, run in ((options.old, old), (options.new, new)):
        if run.gaps and not options.common:
            raise BadInput(
                f"{path}: the run is incomplete: {'; '.join(run.gaps)}. "
                "--common compares what there is"
            )
    comparison = compare(old, new, common=options.common)
    if options.junit:
        folder.write_file("--junit", options.junit, junit.of_comparison(comparison))
    if options.markdown:
        folder.write_file("--markdown", options.markdown, markdown.of_comparison(comparison))
    print(terminal.changes(comparison, everything=options.all))
    return int(bool(comparison.regressions))
