"""Sums, products and selections of elements."""

from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import of_product, of_quotient, of_sum, rounded
from conformance.dtypes import ALL, FLOATS, NUMBERS, SIGNED
from conformance.ops.conventions import Kinks, Ties, select
from conformance.ops.marks import no_slope, undefined
from conformance.ops.operator import composite, elementwise, flat
from conformance.ops.samples import ANY, DIVISOR, Domain, edge, main
from conformance.ops.tracing import Tensor, xp

_EXACT = rounded(0)
_SUM = rounded(None, of_sum, underflows=False)
_QUOTIENT = rounded(allowances.DIVIDE_OR_ROOT, of_quotient)
_SIGNED = FLOATS + SIGNED
_IEEE: dict[str, Any] = {"arity": 2, "dtypes": NUMBERS, "signed_zero": True}


def _same_radius(step: Step, evaluate: Evaluate, x: Ball) -> Ball:
    return Ball(evaluate(x.mid), x.rad, finite=x.finite, stored=x.stored)


def _divided(step: Step, evaluate: Evaluate, a: Ball, b: Ball) -> Ball:
    y: Ball = _QUOTIENT(step, evaluate, a, b)
    if step.lone or a.rad is not None or b.rad is not None:
        return y
    # Scaling by a power of two is exact, which keeps halves and ties where they are.
    exact = (np.frexp(b.mid)[0] == 0.5) & (np.abs(y.mid) >= step.working.smallest_normal)
    rad = np.where(exact & np.isfinite(y.mid), 0.0, y.radius)
    return Ball(y.mid, rad if rad.any() else None, finite=y.finite)


elementwise("add", np.add, _SUM, derivative=lambda g, y, a, b: (g, g), **_IEEE)
elementwise("subtract", np.subtract, _SUM, derivative=lambda g, y, a, b: (g, -g), **_IEEE)
elementwise(
    "multiply",
    np.multiply,
    rounded(None, of_product),
    derivative=lambda g, y, a, b: (g * b, g * a),
    **_IEEE,
)
elementwise(
    "divide",
    np.divide,
    _divided,
    derivative=lambda g, y, a, b: (g / b, -g * (y / b)),
    arity=2,
    domains=(ANY, DIVISOR),
    signed_zero=True,
    reads_zero_sign=True,
    singular_slopes=True,
)
elementwise(
    "negative",
    np.negative,
    _same_radius,
    derivative=lambda g, y, x: -g,
    dtypes=_SIGNED,
    signed_zero=True,
)
elementwise("copy", np.asarray, _same_radius, derivative=lambda g, y, x: g, dtypes=ALL[:-2])
elementwise("stop_gradient", np.asarray, _same_radius, derivative=flat)
elementwise("sign", np.sign, _EXACT, derivative=flat, dtypes=_SIGNED)

_ABS = Kinks("abs", 0, default="mean")
elementwise(
    "abs",
    np.abs,
    _same_radius,
    derivative=lambda g, y, x: g * _ABS.slope(x, -1, 1),
    dtypes=_SIGNED,
    signed_zero=True,
)


def _copied_sign(step: Step, evaluate: Evaluate, a: Ball, b: Ball) -> Ball:
    # No specification fixes the sign bit of a NaN.
    return _EXACT(step, evaluate, a, b).unknown_where(np.isnan(b.mid) & ~np.isnan(a.mid))  # type: ignore[no-any-return]


copysign = elementwise(
    "copysign", np.copysign, _copied_sign, arity=2, signed_zero=True, reads_zero_sign=True
)
_COPYSIGN = Kinks("copysign", 0, default="mean")


def _sign_bit(x: Tensor) -> Tensor:
    return select((x < 0) | (1 / x < 0), -1, 1, x)


copysign.composed(lambda a, b: xp.abs(a) * _sign_bit(b))
copysign.differentiated(lambda g, y, a, b: (g * _COPYSIGN.slope(a, -1, 1) * _sign_bit(b), None))

_MAXIMUM, _MINIMUM = Ties("maximum-ties"), Ties("minimum-ties")
elementwise(
    "maximum",
    np.maximum,
    _EXACT,
    derivative=lambda g, y, a, b: [g * share for share in _MAXIMUM.shares(a > b, a, b)],
    arity=2,
    dtypes=NUMBERS,
)
elementwise(
    "minimum",
    np.minimum,
    _EXACT,
    derivative=lambda g, y, a, b: [g * share for share in _MINIMUM.shares(a < b, a, b)],
    arity=2,
    dtypes=NUMBERS,
)

_LOW, _HIGH = np.array(-1.0), np.array(1.5)
_AT_LOW, _AT_HIGH = Ties("clip-at-low", "x", "low"), Ties("clip-at-high", "x", "high")


@composite(
    dtypes=NUMBERS,
    elementwise=True,
    domains=(Domain(points=(-1, 1.5)), Domain(usual=(-2, -0.5)), Domain(usual=(0.5, 2))),
    samples=[
        main("scalar-limits", (67,), _LOW, _HIGH).only(FLOATS),
        main("whole-limits", (67,), np.array(1.0), np.array(3.0)).only(NUMBERS[4:]),
        edge("tensor-limits", (3, 7), (7,), (3, 1)).only(FLOATS),
        edge("equal-limits", (7,), np.array(1.0), np.array(1.0)),
        edge("open-above", (7,), _LOW, np.array(np.inf)).only(FLOATS),
    ],
)
def clip(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    return undefined(xp.minimum(xp.maximum(x, low), high), low > high)


@clip.differentiated
def _(g: Tensor, y: Tensor, x: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, ...]:
    g = undefined(g, low >= high)
    raised = xp.maximum(x, low)
    to_x, to_low = _AT_LOW.shares(x > low, x, low)
    to_raised, to_high = _AT_HIGH.shares(raised < high, raised, high)
    return g * to_raised * to_x, g * to_raised * to_low, g * to_high


@composite(dtypes=NUMBERS, elementwise=True)
def square(x: Tensor) -> Tensor:
    return x * x


@composite(elementwise=True, domains=(DIVISOR,), signed_zero=True, reads_zero_sign=True)
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@composite(dtypes=_SIGNED, elementwise=True)
def squared_difference(x1: Tensor, x2: Tensor) -> Tensor:
    difference = x1 - x2
    return difference * difference


@composite(elementwise=True, domains=(ANY, DIVISOR))
def safe_divide(x1: Tensor, x2: Tensor) -> Any:
    zero = xp.equal(x2, 0)
    return xp.where(zero, 0, x1 / xp.where(zero, 1, no_slope(x2, zero)))
