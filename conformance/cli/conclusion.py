"""The end of every command that judges: the reports, the summary and the exit status."""

import shlex
import signal
import sys
from pathlib import Path

from conformance.cli.main import INTERRUPTED
from conformance.errors import BadInput
from conformance.reports import folder, terminal
from conformance.results import NOT_JUDGED, Run


def conclude(run: Run, out: Path) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C would lose the results
    run.about.setdefault("command", shlex.join(["conformance", *sys.argv[1:]]))
    judged = any(row.verdict not in NOT_JUDGED for row in run.rows)
    print(terminal.summary(run))
    # A run that judged nothing has failed, and must not replace one that did.
    if judged or (run.rows and not folder.holds_report(out)):
        print(f"Report: {folder.write(run, out)}")
    if run.interrupted:
        return INTERRUPTED
    if not judged:
        raise BadInput(f"nothing was judged: {terminal.why_not_judged(run)}")
    return int(any(row.is_new for row in run.rows))
