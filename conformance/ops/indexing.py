"""Operators that read or write at positions given by another tensor."""

import math
from typing import Any

import numpy as np

from conformance import limits
from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.movement import gathered, moved
from conformance.bounds.sums import summed
from conformance.dtypes import BOOL, FLOATS, FORMATS, NUMBERS, ORDINARY, Array
from conformance.ops.axes import along, axis_of, reshaped, spread_to, with_length
from conformance.ops.casts import checked_dtype
from conformance.ops.conventions import Choice
from conformance.ops.marks import undefined
from conformance.ops.operator import broadcast_shapes, composite, primitive, require
from conformance.ops.ordering import Winners, lowest
from conformance.ops.samples import edge, indices, long, main
from conformance.ops.tracing import Tensor, full, table, xp, zeros_like
from conformance.program import DYNAMIC, Spec

_INT64 = ("int64",)
_INDEXED: dict[str, Any] = {"operand_dtypes": {"indices": _INT64}, "may_refuse": True}


def _usable(positions: Ball, length: int) -> tuple[Ball, bool]:
    """Positions counted from 0, and whether any was out of range or in doubt."""
    given = positions.mid
    valid = (given >= -length) & (given < length)
    safe = np.where(valid, given, 0) % max(length, 1)
    return Ball(safe, finite=True), bool(not valid.all() or positions.radius.any())


def _taking(step: Step, evaluate: Evaluate, x: Ball, indices: Ball, *, axis: int | None) -> Ball:
    axis = axis_of(x.mid.ndim, axis)
    positions, invalid = _usable(indices, x.mid.shape[axis])
    if invalid and not x.mid.shape[axis]:
        x = Ball.exact(np.zeros(with_length(x.mid.shape, axis, 1), x.mid.dtype))
    return gathered(step, evaluate, x, positions, axis=axis).unknown_where(invalid)


def _take_spec(x: Tensor, indices: Tensor, *, axis: int | None) -> Spec:
    return with_length(x.shape, axis_of(x.ndim, axis), *indices.shape), x.dtype


@primitive(
    _take_spec,
    _taking,
    dtypes=ORDINARY,
    samples=[
        main("repeated", (7, 4), indices([1, 0, 6, 1, 1]), axis=0),
        edge("matrix-indices", (3, 7), indices([[2, 0], [6, 2]]), axis=-1),
        edge("negative", (7,), indices([-1, -7, 3])),
        edge("rank0-index", (3, 4), indices(2), axis=1),
        edge("no-indices", (3, 4), indices([]), axis=0),
    ],
    **_INDEXED,
)
def take(x: Array, indices: Array, *, axis: int | None = None) -> Any:
    return np.take(x, indices, axis)


@take.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, indices: Tensor, *, axis: int | None) -> Any:
    require(DYNAMIC not in g.shape, "a tensor whose length depends on the data has no gradient")
    return scatter_add(zeros_like(x), indices, g, axis=axis_of(x.ndim, axis)), None


def _scatter_spec(x: Tensor, indices: Tensor, updates: Tensor, *, axis: int) -> Spec:
    shape = _take_spec(x, indices, axis=axis)[0]
    require(updates.shape == shape, f"updates must have shape {list(shape)}, not {updates}")
    return x.spec


def _added_up(terms: Array, positions: Array, *, axis: int, length: int) -> Array:
    before, after = math.prod(terms.shape[:axis]), math.prod(terms.shape[axis + 1 :])
    slots = (np.arange(before)[:, None, None] * length + positions[:, None]) * after + np.arange(
        after
    )
    total = np.zeros(before * length * after, terms.dtype)
    np.add.at(total, slots.ravel(), terms.ravel())
    return total.reshape(with_length(terms.shape, axis, length))


def _scattering(
    step: Step, evaluate: Evaluate, x: Ball, indices: Ball, updates: Ball, *, axis: int
) -> Ball:
    axis = axis_of(x.mid.ndim, axis)
    length = x.mid.shape[axis]
    positions, invalid = _usable(indices, length)
    if invalid:
        return x.unknown_where(True)
    shape = with_length(x.mid.shape, axis, positions.mid.size)
    terms = moved(step, lambda a, b: np.concatenate([a, b.reshape(shape)], axis), x, updates)
    slots = Ball(np.concatenate([np.arange(length), positions.mid.ravel()]), finite=True)
    return summed(step, _added_up, terms, slots, axis=axis, length=length)


