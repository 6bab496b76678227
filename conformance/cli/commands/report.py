"""`conformance report`."""

import argparse
from pathlib import Path

from conformance.cli import options as shared
from conformance.errors import BadInput


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("report", help="merge saved runs and write their reports again")
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR", help="a report's folder")
    shared.add_output(parser)
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.cli.conclusion import conclude, prepare
    from conformance.known import Entry
    from conformance.reports.merge import merge
    from conformance.results import Run

    known = prepare(options)
    run = merge([(path, Run.load(path)) for path in options.runs])
    given = set(known.entries)
    try:
        stored = dict.fromkeys(map(Entry.from_stored, run.unused))
    except (TypeError, AttributeError) as error:
        raise BadInput(f"a saved run's known entries are damaged ({error})") from None
    known.add(entry for entry in stored if entry not in given)
    run.rows = [known.mark(row) for row in run.rows]
    return conclude(run, options, known, whole_suites=run.about["whole_suites"])
