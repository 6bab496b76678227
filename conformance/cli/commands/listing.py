"""`conformance list`: one name a line, then its details."""

import argparse
from collections.abc import Iterator

from conformance.cli import options as shared


def add_parser(commands: shared.Commands) -> None:
    parser = commands.add_parser("list", help="list the targets, operators or cases")
    lists = parser.add_subparsers(required=True, metavar="targets|ops|cases")
    targets = lists.add_parser("targets", help="which are usable, and how to install the rest")
    shared.add_config(targets)
    targets.set_defaults(execute=execute, lines=_targets)
    lists.add_parser("ops", help="their signatures and dtypes").set_defaults(
        execute=execute, lines=_ops
    )
    cases = lists.add_parser("cases", help="their suites, operators and dtypes")
    shared.add_selection(cases)
    cases.set_defaults(execute=execute, lines=_cases)


def execute(options: argparse.Namespace) -> int:
    lines = list(options.lines(options))
    width = max((len(name) for name, _ in lines), default=0)
    for name, details in lines:
        print(f"{name:{width}}  {details.splitlines()[0]}")
    for name, details in lines:  # after the list, so that it keeps to one name a line
        if more := details.partition("\n")[2]:
            print(f"{name} is set up like this:\n{more}")
    return 0


def _targets(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from conformance.adapter.registry import REFERENCE, available
    from conformance.runner.targets import DEFAULT_TARGETS, Target, configured, obstacle

    own = configured(options.config)
    yield REFERENCE, "usable, default: the built-in NumPy engine, held against published numbers"
    for name, location in sorted(available().items()):
        if name not in own:
            why = obstacle(Target(name, location))
            usable = "usable" + ", default" * (name in DEFAULT_TARGETS)
            yield name, f"not installed: {why}" if why else usable
    for name, target in own.items():
        why = obstacle(target)
        place = f"{':'.join(target.location or ())} in {target.python or 'this interpreter'}"
        yield name, f"configured, but cannot start: {why}" if why else f"configured: {place}"


def _ops(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from conformance.ops import PUBLIC

    for name, op in PUBLIC.items():
        yield name, f"{op.signature}  {' '.join(op.dtypes)}"


def _cases(options: argparse.Namespace) -> Iterator[tuple[str, str]]:
    from conformance.suites.selection import select

    for case in select(shared.selection(options)):
        yield case.id, f"{case.suite}  {case.op}  {case.dtype}"