@primitive(
    _scatter_spec,
    _scattering,
    dtypes=NUMBERS,
    derivative=lambda g, y, x, at, updates, axis: (g, None, take(g, at, axis=axis)),
    samples=[
        main("repeated", (7, 4), indices([1, 0, 6, 1, 1]), (5, 4)),
        edge("last-axis", (3, 7), indices([2, 2, 0]), (3, 3), axis=-1),
        edge("no-indices", (3, 4), indices([]), (0, 4)),
        long("one-slot", (2,), np.zeros(2049, "int64"), (2049,)),
    ],
    **_INDEXED,
)
def scatter_add(x: Array, indices: Array, updates: Array, *, axis: int = 0) -> Array:
    y = x.copy()
    places: Any = (slice(None),) * (axis % x.ndim) + (indices,)
    np.add.at(y, places, updates)
    return y


def _along_spec(x: Tensor, indices: Tensor, *, axis: int) -> Spec:
    require(x.ndim == indices.ndim, f"{x} and its indices {indices} differ in rank")
    axis = axis_of(x.ndim, axis)
    return broadcast_shapes(with_length(x.shape, axis, 1), indices.shape), x.dtype


@primitive(
    _along_spec,
    _taking,
    dtypes=ORDINARY,
    samples=[
        main("last-axis", (3, 7), indices([[6, 0], [2, 2], [1, 5]])),
        edge("first-axis", (4, 3), indices([[3, 0, 1], [3, 2, 1]]), axis=0),
        edge("negative", (2, 4), indices([[-1], [-4]])),
    ],
    **_INDEXED,
)
def take_along_axis(x: Array, indices: Array, *, axis: int = -1) -> Array:
    return np.take_along_axis(x, indices, axis)


def _from_zero(indices: Tensor, length: int) -> Any:
    marked = undefined(indices, (indices >= length) | (indices < -length))
    return xp.where(indices < 0, marked + length, marked)


@take_along_axis.composed
def _(x: Tensor, indices: Tensor, *, axis: int) -> Any:
    axis = axis_of(x.ndim, axis)
    stride = math.prod(x.shape[axis + 1 :])
    starts = np.arange(x.size).reshape(x.shape)[(slice(None),) * axis + (slice(1),)]
    flat = table(starts, "int64") + _from_zero(indices, x.shape[axis]) * stride
    return take(reshaped(x, (x.size,)), flat, axis=0)


@composite(
    dtypes=ORDINARY,
    samples=[
        main("elements", (4, 7), indices([[0, 6], [3, 1], [0, 6]])),
        edge("rows", (4, 3, 2), indices([[[3], [0]], [[1], [3]]])),
    ],
    **_INDEXED,
)
def gather_nd(x: Tensor, indices: Tensor) -> Any:
    require(indices.ndim and 0 < indices.shape[-1] <= x.ndim, f"{indices} cannot index {x}")
    *batch, depth = indices.shape
    flat: Any = 0
    for axis in range(depth):
        column = reshaped(along(indices, len(batch), axis, axis + 1), tuple(batch))
        flat = flat * x.shape[axis] + _from_zero(column, x.shape[axis])
    return take(reshaped(x, (math.prod(x.shape[:depth]), *x.shape[depth:])), flat, axis=0)


def _members(ids: Tensor, count: int) -> Tensor:
    """For each id, which of range(count) it is, along a new last axis."""
    limits.check_shape((*ids.shape, count))
    result: Tensor = xp.equal(reshaped(ids, (*ids.shape, 1)), table(np.arange(count), "int64"))
    return result


