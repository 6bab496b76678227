"""Running batches on a Dask cluster, with the same checker as the local pool."""

import contextlib
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from conformance.errors import BadInput
from conformance.runner.checker import Checker
from conformance.runner.outcomes import Checked
from conformance.runner.serve import Greeting
from conformance.runner.targets import Target
from conformance.suites.case import Case

Greetings = dict[str, Greeting]

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60

# On a Dask worker: each thread's checker, and the run that it belongs to.
_checkers: dict[int, tuple[str, Checker]] = {}


def _check(
    run: str, targets: Sequence[Target], timeout: float, batch: Sequence[Case]
) -> tuple[Greetings, list[Checked]] | BadInput:
    thread = threading.get_ident()
    if thread in _checkers and _checkers[thread][0] != run:  # its client was killed
        _checkers.pop(thread)[1].close()
    try:
        if thread not in _checkers:
            _checkers[thread] = run, Checker(targets, timeout)
        checker = _checkers[thread][1]
        return checker.greetings(), list(checker.check(batch))
    except BadInput as error:
        return BadInput(str(error))


def _finish(run: str) -> None:
    for thread, (owner, checker) in list(_checkers.items()):
        if owner == run:
            del _checkers[thread]
            checker.close()


def on_cluster(
    address: str,
    batches: Callable[[int], Iterator[Sequence[Case]]],
    targets: Sequence[Target],
    timeout: float,
) -> Iterator[Greetings | Checked]:
    """Dask runs a dead worker's batch again, and each batch's result is taken exactly once."""
    try:
        import distributed
    except ImportError:
        hint = 'in a clone of tensor-conformance, run: pip install ".[dask]"'
        raise BadInput(f"--scheduler needs Dask; {hint}") from None
    run = uuid.uuid4().hex
    with _connected(distributed, address) as client:
        threads = sum(client.nthreads().values())
        work = batches(threads)

        def submitted(count: int) -> list[Any]:
            return [
                client.submit(_check, run, targets, timeout, batch, pure=False)
                for batch in islice(work, count)
            ]

        first: Greetings | None = None
        futures = distributed.as_completed(submitted(2 * threads), loop=client.loop)
        try:
            for future in futures:
                futures.update(submitted(1))
                try:
                    result = future.result()
                except Exception as error:
                    raise BadInput(
                        f"--scheduler {address}: {type(error).__name__}: {error}"
                    ) from None
                if isinstance(result, BadInput):
                    raise result
                greetings, checked = result
                if first is None:
                    yield (first := greetings)
                for name, greeting in greetings.items():
                    if greeting.about != first[name].about:
                        both = f"{greeting.about} and {first[name].about}"
                        raise BadInput(f"target {name} differs between the workers: {both}")
                yield from checked
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be gone
                client.cancel(list(futures.futures))
                client.run(_finish, run, on_error="ignore")


def _connected(distributed: Any, address: str) -> Any:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"--scheduler {address}: {error}") from None
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise BadInput(f"--scheduler {address}: no worker joined in {_WORKER_SECONDS} s") from None
    return client
