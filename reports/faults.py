"""Discrepancies grouped into faults, and ranked."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from conformance.results import Row

# A wrong number does its harm unseen; lost precision is the least of them.
GRAVEST_FIRST = ("wrong", "crash", "timeout", "error", "imprecise")


class Fault(NamedTuple):
    """The rows that share a target, operator, kind, route, verdict and cause, and are all new or
    all known.
    """

    example: Row  # on ordinary inputs if any is, and with the largest error
    rows: list[Row]

    @property
    def cases(self) -> int:
        return len({row.case for row in self.rows})


def faults(rows: Iterable[Row]) -> list[Fault]:
    """New before known, ordinary inputs before extreme ones, then the gravest and the widest."""
    groups = defaultdict(list)
    for row in rows:
        if row.verdict in GRAVEST_FIRST:
            key = row.known, row.target, row.op, row.kind, row.route, row.verdict, row.cause
            groups[key].append(row)
    found = [
        Fault(max(group, key=lambda row: (row.ordinary, row.error)), group)
        for group in groups.values()
    ]
    return sorted(found, key=_rank)


def _rank(fault: Fault) -> tuple[int, ...]:
    row = fault.example
    return (
        row.known,
        not row.ordinary,
        row.kind == "second-gradient",  # few programs take one
        GRAVEST_FIRST.index(row.verdict),
        row.route != "native",
        -len(fault.rows),
    )
