"""Spreading batches of cases over processes, each of which has its own workers."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from multiprocessing.connection import Connection, wait
from typing import Any, cast

from conformance.errors import BadInput
from conformance.runner.checker import Checker
from conformance.runner.cluster import on_cluster
from conformance.runner.lifetime import die_with_parent
from conformance.runner.outcomes import Checked
from conformance.runner.serve import Greeting
from conformance.runner.targets import Target
from conformance.suites.case import Case

# None once the frameworks are loading; then what each target is; then each case, in any order.
Event = dict[str, Greeting] | Checked | None

_LARGEST_BATCH = 64
_CASES_PER_JOB = 16  # fewer do not repay loading each framework again


def default_jobs() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cores, 8)  # each job holds a copy of every framework


def batches(cases: Sequence[Case], jobs: int) -> Iterator[Sequence[Case]]:
    """Runs of neighbouring cases, which tend to share programs; shorter towards the end."""
    start = 0
    while start < len(cases):
        # A file's cases may be of any size, and a whole batch is in memory at once.
        most = 8 if cases[start].file or cases[start].published else _LARGEST_BATCH
        size = min(most, max((len(cases) - start) // (2 * jobs), 1))
        yield cases[start : start + size]
        start += size


def check_all(
    cases: Sequence[Case],
    targets: Sequence[Target],
    timeout: float,
    jobs: int | None,
    scheduler: str | None = None,
) -> Generator[Event]:
    if scheduler and cases:
        yield from on_cluster(scheduler, partial(batches, cases), targets, timeout)
        return
    jobs = min(jobs or min(default_jobs(), -(-len(cases) // _CASES_PER_JOB)), len(cases))
    if jobs > 1:
        yield from _in_parallel(batches(cases, jobs), targets, timeout, jobs)
        return
    with Checker(targets, timeout) as checker:
        yield None
        yield checker.greetings()
        for batch in batches(cases, 1):
            yield from checker.check(batch)


def _in_parallel(
    work: Iterator[Sequence[Case]], targets: Sequence[Target], timeout: float, jobs: int
) -> Iterator[Event]:
    context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    lanes: dict[Any, Any] = {}
    try:
        for _ in range(jobs):
            ours, theirs = context.Pipe()
            lanes[ours] = context.Process(
                target=_lane, args=(theirs, targets, timeout, os.getpid())
            )
            lanes[ours].start()
            theirs.close()
        yield None
        busy = set(lanes)
        while busy:
            for connection in cast(list[Connection], wait(busy)):
                try:
                    message = connection.recv()
                except EOFError, OSError:
                    raise BadInput(
                        "a judging process died, perhaps out of memory; try --jobs 1"
                    ) from None
                if isinstance(message, BadInput):
                    raise message
                if message is not None:
                    yield message
                elif batch := next(work, None):
                    connection.send(batch)
                else:
                    busy.remove(connection)
    finally:
        for lane in lanes.values():
            lane.terminate()
        for lane in lanes.values():
            lane.join(5)
            lane.kill()


def _lane(connection: Connection, targets: Sequence[Target], timeout: float, parent: int) -> None:
    """Sends None to ask for a batch. The parent ends it, also on Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    die_with_parent(parent)
    try:
        with Checker(targets, timeout) as checker:
            connection.send(checker.greetings())
            while True:
                connection.send(None)
                for checked in checker.check(connection.recv()):
                    connection.send(checked)
    except BadInput as error:
        connection.send(BadInput(str(error)))
