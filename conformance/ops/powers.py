"""Roots, powers, exponentials and logarithms."""

import math
from functools import partial
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import rounded, slope_at_most, unless_across, with_poles_at
from conformance.dtypes import FLOATS, NUMPY, Array
from conformance.ops.conventions import Choice, NoSlope, slope_from_output
from conformance.ops.marks import no_slope, undefined
from conformance.ops.operator import composite, elementwise
from conformance.ops.samples import ANY, POSITIVE, PROBABILITY, Domain, edge
from conformance.ops.tracing import Tensor, xp

_GROWING = rounded(allowances.ELEMENTARY)
_LOGARITHM = rounded(allowances.ELEMENTARY, underflows=False)
_ROOT = rounded(allowances.DIVIDE_OR_ROOT, underflows=False)
_LN2, _LN10 = math.log(2), math.log(10)


def _root(step: Step, evaluate: Evaluate, x: Ball) -> Any:
    if step.lone or x.rad is None:
        return _ROOT(step, evaluate, x)
    # Inside a formula the operand is a sum of squares, which rounding cannot make negative.
    return _ROOT(step, lambda v: np.sqrt(np.where(x.mid >= 0, np.maximum(v, 0), v)), x)


elementwise(
    "sqrt",
    np.sqrt,
    _root,
    derivative=lambda g, y, x: g / (2 * y),
    domains=(POSITIVE,),
    signed_zero=True,
)


@composite(elementwise=True, domains=(POSITIVE,), reads_zero_sign=True)
def rsqrt(x: Tensor) -> Any:
    return 1 / xp.sqrt(x)


rsqrt.differentiated(lambda g, y, x: -0.5 * g * (y * y * y))

elementwise("exp", np.exp, _GROWING, derivative=lambda g, y, x: g * y)
elementwise(
    "exp2",
    np.exp2,
    _GROWING,
    formula=lambda x: xp.pow(2, x),
    derivative=lambda g, y, x: g * _LN2 * y,
)
elementwise(
    "expm1",
    np.expm1,
    _GROWING,
    formula=lambda x: xp.exp(x) - 1,
    derivative=lambda g, y, x: g * (y + 1 if slope_from_output() else xp.exp(x)),
    signed_zero=True,
)
elementwise("log", np.log, _LOGARITHM, derivative=lambda g, y, x: g / x, domains=(POSITIVE,))
for _name, _evaluate, _base in (("log2", np.log2, _LN2), ("log10", np.log10, _LN10)):
    elementwise(
        _name,
        _evaluate,
        _LOGARITHM,
        formula=lambda x, base=_base: xp.log(x) / base,
        derivative=lambda g, y, x, base=_base: g / base / x,
        domains=(POSITIVE,),
    )
elementwise(
    "log1p",
    np.log1p,
    with_poles_at(lambda x: x == -1, _GROWING),
    formula=lambda x: xp.log(1 + x),
    derivative=lambda g, y, x: g / (1 + x),
    domains=(Domain(low=-1, usual=(-0.9, 3), points=(-1,)),),
    signed_zero=True,
)


@composite(elementwise=True, domains=(PROBABILITY,))
def logit(x: Tensor) -> Any:
    return xp.log(x / (1 - x))


logit.differentiated(lambda g, y, x: g / (x * (1 - x)))


@composite(elementwise=True, domains=(ANY, POSITIVE))
def xlogy(x1: Tensor, x2: Tensor) -> Any:
    return xp.where(xp.equal(x1, 0) & ~xp.isnan(x2), 0, x1 * xp.log(x2))


@xlogy.differentiated
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    g = undefined(g, xp.equal(a, 0) & (b <= 0))
    return g * xp.log(b), g * (a / b)


@composite(elementwise=True)
def logaddexp(x1: Tensor, x2: Tensor) -> Any:
    gap = xp.where(xp.isinf(x1) & xp.equal(x1, x2), 0, x1 - x2)
    return xp.maximum(x1, x2) + xp.log1p(xp.exp(-xp.abs(gap)))


@logaddexp.differentiated
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    if slope_from_output():
        return g * xp.exp(a - y), g * xp.exp(b - y)
    return g * xp.sigmoid(a - b), g * xp.sigmoid(b - a)


hypot = elementwise(
    "hypot",
    np.hypot,
    rounded(allowances.ELEMENTARY, slope_at_most(1)),
    formula=lambda a, b: xp.sqrt(a * a + b * b),
    arity=2,
)
_HYPOT_ORIGIN = NoSlope("hypot-at-origin", "At the origin", half=0.5)