@composite(
    dtypes=_INT64,
    may_refuse=True,
    samples=[
        edge("vector", indices([0, 6, 2, 2]), depth=7),
        edge("matrix", indices([[1, 0], [2, 1]]), depth=3, dtype="int32"),
        edge("rank0", indices(1), depth=2, dtype="float16"),
    ],
)
def one_hot(indices: Tensor, *, depth: int, dtype: str = "float32") -> Tensor:
    hot = xp.astype(_members(indices, depth), dtype=checked_dtype(dtype))
    return undefined(hot, reshaped((indices < 0) | (indices >= depth), (*indices.shape, 1)))


_SEGMENTED: dict[str, Any] = {"dtypes": NUMBERS, "operand_dtypes": {"ids": _INT64}}
_SEGMENTS = [
    main("unsorted", (7, 4), indices([2, 0, 2, 1, 0, 2, 2]), segments=3),
    edge("empty-segment", (4,), indices([0, 0, 3, 1]), segments=5),
]


def _segment_ids(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    require(ids.ndim == 1 and ids.shape == x.shape[:1], f"needs an id for each row of {x}")
    return undefined(ids, (ids < 0) | (ids >= segments))


@composite(
    samples=[*_SEGMENTS, long("n2049", (2049,), np.zeros(2049, "int64"), segments=1)], **_SEGMENTED
)
def segment_sum(x: Tensor, ids: Tensor, *, segments: int) -> Any:
    totals = full(0, x.dtype, (segments, *x.shape[1:]))
    return scatter_add(totals, _segment_ids(x, ids, segments), x, axis=0)


_EMPTY_SEGMENT = Choice(
    "empty-segment",
    {
        "infinite": "The maximum of an empty segment is minus infinity.",
        "lowest": "The maximum of an empty segment is the lowest finite number.",
    },
)
_SEGMENT_WINNERS = Winners("segment_max-ties")


def _by_segment(x: Tensor, ids: Tensor, segments: int) -> tuple[Tensor, Tensor]:
    ones = (1,) * (x.ndim - 1)
    member = _members(_segment_ids(x, ids, segments), segments)
    member = reshaped(member, (*member.shape, *ones))
    spread = xp.where(member, reshaped(x, (x.shape[0], 1, *x.shape[1:])), lowest(x.dtype))
    return spread, member


@composite(samples=_SEGMENTS, **_SEGMENTED)
def segment_max(x: Tensor, ids: Tensor, *, segments: int) -> Any:
    spread, member = _by_segment(x, ids, segments)
    y, empty = xp.max(spread, axis=0), ~xp.any(member, axis=0)
    if x.dtype in FLOATS and _EMPTY_SEGMENT.pick(empty) == "lowest":
        return xp.where(empty, -FORMATS[x.dtype].largest, y)
    return y


@segment_max.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, ids: Tensor, *, segments: int) -> Any:
    spread, member = _by_segment(x, ids, segments)
    shares = xp.sum(xp.where(member, _SEGMENT_WINNERS.shares(spread, y, 0, member), 0), axis=1)
    return take(g, ids, axis=0) * shares, None


def _true_positions(step: Step, evaluate: Evaluate, x: Ball) -> Ball:
    return Ball(evaluate(x.mid), finite=True, stored=True).unknown_where(x.radius.any())


@primitive(lambda x: ((DYNAMIC,), "int64"), _true_positions, dtypes=BOOL, public=False)
def true_positions(x: Array) -> Array:
    return np.flatnonzero(x)


@composite(
    dtypes=("int32", "int64", "float32", "float64"),
    several_results=True,
    checked_order=0,
    samples=[
        edge("some-left", np.array([3.0, 1, 4, 1, 5, 9, 2]), np.array([1.0, 9, 7])),
        edge("none-left", np.array([2.0, 2]), np.array([2.0])),
        edge("nothing-removed", np.array([2.0, 1]), np.zeros(0)),
    ],
)
def list_diff(x: Tensor, y: Tensor) -> Any:
    require(x.ndim == y.ndim == 1, f"needs two vectors, not {x} and {y}")
    pairs = xp.equal(spread_to(reshaped(x, (x.size, 1)), (x.size, y.size)), y)
    positions = true_positions(~xp.any(pairs, axis=1))
    return take(x, positions, axis=0), positions
