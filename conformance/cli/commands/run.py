"""`conformance run`."""

import argparse
import sys

from conformance.cli import options as shared
from conformance.errors import BadInput


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("run", help="run cases on targets and write the reports")
    shared.add_selection(parser)
    shared.add_targets(parser)
    shared.add_output(parser)
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.cli.conclusion import conclude, prepare
    from conformance.reports.terminal import Progress
    from conformance.runner.run import run_cases
    from conformance.runner.targets import resolve
    from conformance.suites.selection import select

    targets, notes = resolve(options.target, options.config)
    known = prepare(options)
    selection = shared.selection(options)
    cases = select(selection)
    if not cases:
        raise BadInput("no case is selected; `conformance list cases` shows what there is")
    for note in notes:
        print(note, file=sys.stderr)
    with Progress(len(cases)) as progress:
        run = run_cases(
            cases,
            targets,
            known,
            timeout=options.timeout,
            jobs=options.jobs,
            on_case=progress.advance,
        )
    return conclude(run, options, known, whole_suites=not selection.is_filtered)
