"""The start and end of every command that judges: known files, reports and the exit status."""

import argparse
import shlex
import signal
import sys
from pathlib import Path

from conformance.cli.main import INTERRUPTED
from conformance.errors import BadInput
from conformance.known import Known, read_entries
from conformance.reports import folder, terminal
from conformance.results import NOT_JUDGED, Run


def prepare(options: argparse.Namespace) -> Known:
    """Reads the known files, and fails now if the results could not be written later."""
    paths = {path.resolve(): path for path in options.known}
    if updated := options.update_known:
        folder.check_writable("--update-known", updated)
        paths.pop(updated.resolve(), None)
        if updated.exists():
            paths[updated.resolve()] = updated
    known = Known(entry for path in paths.values() for entry in read_entries(path))
    folder.check_usable(options.out)
    check_ci_files(options)
    return known


def check_ci_files(options: argparse.Namespace) -> None:
    for option, path in (("--junit", options.junit), ("--markdown", options.markdown)):
        if path:
            folder.check_writable(option, path)


def conclude(
    run: Run, options: argparse.Namespace, known: Known, *, whole_suites: bool = False
) -> int:
    """`whole_suites` says that no case was filtered out, other than by sharding."""
    _remember_selectors(run, options)
    if getattr(options, "scripts", None) and not run.interrupted:
        from conformance.cli.scripts import embed

        embed(run, options)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C would lose the results
    run.about.setdefault("command", shlex.join(["conformance", *sys.argv[1:]]))
    run.about["whole_suites"] = whole_suites
    judged = any(row.verdict not in NOT_JUDGED for row in run.rows)
    whole = whole_suites and not run.gaps and run.about.get("shard", (1, 1))[1] == 1
    if options.update_known and judged and not run.gaps:
        known = _update_known(options.update_known, run, known, whole_suites=whole)
    run.unused = [entry.stored() for entry in dict.fromkeys(known.unused())]
    if not run.interrupted:
        run.fixed = [entry.describe() for entry in known.fixed(run.rows, whole_suites=whole)]
    _describe_conventions(run)
    # A run that judged nothing has failed, and must not replace one that did.
    keep = judged or (run.rows and not folder.holds_report(options.out))
    page = folder.write(run, options.out) if keep else None
    _write_ci_files(run, options)
    print(terminal.summary(run))
    if page:
        print(f"Report: {page}")
    if run.interrupted:
        return INTERRUPTED
    if run.gaps:
        raise BadInput(f"the run is incomplete: {'; '.join(run.gaps)}")
    if not judged:
        raise BadInput(f"nothing was judged: {terminal.why_not_judged(run)}")
    stale = options.strict and run.fixed
    if stale:
        print(f"Failed by --strict: stale known entries: {len(run.fixed):,}.")
    return int(bool(stale) or any(row.is_new for row in run.rows))


def _update_known(path: Path, run: Run, known: Known, *, whole_suites: bool) -> Known:
    """Marks what the file now excuses. Gives the entries that might still be stale."""
    from conformance.known_update import update

    replaced = set(read_entries(path)) if path.exists() else set()
    changes = update(path, run, whole_suites=whole_suites)
    for change in changes or ["has nothing to add or remove"]:
        print(f"{path}: {terminal.one_line(change)}")
    others = [entry for entry in known.unused() if entry not in replaced]
    known = Known([*read_entries(path), *others])
    run.rows = [known.mark(row) for row in run.rows]
    return known


def _describe_conventions(run: Run) -> None:
    """Stores their meanings, so that the run can be read without the judge that it had."""
    causes = {row.cause for row in run.rows if row.verdict == "convention"}
    if names := {name for cause in causes for name in cause.split("+")} - run.conventions.keys():
        from conformance.judge.conventions import meaning
        from conformance.ops.conventions import CHOICES

        choices = {name: c.name for c in CHOICES.values() for name in c.conventions}
        for name in sorted(names):
            run.conventions[name] = {"choice": choices.get(name, name), "meaning": meaning(name)}


def _remember_selectors(run: Run, options: argparse.Namespace) -> None:
    """The options that name each target again, for the commands that the page shows."""
    given = list(dict.fromkeys(getattr(options, "target", ())))
    # A target given as file.py:Class goes by the name that its adapter gave.
    located = [name for name in run.targets if name not in given]
    specs = dict(zip(located, (spec for spec in given if ":" in spec), strict=False))
    config = ["--config", str(options.config)] if getattr(options, "config", None) else []
    for name in run.targets:
        run.selectors.setdefault(name, ["--target", specs.get(name, name), *config])


def _write_ci_files(run: Run, options: argparse.Namespace) -> None:
    if options.junit:
        from conformance.reports import junit

        folder.write_file("--junit", options.junit, junit.of_run(run, strict=options.strict))
    if options.markdown:
        from conformance.reports import markdown

        folder.write_file("--markdown", options.markdown, markdown.of_run(run))
