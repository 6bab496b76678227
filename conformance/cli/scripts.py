"""Putting standalone scripts in a run's page. Each starts a worker, so they come on request."""

import argparse
import sys
from pathlib import Path

from conformance.errors import BadInput
from conformance.reports.faults import faults
from conformance.reports.terminal import one_line
from conformance.results import Run
from conformance.runner.targets import resolve
from conformance.search.repro import reproduce
from conformance.suites.selection import find


def embed(run: Run, options: argparse.Namespace) -> None:
    """One for the example of each of the first faults. Ctrl-C skips the rest."""
    examples = dict.fromkeys((x.example.case, x.example.target) for x in faults(run.rows))
    try:
        for case, name in list(examples)[: options.scripts]:
            try:
                _embed_one(run, case, name, options)
            except BadInput as error:
                print(one_line(f"No script for {case} on {name}: {error}"), file=sys.stderr)
    except KeyboardInterrupt:
        pass


def _embed_one(run: Run, case: str, name: str, options: argparse.Namespace) -> None:
    if exhibit := run.exhibits.get(case):
        [target], _ = resolve([run.selectors[name][1]], options.config)
        found = find(case, [Path(exhibit["file"])] if exhibit["file"] else [])
        exhibit.setdefault("scripts", {})[name] = reproduce(found, target, options.timeout).script
