"""Splitting a selection of cases for a CI matrix."""

import zlib
from collections.abc import Sequence

from conformance.suites.case import Case


def positions_of(cases: Sequence[Case], shard: int, shards: int) -> list[int]:
    """Where a shard's cases, counted from shard 1, are in the selection.

    Cases are put in the order of a hash and cut into equal parts. So slow families are spread out,
    and a new case moves few others. Generated cases that share a program share a hash.
    """

    def key(position: int) -> tuple[int, str]:
        name = cases[position].id
        family = name.rpartition("/")[0] if name.count("/") > 3 else name
        return zlib.crc32(family.encode()), name

    order = sorted(range(len(cases)), key=key)
    return sorted(order[(shard - 1) * len(order) // shards : shard * len(order) // shards])
