"""`conformance search`."""

import argparse
import sys
import time

from conformance.cli import options as shared
from conformance.errors import BadInput

_DEFAULT_SECONDS = 60.0
_LARGEST_GRAPH = 50


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("search", help="look for new discrepancies in random cases")
    shared.add_repeatable(parser, "--op", "only cases made of this operator")
    shared.add_repeatable(parser, "--dtype", "only cases that start in this dtype")
    parser.add_argument(
        "--seconds",
        type=shared.positive(float),
        metavar="N",
        help=f"stop after this long (default: {_DEFAULT_SECONDS:g}, or no limit with --cases)",
    )
    parser.add_argument(
        "--cases", type=shared.positive(int), metavar="N", help="stop after this many cases"
    )
    parser.add_argument(
        "--seed", type=int, default=0, metavar="N", help="another gives other cases (default: 0)"
    )
    parser.add_argument(
        "--size",
        type=shared.positive(int),
        metavar="N",
        help="operators in each case (default: from 1 to 10)",
    )
    shared.add_targets(parser)
    shared.add_output(parser)
    shared.add_scheduler(parser)
    parser.set_defaults(execute=execute)


def execute(options: argparse.Namespace) -> int:
    from conformance.cli.conclusion import conclude, prepare
    from conformance.runner.targets import resolve
    from conformance.search.hunt import Plan, hunt
    from conformance.suites.selection import Selection

    Selection(ops=options.op, dtypes=options.dtype).check()
    if (options.size or 1) > _LARGEST_GRAPH:
        raise BadInput(f"--size is past the limit of {_LARGEST_GRAPH}")
    if options.seed < 0:
        raise BadInput("--seed cannot be negative")
    targets, notes = resolve(options.target, options.config)
    for note in notes:
        print(note, file=sys.stderr)
    if not (targets := [target for target in targets if target.location]):
        raise BadInput("nothing was judged: a search needs a --target other than the reference")
    known = prepare(options)
    seconds = options.seconds or (None if options.cases else _DEFAULT_SECONDS)
    plan = Plan(
        options.seed,
        seconds,
        options.cases and min(options.cases, sys.maxsize),
        options.op,
        options.dtype,
        options.size,
        options.timeout,
        options.jobs,
        options.scheduler,
    )
    progress = _Progress()
    run, files = hunt(plan, targets, known, options.out, progress.advance)
    progress.clear()
    counts = run.about["search"]
    for file in files:
        print(f"Saved {file}")
    print(
        f"Searched {counts['cases']:,} cases in {run.about['seconds']:g} s with seed {plan.seed}: "
        f"{len(files):,} findings; passed over {counts.get('repeats', 0):,} repeats of those and "
        f"{counts.get('known', 0):,} known discrepancies."
    )
    return conclude(run, options, known)


class _Progress:
    """A search has no total to count up to."""

    def __init__(self) -> None:
        self._live = sys.stderr.isatty()
        self._next = 0.0

    def advance(self, cases: int, findings: int) -> None:
        if time.monotonic() > self._next:
            self._next = time.monotonic() + (0.1 if self._live else 5)
            line = f"{cases:,} cases, {findings:,} findings"
            print(f"\r{line}\033[K" if self._live else f"{line}\n", end="", file=sys.stderr)
            sys.stderr.flush()

    def clear(self) -> None:
        print("\r\033[K" * self._live, end="", file=sys.stderr, flush=True)
