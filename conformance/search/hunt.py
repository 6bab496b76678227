"""The search itself: generated cases go through the runner, and each new fault is kept once."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

from conformance.known import Known
from conformance.ops import PUBLIC
from conformance.results import Run
from conformance.runner.outcomes import Checked
from conformance.runner.pool import check_all
from conformance.runner.run import about_this_machine, add_shipped_entries
from conformance.runner.targets import Target
from conformance.search.generate import Generator, Scope
from conformance.search.ledger import Ledger
from conformance.search.sketch import Sketch
from conformance.search.triage import SHRINK_SECONDS, SUITE, Fault, Triage, case_of, gravest
from conformance.suites.case import Case

_LEAST_SHRINK_SECONDS = 5.0  # for a fault that turns up as the time runs out


@dataclass(frozen=True)
class Plan:
    seed: int
    seconds: float | None
    cases: int | None
    ops: Sequence[str] = ()
    dtypes: Sequence[str] = ()
    size: int | None = None
    timeout: float = 60
    jobs: int | None = None
    scheduler: str | None = None


class Stream(Sequence[Case]):
    """Cases that are generated when first asked for, and kept only until they are taken."""

    def __init__(self, sketches: Iterator[Sketch], seed: int, length: int) -> None:
        self._sketches, self._seed, self._length = sketches, seed, length
        self._made = 0
        self._waiting: dict[int, Case] = {}

    def __len__(self) -> int:
        return self._length

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...
    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        wanted = range(self._length)[index]
        if isinstance(wanted, range):
            return [self[number] for number in wanted]
        while self._made <= wanted:
            sketch = next(self._sketches)
            name = f"{SUITE}/seed-{self._seed}/{self._made}"
            case = case_of(name, sketch.contents(), "+".join(sketch.ops), sketch.dtype)
            self._waiting[self._made] = case
            self._made += 1
        return self._waiting[wanted]

    def take(self, name: str) -> Case:
        return self._waiting.pop(_number(name))


def _number(name: str) -> int:
    return int(name.rpartition("/")[2])


def hunt(
    plan: Plan,
    targets: Sequence[Target],
    known: Known,
    out: Path,
    on_case: Callable[[int, int], None] = lambda cases, findings: None,
) -> tuple[Run, list[Path]]:
    """The run and the files of its findings. After Ctrl-C, returns what was finished.

    A case with a discrepancy has no rows of its own: the finding that it was traced to has one.
    """
    run = Run(about=about_this_machine())
    ledger, plain, done, started = Ledger(run, known, out), [], 0, time.monotonic()
    try:
        with ExitStack() as stack:
            starting = [stack.enter_context(Triage(target, plan.timeout)) for target in targets]
            triages = {name: x for x in starting for name in x.checker.greetings()}
            greetings = {name: x.checker.greetings()[name] for name, x in triages.items()}
            add_shipped_entries(known, greetings)
            run.targets = {name: greeting.about for name, greeting in greetings.items()}
            # Composed operators would only test the same few kernels again.
            native = PUBLIC.keys() & {op for x in greetings.values() for op in x.abilities.ops}
            ops = sorted(set(plan.ops or native))
            generator = Generator(Scope(plan.seed, ops, plan.dtypes, plan.size))
            cases = Stream(iter(generator), plan.seed, plan.cases or sys.maxsize)
            events = check_all(cases, targets, plan.timeout, plan.jobs, plan.scheduler)
            for event in stack.enter_context(closing(events)):
                if not isinstance(event, Checked):
                    started = started if done else time.monotonic()
                    continue
                contents, done = cases.take(event.case).build(), done + 1
                end = started + (plan.seconds or float("inf"))
                for name, triage in triages.items():
                    rows = [row for row in event.rows if row.target == name]
                    if row := gravest(rows):
                        left = max(end - time.monotonic(), _LEAST_SHRINK_SECONDS)
                        fault = Fault(contents, row, exhibit=event.exhibit)
                        ledger.add(triage, fault, min(left, SHRINK_SECONDS))
                    else:
                        plain += rows
                on_case(done, len(ledger.files))
                if time.monotonic() > end:
                    break
    except KeyboardInterrupt:
        run.interrupted = True
    run.rows += sorted(plain, key=lambda row: _number(row.case))
    search: dict[str, Any] = {"seed": plan.seed, "cases": done, **ledger.counts}
    seconds = round(time.monotonic() - started, 1)
    run.about.update(timeout=plan.timeout, seconds=seconds, search=search)
    return run, ledger.files
