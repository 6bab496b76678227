"""Operators that compare elements along an axis: extremes, sorting and searching."""

import math
from typing import Any, Literal

import numpy as np

from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.movement import ordered
from conformance.dtypes import FORMATS, NUMBERS, NUMPY, Array
from conformance.ops.axes import (
    Axes,
    along,
    as_rows,
    axes_of,
    axis_of,
    count_along,
    from_rows,
    kept,
    reduced,
    reshaped,
)
from conformance.ops.conventions import Choice
from conformance.ops.marks import undefined
from conformance.ops.operator import composite, primitive, require
from conformance.ops.samples import RANKED, edge, main
from conformance.ops.tracing import Tensor, xp
from conformance.program import Spec

_RANKS: dict[str, Any] = {"dtypes": NUMBERS, "domains": (RANKED,)}


def lowest(dtype: str) -> float:
    return -math.inf if dtype in FORMATS else int(np.iinfo(NUMPY[dtype]).min)


class Winners:
    """How the elements that tie for an extreme share its gradient."""

    def __init__(self, name: str) -> None:
        self._choice = Choice(
            name,
            {
                "split": "Tied elements share the gradient equally.",
                "first": "The first of the tied elements gets the whole gradient.",
                "last": "The last of the tied elements gets the whole gradient.",
            },
        )

    def shares(self, x: Tensor, best: Tensor, axis: Axes, among: Tensor | None = None) -> Any:
        hit = xp.equal(x, kept(best, x, axis))
        ones = xp.astype(hit if among is None else hit & among, dtype="int32")
        count = xp.sum(ones, axis=axis, keepdims=True)
        option = self._choice.pick(count > 1)
        if option == "split":
            # Under a doubt about who wins, the count could be 0 and the share unbounded.
            shared = xp.astype(ones, dtype=x.dtype) / xp.maximum(xp.astype(count, dtype=x.dtype), 1)
            return xp.where(xp.equal(ones, 0), 0, shared)
        rank = from_rows(xp.cumulative_sum(as_rows(ones, axis), axis=-1), x.shape, axis)
        chosen = xp.equal(ones, 1) & xp.equal(rank, 1 if option == "first" else count)
        return xp.astype(chosen, dtype=x.dtype)


def _extreme_spec(x: Tensor, *, axis: Axes, keepdims: bool) -> Spec:
    require(count_along(x.shape, axis), f"an empty axis of {x} has no extreme")
    return reduced(x.shape, axis, keepdims), x.dtype


