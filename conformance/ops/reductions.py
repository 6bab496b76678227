"""Sums, products and statistics along axes."""

import math
from functools import partial
from typing import Any

import numpy as np

from conformance import limits
from conformance.bounds import allowances
from conformance.bounds.sums import multiplied, summed
from conformance.dtypes import HALVES, NUMBERS, ORDINARY, Array
from conformance.ops.axes import (
    Axes,
    along,
    as_rows,
    axis_of,
    count_along,
    from_rows,
    kept,
    reduced,
    reshaped,
    spread_to,
    with_length,
)
from conformance.ops.conventions import Choice, NoSlope, slope_from_output
from conformance.ops.marks import gradient_leeway, leeway, no_slope, rescaled, restored
from conformance.ops.operator import composite, primitive
from conformance.ops.samples import Domain, edge, long, main
from conformance.ops.shapes import filled
from conformance.ops.tracing import Tensor, full, table, xp
from conformance.program import Spec

_SHAPES = [
    main("last-axis", (5, 33), axis=-1),
    edge("first-axis", (7, 16), axis=0, keepdims=True),
    edge("two-axes", (3, 4, 7), axis=(0, -1)),
    edge("all", (67,)),
    edge("length1", (4, 1), axis=1),
    edge("length2", (4, 2), axis=1),
    edge("rank0", ()),
    edge("empty-axis", (3, 0), axis=1),
    edge("no-rows", (0, 4), axis=1),
]
# Past these lengths bfloat16 and float16 stop counting, and float16 overflows.
LONG_ROWS = [
    long("n257", (2, 257), axis=-1),
    long("n2049-strided", (2049, 2), axis=0),
    long("n66000", (66000,), axis=0).only(("float32", *HALVES)),
]
_REDUCTIONS = _SHAPES + LONG_ROWS


def _reduction_spec(x: Tensor, *, axis: Axes, keepdims: bool) -> Spec:
    return reduced(x.shape, axis, keepdims), x.dtype


