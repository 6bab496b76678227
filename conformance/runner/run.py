"""A whole run: cases in, a `Run` out."""

import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from conformance import __version__
from conformance.adapter.registry import REFERENCE
from conformance.adapters.support import known_file
from conformance.known import Known, read_entries
from conformance.results import Row, Run
from conformance.runner.journal import Journal
from conformance.runner.outcomes import Checked
from conformance.runner.pool import check_all
from conformance.runner.serve import Greeting
from conformance.runner.targets import Target
from conformance.suites.case import Case


def add_shipped_entries(known: Known, greetings: Mapping[str, Greeting]) -> None:
    known.add(read_entries(known_file(REFERENCE), REFERENCE))
    for name, greeting in greetings.items():
        if greeting.known:
            known.add(read_entries(Path(greeting.known), name))


def run_cases(
    cases: Sequence[Case],
    targets: Sequence[Target],
    known: Known,
    *,
    timeout: float,
    jobs: int | None = None,
    scheduler: str | None = None,
    journal: Journal | None = None,
    while_loading: Callable[[], None] = lambda: None,
    on_case: Callable[[Sequence[Row]], None] = lambda rows: None,
) -> Run:
    """After Ctrl-C, returns what was finished."""
    run = Run(about=about_this_machine())
    started = time.monotonic()
    resumed = journal.finished(cases) if journal else []
    waiting = {case.id: case for case in cases}
    for checked in resumed:
        del waiting[checked.case]
    finished: dict[str, list[Row]] = {}

    def keep(checked: Checked) -> None:
        if checked.exhibit:
            run.exhibits[checked.case] = checked.exhibit
        finished[checked.case] = [known.mark(row) for row in checked.rows]
        on_case(finished[checked.case])

    try:
        with closing(check_all([*waiting.values()], targets, timeout, jobs, scheduler)) as events:
            for event in events:
                if isinstance(event, Checked):
                    keep(event)
                    if journal:
                        journal.add(waiting[event.case], event)
                elif event is None:
                    while_loading()
                elif not run.targets:
                    add_shipped_entries(known, event)
                    run.targets = _about_targets(targets, event)
                    if journal:
                        journal.begin(run.targets)
                    for checked in resumed:
                        keep(checked)
    except KeyboardInterrupt:
        run.interrupted = True
    run.rows = [row for case in cases for row in finished.get(case.id, ())]
    run.about.update(timeout=timeout, seconds=round(time.monotonic() - started, 1))
    return run


def _about_targets(
    targets: Sequence[Target], greetings: Mapping[str, Greeting]
) -> dict[str, dict[str, Any]]:
    versions = {
        "tensor-conformance": __version__,
        **{name: version(name) for name in ("numpy", "scipy")},
    }
    own = {
        t.name: {"adapter": t.name, "versions": versions, "settings": {}}
        for t in targets
        if not t.location
    }
    return {**own, **{name: greeting.about for name, greeting in greetings.items()}}


def about_this_machine() -> dict[str, Any]:
    return {
        "tensor-conformance": __version__,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cpu": _cpu(),
        "cores": os.cpu_count(),
    }


def _cpu() -> str:
    """Its model and widest vectors, since they decide which kernels a framework picks."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().split("\n\n")[0].splitlines() if info.exists() else []
    fields = {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)
    }
    flags = fields.get("flags", fields.get("Features", "")).split()
    notable = ("avx2", "avx512f", "avx512_bf16", "avx512_fp16", "amx_tile", "asimd", "sve", "bf16")
    model = fields.get("model name") or platform.processor() or platform.machine()
    return " ".join([model, *(flag for flag in notable if flag in flags)])