def _extreme(name: str) -> dict[str, Any]:
    winners = Winners(f"{name}-ties")

    def derivative(g: Tensor, y: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Any:
        return kept(g, x, axis) * winners.shares(x, xp.stop_gradient(y), axis)

    two_axes = edge("two-axes", (3, 4, 7), axis=(0, 2), keepdims=True)
    return {**_RANKS, "derivative": derivative, "samples": [*_ROWS, two_axes]}


_ROWS = [
    main("last-axis", (5, 33), axis=-1),
    edge("first-axis", (7, 16), axis=0, keepdims=True),
    edge("all", (67,)),
    edge("length1", (4, 1), axis=1),
    edge("no-rows", (0, 4), axis=1),
]


@primitive(_extreme_spec, ordered, **_extreme("max"))
def max_(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return x.max(axes_of(x.ndim, axis), keepdims=keepdims)  # type: ignore[call-overload]


@primitive(_extreme_spec, ordered, **_extreme("min"))
def min_(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return x.min(axes_of(x.ndim, axis), keepdims=keepdims)  # type: ignore[call-overload]


def _unordered(x: Ball, axis: int | None, keepdims: bool) -> Any:
    """No specification gives NaN a place in the order."""
    return False if x.finite else (np.isnan(x.mid) | x.unknown).any(axis, keepdims=keepdims)  # type: ignore[call-overload]


def _position(step: Step, evaluate: Evaluate, x: Ball, *, axis: int | None, keepdims: bool) -> Ball:
    y = evaluate(x.mid, axis=axis, keepdims=keepdims)
    rad = None
    if x.rad is not None:
        best = evaluate(x.mid, axis=axis, keepdims=True)
        places = (
            np.arange(x.mid.size).reshape(x.mid.shape)
            if axis is None
            else np.indices(x.mid.shape)[axis]
        )
        gap = np.abs(x.mid * 1.0 - np.sum(np.where(places == best, x.mid, 0), axis, keepdims=True))
        slack = x.rad + np.sum(np.where(places == best, x.rad, 0), axis, keepdims=True)
        rivals = (gap <= slack) & (slack > 0)
        rad = np.where(rivals, np.abs(places - best), 0.0).max(axis, keepdims=keepdims)  # type: ignore[call-overload]
    return Ball(y, rad, finite=True, stored=True).unknown_where(_unordered(x, axis, keepdims))


def _position_spec(x: Tensor, *, axis: int | None, keepdims: bool) -> Spec:
    return _extreme_spec(x, axis=axis, keepdims=keepdims)[0], "int64"


@primitive(_position_spec, _position, samples=_ROWS, **_RANKS)
def argmax(x: Array, *, axis: int | None = None, keepdims: bool = False) -> Any:
    return np.argmax(x, axis, keepdims=keepdims)  # type: ignore[call-overload]


@primitive(_position_spec, _position, samples=_ROWS, **_RANKS)
def argmin(x: Array, *, axis: int | None = None, keepdims: bool = False) -> Any:
    return np.argmin(x, axis, keepdims=keepdims)  # type: ignore[call-overload]


def _ranking(
    step: Step, evaluate: Evaluate, x: Ball, *, axis: int, descending: bool, stable: bool
) -> Ball:
    order = evaluate(x.mid, axis=axis, descending=descending, stable=stable)
    rad = None
    if (x.rad is not None or not stable) and x.mid.size:
        values, radii = (np.take_along_axis(v, order, axis) for v in (x.mid, x.radius))
        slack = radii + radii.max(axis, keepdims=True)
        gap = np.abs(np.diff(values * 1.0, axis=axis))
        close = np.zeros(order.shape, bool)
        for side in (slice(1, None), slice(None, -1)):
            part = (slice(None),) * (axis % order.ndim) + (side,)
            close[part] |= ~(gap > slack[part]) & ((slack[part] > 0) | (not stable))
        rad = np.where(close, float(order.shape[axis]), 0.0)
    return Ball(order, rad, finite=True, stored=True).unknown_where(_unordered(x, axis, True))


def _sort_spec(x: Tensor, *, axis: int, descending: bool, stable: bool) -> Spec:
    axis_of(x.ndim, axis)
    return x.spec


_SORTS = [
    main("last-axis", (3, 33)),
    edge("descending", (67,), descending=True),
    edge("first-axis", (7, 4), axis=0),
    edge("length1", (3, 1)),
    edge("empty", (2, 0)),
]


@primitive(
    lambda x, **attrs: (_sort_spec(x, **attrs)[0], "int64"),
    _ranking,
    samples=_SORTS,
    **_RANKS,
)
def argsort(x: Array, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Any:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def _sorted(step: Step, evaluate: Evaluate, x: Ball, **attrs: Any) -> Ball:
    return ordered(step, evaluate, x, **attrs).unknown_where(_unordered(x, attrs["axis"], True))


@primitive(_sort_spec, _sorted, samples=_SORTS, **_RANKS)
def sort(x: Array, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    return np.flip(np.sort(x, axis), axis) if descending else np.sort(x, axis)


def _tied(ranked: Tensor, axis: int) -> Any:
    length = ranked.shape[axis]
    return xp.equal(along(ranked, axis, 0, max(length - 1, 0)), along(ranked, axis, 1, length))


_SORT_TIES = Choice(
    "sort-ties",
    {
        "stable": "Equal elements take their gradients in the order that they came in.",
        "reversed": "Equal elements take their gradients in the opposite order.",
    },
)


@sort.composed
def _(x: Tensor, *, axis: int, descending: bool, stable: bool) -> Any:
    ranked, along_axis = sort(x, axis=axis), axis_of(x.ndim, axis)
    if _SORT_TIES.pick(_tied(ranked, along_axis)) == "stable":
        order = argsort(x, axis=axis, descending=descending, stable=stable)
    else:
        order = xp.flip(argsort(x, axis=axis, descending=not descending, stable=stable), axis=axis)
    return xp.take_along_axis(x, order, axis=axis)


_TOP_K_TIES = Choice(
    "top_k-ties",
    {
        "first": "Of equal elements, the one with the lowest index comes first.",
        "last": "Of equal elements, the one with the highest index comes first.",
        "unordered": "Equal elements come in no fixed order.",
    },
)


@composite(
    **_RANKS,
    several_results=True,
    samples=[
        main("k5", (3, 33), k=5),
        edge("all", (7,), k=7),
        edge("first-axis", (7, 4), k=2, axis=0),
        edge("k1", (2, 67), k=1),
    ],
)
def top_k(x: Tensor, *, k: int, axis: int = -1) -> Any:
    axis = axis_of(x.ndim, axis)
    length = x.shape[axis]
    require(0 <= k <= length, f"k = {k} does not fit axis {axis} of {x}")
    values = sort(x, axis=axis, descending=True)
    option = _TOP_K_TIES.pick(_tied(values, axis))
    if option == "last":
        order = xp.flip(argsort(x, axis=axis), axis=axis)
    else:
        order = argsort(x, axis=axis, descending=True, stable=option == "first")
    return along(values, axis, 0, k), along(order, axis, 0, k)


@top_k.differentiated
def _(g: Any, y: Any, x: Tensor, *, k: int, axis: int) -> Any:
    axis = axis_of(x.ndim, axis)
    hot = xp.one_hot(as_rows(y[1], axis), depth=x.shape[axis], dtype=x.dtype)
    rows = as_rows(g[0], axis)
    return from_rows(xp.sum(reshaped(rows, (*rows.shape, 1)) * hot, axis=-2), x.shape, axis)


_EDGES = np.array([0.0, 1, 1, 1, 2, 3, 7])


@composite(
    dtypes=NUMBERS,
    samples=[main("left", _EDGES, (33,)), edge("right", _EDGES, (3, 7), side="right")],
)
def searchsorted(x1: Tensor, x2: Tensor, *, side: Literal["left", "right"] = "left") -> Any:
    require(x1.ndim == 1, f"the sorted tensor must be a vector, not {x1}")
    sought = reshaped(x2, (*x2.shape, 1))
    y = xp.count_nonzero(x1 < sought if side == "left" else x1 <= sought, axis=-1)
    ascending = xp.all(along(x1, 0, 0, max(x1.size - 1, 0)) <= along(x1, 0, 1, x1.size))
    return undefined(y, ~ascending | xp.not_equal(x2, x2))