@primitive(
    _reduction_spec,
    summed,
    dtypes=NUMBERS,
    derivative=lambda g, y, x, axis, keepdims: spread_to(kept(g, x, axis), x.shape),
    samples=_REDUCTIONS,
)
def sum_(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return x.sum(axis, x.dtype, keepdims=keepdims)  # type: ignore[call-overload]


# Kernels take the gradient of a product as g * y / x, even where that cancels exactly.
_BY_DIVISION = allowances.REWRITE + allowances.DIVIDE_OR_ROOT
_FACTORS = (Domain(usual=(-1.6, 1.6), integers=(-2, 2)),)


@primitive(
    _reduction_spec,
    partial(multiplied, tally=sum_.declaration),
    dtypes=NUMBERS,
    domains=_FACTORS,
    samples=[main("last-axis", (5, 7), axis=-1), *_SHAPES[1:]],
)
def prod(x: Array, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return x.prod(axis, x.dtype, keepdims=keepdims)  # type: ignore[call-overload]


@prod.composed
def _(x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    # By pairs, so that derivatives of any order need no division by an element.
    rows = as_rows(gradient_leeway(x, _BY_DIVISION), axis)
    last = rows.ndim - 1
    while (n := rows.shape[last]) != 1:
        rows = filled(rows, last, 0, n % 2 if n else 2, 1)
        half = rows.shape[last] // 2
        rows = along(rows, last, 0, half) * along(rows, last, half, 2 * half)
    return reshaped(rows, reduced(x.shape, axis, keepdims))


def _cumulative_spec(x: Tensor, *, axis: int | None, include_initial: bool) -> Spec:
    axis = axis_of(x.ndim, axis)
    return with_length(x.shape, axis, x.shape[axis] + include_initial), x.dtype


_RUNNING = [
    main("last-axis", (3, 16), axis=-1),
    edge("first-axis", (7, 4), axis=0),
    edge("n33", (33,), axis=0),
    edge("length1", (3, 1), axis=1),
    edge("empty", (2, 0), axis=1),
]
_WITH_INITIAL = edge("initial", (2, 7), axis=1, include_initial=True)


@primitive(
    _cumulative_spec, summed, dtypes=NUMBERS, samples=[*_RUNNING, _WITH_INITIAL, *LONG_ROWS[:2]]
)
def cumulative_sum(x: Array, *, axis: int | None = None, include_initial: bool = False) -> Any:
    return np.cumulative_sum(x, axis=axis, dtype=x.dtype, include_initial=include_initial)


@cumulative_sum.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, *, axis: int | None, include_initial: bool) -> Any:
    axis = axis_of(x.ndim, axis)
    g = along(g, axis, 1, g.shape[axis]) if include_initial else g
    return xp.flip(cumulative_sum(xp.flip(g, axis=axis), axis=axis), axis=axis)


@primitive(
    _cumulative_spec,
    partial(multiplied, tally=cumulative_sum.declaration),
    dtypes=NUMBERS,
    domains=_FACTORS,
    samples=[main("last-axis", (5, 7), axis=-1), *_RUNNING[1:], _WITH_INITIAL],
)
def cumulative_prod(x: Array, *, axis: int | None = None, include_initial: bool = False) -> Any:
    return np.cumulative_prod(x, axis=axis, dtype=x.dtype, include_initial=include_initial)


@cumulative_prod.composed
def _(x: Tensor, *, axis: int | None, include_initial: bool) -> Any:
    axis = axis_of(x.ndim, axis)
    length, y = x.shape[axis], xp.copy(gradient_leeway(x, _BY_DIVISION))
    for doubling in range(max(length - 1, 0).bit_length()):
        y = y * filled(along(y, axis, 0, length - 2**doubling), axis, 2**doubling, 0, 1)
    return filled(y, axis, int(include_initial), 0, 1)


_TRUTH: dict[str, Any] = {"dtypes": ORDINARY, "samples": _SHAPES}


@composite(**_TRUTH)
def count_nonzero(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Any:
    true = x if x.dtype == "bool" else xp.not_equal(x, 0)
    return sum_(xp.astype(true, dtype="int64"), axis=axis, keepdims=keepdims)


@composite(**_TRUTH)
def any_(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return count_nonzero(x, axis=axis, keepdims=keepdims) > 0


@composite(**_TRUTH)
def all_(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Any:
    return ~any_(xp.equal(x, 0), axis=axis, keepdims=keepdims)


_MEAN_OF_NOTHING = Choice(
    "mean-of-nothing",
    {"nan": "The mean of no elements is NaN.", "zero": "The mean of no elements is 0."},
)


def average(x: Tensor, axis: Axes) -> Any:
    """The mean with its axes kept, for values that are known to be in range."""
    return sum_(x, axis=axis, keepdims=True) / count_along(x.shape, axis)


@composite(samples=_REDUCTIONS)
def mean(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Any:
    if not count_along(x.shape, axis) and _MEAN_OF_NOTHING.pick() == "zero":
        return sum_(x, axis=axis, keepdims=keepdims)
    scaled, scale = rescaled(x, axis, least=1) if x.dtype == "float64" else (x, None)
    return reshaped(restored(average(scaled, axis), scale), reduced(x.shape, axis, keepdims))


@mean.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Tensor:
    return spread_to(kept(g, x, axis) / max(count_along(x.shape, axis), 1), x.shape)


def _scaled_variance(x: Tensor, axis: Axes, correction: float) -> tuple[Tensor, Tensor | None]:
    scaled, scale = rescaled(x, axis)
    deviation = scaled - average(scaled, axis)
    freedom = count_along(x.shape, axis) - correction
    squares = sum_(deviation * deviation, axis=axis, keepdims=True)
    return squares / (freedom if freedom > 0 else math.nan), scale


_SPREADS = [*_REDUCTIONS, edge("corrected", (4, 7), axis=1, correction=1)]


@composite(samples=_SPREADS)
def var(x: Tensor, *, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Tensor:
    variance, scale = _scaled_variance(x, axis, correction)
    return reshaped(restored(restored(variance, scale), scale), reduced(x.shape, axis, keepdims))


@composite(samples=_SPREADS)
def std(x: Tensor, *, axis: Axes = None, correction: float = 0, keepdims: bool = False) -> Tensor:
    variance, scale = _scaled_variance(x, axis, correction)
    root = no_slope(xp.sqrt(variance), xp.equal(variance, 0))
    return reshaped(restored(root, scale), reduced(x.shape, axis, keepdims))


_NORM_OF_ZEROS = NoSlope("norm-of-zeros", "For a vector of zeros", default="zero")


@composite(
    samples=[
        *_REDUCTIONS,
        edge("ord1", (4, 7), axis=1, ord=1),
        edge("ord3", (4, 7), axis=1, ord=3),
        edge("ord-inf", (4, 7), axis=1, ord=math.inf),
    ]
)
def vector_norm(x: Tensor, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Any:
    if math.isinf(ord):
        return (xp.max if ord > 0 else xp.min)(xp.abs(x), axis=axis, keepdims=keepdims)
    if ord == 0:
        return xp.astype(count_nonzero(x, axis=axis, keepdims=keepdims), dtype=x.dtype)
    if ord == 1:
        return sum_(xp.abs(x), axis=axis, keepdims=keepdims)
    scaled, scale = rescaled(x, axis)
    if ord == 2:
        root = xp.sqrt(sum_(scaled * scaled, axis=axis, keepdims=True))
    else:
        total = sum_(xp.slope_power(xp.abs(scaled), ord), axis=axis, keepdims=True)
        root = no_slope(xp.slope_power(total, 1 / ord), xp.equal(total, 0))
        # Unscaled, the rounded exponent 1 / ord costs a share that grows with the logarithm.
        root = root if scale is None else leeway(root, root * xp.log(scale), 1)
    return reshaped(restored(root, scale), reduced(x.shape, axis, keepdims))


@vector_norm.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, *, axis: Axes, keepdims: bool, ord: float) -> Any:
    if ord != 2:
        return NotImplemented
    norm = kept(y, x, axis)
    zero = xp.equal(norm, 0)
    direction = _NORM_OF_ZEROS.apply(zero, x / xp.where(zero, 1, norm), x)
    return kept(g, x, axis) * direction


def shifted_by_max(x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """x less its largest element, where that is finite, and what was taken off."""
    if not count_along(x.shape, axis):
        return x, full(0, x.dtype, reduced(x.shape, axis, keepdims=True))
    largest = xp.max(x, axis=axis, keepdims=True)
    shift = xp.where(xp.isfinite(largest), largest, 0)
    return x - shift, shift


@composite(samples=_REDUCTIONS)
def logsumexp(x: Tensor, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    shifted, shift = shifted_by_max(x, axis)
    y = xp.log(sum_(xp.exp(shifted), axis=axis, keepdims=True)) + shift
    return reshaped(y, reduced(x.shape, axis, keepdims))


@logsumexp.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, *, axis: Axes, keepdims: bool) -> Any:
    if slope_from_output():
        return kept(g, x, axis) * xp.exp(x - kept(y, x, axis))
    return kept(g, x, axis) * from_rows(xp.softmax(as_rows(x, axis), axis=-1), x.shape, axis)


@composite(samples=_RUNNING)
def cumulative_logsumexp(x: Tensor, *, axis: int) -> Tensor:
    axis = axis_of(x.ndim, axis)
    length = x.shape[axis]
    rows = as_rows(x, axis)
    limits.check_shape((*rows.shape, length))
    so_far = table(np.tri(length, dtype=bool), "bool")
    y = logsumexp(
        xp.where(so_far, reshaped(rows, (*rows.shape[:-1], 1, length)), -math.inf), axis=-1
    )
    # The usual kernel is a running logaddexp, which rounds the result at every step.
    return from_rows(leeway(y, y, length), x.shape, axis)
