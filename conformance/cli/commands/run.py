"""`conformance run`."""

import argparse
import re
import sys

from conformance.cli import options as shared
from conformance.errors import BadInput


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("run", help="run cases on targets and write the reports")
    shared.add_selection(parser)
    shared.add_targets(parser)
    shared.add_output(parser)
    shared.add_scheduler(parser)
    parser.add_argument("--shard", type=_shard, metavar="I/N", help="run the Ith of N equal parts")
    parser.add_argument("--resume", action="store_true", help="go on with a killed run in --out")
    parser.set_defaults(execute=execute)


def _shard(text: str) -> list[int]:
    found = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"must be I/N with I from 1 to N, not {text}")
    return [int(found[1]), int(found[2])]


def execute(options: argparse.Namespace) -> int:
    from conformance.cli.conclusion import conclude, prepare
    from conformance.reports import folder
    from conformance.reports.terminal import Progress
    from conformance.results import NOT_JUDGED
    from conformance.runner.journal import Journal
    from conformance.runner.run import run_cases
    from conformance.runner.targets import resolve
    from conformance.suites.selection import select
    from conformance.suites.shards import positions_of

    targets, notes = resolve(options.target, options.config)
    known = prepare(options)
    selection = shared.selection(options)
    selected = select(selection)
    positions = positions_of(selected, *options.shard) if options.shard else range(len(selected))
    cases = [selected[position] for position in positions]
    if not cases:
        raise BadInput("no case is selected; `conformance list cases` shows what there is")
    journal = Journal(options.out, targets, options.timeout, resume=options.resume)
    if options.resume and not journal.targets:
        notes.append(f"{options.out} holds no unfinished run, so this one starts afresh")
    if all(t.location for t in targets) and any(x.published for x in cases if selection.paths):
        notes.append("`expect` is not checked here; add --target reference for that")
    for note in notes:
        print(note, file=sys.stderr)
    with Progress(len(cases)) as progress:
        run = run_cases(
            cases,
            targets,
            known,
            timeout=options.timeout,
            jobs=options.jobs,
            scheduler=options.scheduler,
            journal=journal,
            while_loading=folder.preload,
            on_case=progress.advance,
        )
    if options.shard:
        with_rows = {row.case for row in run.rows}
        run.about["shard"] = options.shard
        run.about["positions"] = [n for n in positions if selected[n].id in with_rows]
    if not run.interrupted and all(row.verdict in NOT_JUDGED for row in run.rows):
        journal.discard()
    status = conclude(run, options, known, whole_suites=not selection.is_filtered)
    if not run.interrupted:
        journal.discard()
    return status
