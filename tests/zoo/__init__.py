"""Kernels that are subtly wrong, and kernels that are right in unusual ways.

They are written in NumPy and share no code with the reference. `shelves` packs them into
adapters, one kernel of an operator to each.
"""

from collections import Counter
from itertools import count, takewhile

from conformance.adapter.registry import Location
from conformance.known import Known
from conformance.runner.run import run_cases
from conformance.runner.targets import Target
from conformance.suites.operators import cases
from zoo.right import RIGHT
from zoo.tape import Shelf
from zoo.wrong import WRONG


def shelves(kernels):
    seen, places = Counter(), {}
    for kernel in kernels:
        places[kernel] = seen[kernel.op]
        seen[kernel.op] += 1
    return list(takewhile(bool, ([k for k in kernels if places[k] == n] for n in count())))


SHELVES = shelves([*WRONG, *RIGHT])


class Zoo(Shelf):
    name = "zoo"

    def __init__(self, shelf):
        super().__init__(SHELVES[shelf])


def cases_for(kernel):
    return list(cases([kernel.op], kernel.dtypes))


def rows_by_kernel():
    """What the suite `operators` says of each kernel."""
    found = {}
    for number, shelf in enumerate(SHELVES):
        target = Target("zoo", Location("zoo", "Zoo"), options={"shelf": number})
        selected = [case for kernel in shelf for case in cases_for(kernel)]
        rows = run_cases(selected, [target], Known(), timeout=60, jobs=1).rows
        found.update((kernel, [row for row in rows if row.op == kernel.op]) for kernel in shelf)
    return found