@hypot.differentiated
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    origin = xp.equal(y, 0)
    return [g * _HYPOT_ORIGIN.apply(origin, x / y, a, b) for x in (a, b)]


_REAL_POWER = rounded(
    allowances.SPECIAL, unless_across(lambda x, p: np.where(p < 0, np.sign(x), 0.0))
)


def _power(step: Step, evaluate: Evaluate, x: Ball, p: Ball) -> Any:
    if x.mid.dtype.kind == "f":
        y = _REAL_POWER(step, evaluate, x, p)
        # A negative base has a power only at whole exponents, which no corner need be.
        return y if p.rad is None else y.unknown_where((x.mid < 0) & (p.rad > 0))
    y = _REAL_POWER(step, lambda a, b: evaluate(a, np.maximum(b, 0)), x, p)
    overflows = np.abs(x.mid * 1.0) ** p.mid > np.iinfo(NUMPY[step.dtype]).max
    return y.unknown_where((p.mid < 0) | overflows)


def _one_less(step: Step, evaluate: Evaluate, p: Ball) -> Ball:
    # Exact for whole numbers, or a negative base would have no power.
    y: Array = p.mid - 1
    whole = ~np.isfinite(y) | (np.rint(y) == y) & (np.abs(y) * step.unit < 1)
    return Ball.checked(y, p.radius + np.where(whole, 0.0, step.room * step.unit * np.abs(y)))


elementwise(
    "decrement",
    lambda p: p - 1,
    _one_less,
    formula=lambda p: p - 1,
    derivative=lambda g, y, p: g,
    public=False,
)

_ZERO_TO_ZERO = NoSlope("pow-0-0-base", "For 0 to the power 0, by the base,", default="zero")
_NEGATIVE_BASE = NoSlope("pow-negative-base", "For a negative base, by the exponent,")
_ZERO_BASE = Choice(
    "pow-zero-base",
    {
        "infinite": "For a zero base and an exponent up to 0, the exponent's gradient is infinite.",
        "zero": "For a zero base the exponent's gradient is always 0.",
    },
)


def _pow_derivative(g: Tensor, y: Tensor, x: Tensor, p: Tensor, *, written: bool) -> Any:
    zero_base, zero_power = xp.equal(x, 0), xp.equal(p, 0)
    both = zero_base & zero_power
    # At a zero base, mixed derivatives are at best one-sided.
    exponent = no_slope(p, zero_base) if x.shape == p.shape or not x.shape else p
    by_base = exponent * xp.slope_power(xp.where(both, 1, x), xp.decrement(exponent))
    if written:
        g = no_slope(g, both)
        by_base = _ZERO_TO_ZERO.apply(both, by_base, x, p)
    flat_at_zero = zero_base
    if _ZERO_BASE.pick(zero_base & (p <= 0)) == "infinite":
        flat_at_zero = zero_base & (p > 0)
    by_power = y * xp.log(xp.where(flat_at_zero, 1, xp.abs(x)))
    return g * by_base, g * no_slope(_NEGATIVE_BASE.apply(x < 0, by_power), x <= 0, x, p)


_WHOLE_POWERS = np.array([1.0, 2, 3, 0, -1, -2, 1])
elementwise(
    "pow",
    np.power,
    _power,
    derivative=partial(_pow_derivative, written=True),
    arity=2,
    dtypes=(*FLOATS, "int32", "int64"),
    domains=(
        Domain(usual=(0.2, 3), points=(1, -1), integers=(-21, 21)),
        Domain(points=(1, 2, 3, 0.5, -1), integers=(0, 7)),
    ),
    samples=[
        edge("negative-base", np.array([-1.5, -0.5, -2, -3, -0.7, -4, -1]), _WHOLE_POWERS).only(
            FLOATS
        ),
        edge("zero-base", np.zeros(4), np.array([1.0, 2, 3, 4])).only(FLOATS),
        edge("squared", (7,), np.array(2.0)),
        edge("first-power", (7,), np.array(1.0)),
        edge("root", (7,), np.array(0.5)).only(FLOATS),
        edge("past-2-53", np.array([3.0, 7, 11, 21]), np.array([39.0, 22, 18, 14])).only(
            ("int64",)
        ),
    ],
    may_refuse=True,
    reads_zero_sign=True,
)
# The power inside a slope: x to the 1 is smooth at 0, so the 0 to the 0 in its slope is no choice.
elementwise(
    "slope_power",
    np.power,
    _power,
    formula=lambda x, p: xp.pow(x, p),
    derivative=partial(_pow_derivative, written=False),
    arity=2,
    public=False,
)
