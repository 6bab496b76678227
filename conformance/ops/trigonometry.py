"""Circular and hyperbolic functions."""

import math
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.elementwise import rounded, slope_at_most, unless_across, with_poles_at
from conformance.ops.conventions import NoSlope, or_limit, select, slope_from_output
from conformance.ops.operator import composite, elementwise
from conformance.ops.samples import UNIT, Domain
from conformance.ops.tracing import Tensor, xp

_MONOTONE = rounded(allowances.ELEMENTARY)
_WAVE = rounded(allowances.ELEMENTARY, slope_at_most(1, height=2))
_ANGLE = (Domain(points=(math.pi / 2, math.pi, -math.pi)),)


def _odd(name: str, evaluate: Any, slope: Any, bound: Any = _MONOTONE, **declared: Any) -> None:
    def derivative(g: Tensor, y: Tensor, x: Tensor) -> Any:
        return g * slope(y, x)

    elementwise(name, evaluate, bound, derivative=derivative, signed_zero=True, **declared)


def _one_minus_square(x: Tensor) -> Tensor:
    return (1 - x) * (1 + x)


def _tanh_slope(y: Tensor, x: Tensor) -> Any:
    return 1 - y * y if slope_from_output() else 4 * xp.sigmoid(2 * x) * xp.sigmoid(-2 * x)


_odd("sin", np.sin, lambda y, x: xp.cos(x), _WAVE, domains=_ANGLE)
_odd(
    "tan",
    np.tan,
    lambda y, x: 1 + y * y,
    rounded(allowances.ELEMENTARY, unless_across(lambda x: np.rint(x / np.pi))),
    formula=lambda x: xp.sin(x) / xp.cos(x),
    domains=_ANGLE,
)
_odd(
    "asin",
    np.arcsin,
    lambda y, x: xp.rsqrt(_one_minus_square(x)),
    formula=lambda x: xp.atan2(x, xp.sqrt(_one_minus_square(x))),
    domains=(UNIT,),
)
_odd("atan", np.arctan, lambda y, x: xp.square(1 / xp.hypot(x, 1)))
_odd("sinh", np.sinh, lambda y, x: xp.cosh(x), formula=lambda x: (xp.exp(x) - xp.exp(-x)) / 2)
_odd("tanh", np.tanh, _tanh_slope)
_odd(
    "asinh",
    np.arcsinh,
    lambda y, x: 1 / (xp.cosh(y) if slope_from_output() else xp.hypot(x, 1)),
    formula=lambda x: xp.sign(x) * xp.log(xp.abs(x) + xp.hypot(x, 1)),
)
_odd(
    "atanh",
    np.arctanh,
    lambda y, x: 1 / _one_minus_square(x),
    with_poles_at(lambda x: np.abs(x) == 1, _MONOTONE),
    formula=lambda x: (xp.log1p(x) - xp.log1p(-x)) / 2,
    domains=(UNIT,),
)
elementwise("cos", np.cos, _WAVE, derivative=lambda g, y, x: -g * xp.sin(x), domains=_ANGLE)
elementwise(
    "cosh",
    np.cosh,
    _MONOTONE,
    derivative=lambda g, y, x: g * xp.sinh(x),
    formula=lambda x: (xp.exp(x) + xp.exp(-x)) / 2,
)
elementwise(
    "acos",
    np.arccos,
    _MONOTONE,
    formula=lambda x: xp.atan2(xp.sqrt(_one_minus_square(x)), x),
    derivative=lambda g, y, x: -g * xp.rsqrt(_one_minus_square(x)),
    domains=(UNIT,),
)
elementwise(
    "acosh",
    np.arccosh,
    _MONOTONE,
    formula=lambda x: xp.log(x + xp.sqrt(x - 1) * xp.sqrt(x + 1)),
    derivative=lambda g, y, x: (
        g / (xp.sinh(y) if slope_from_output() else xp.sqrt(x - 1) * xp.sqrt(x + 1))
    ),
    domains=(Domain(low=1, usual=(1.2, 5), points=(1,)),),
)


def _angle_spread(evaluate: Any, y: Any, a: Any, b: Any) -> Any:
    moved = np.hypot(a.radius, b.radius)
    near = np.hypot(a.mid, b.mid) - moved
    across_cut = (b.mid - b.radius <= 0) & (np.abs(a.mid) <= a.radius) & (a.radius > 0)
    return np.where(moved == 0, 0.0, np.where(across_cut | (near <= 0), 2 * np.pi, moved / near))


atan2 = elementwise(
    "atan2",
    np.arctan2,
    rounded(allowances.ELEMENTARY, _angle_spread),
    arity=2,
    signed_zero=True,
    reads_zero_sign=True,
)
_ATAN2_ORIGIN = NoSlope("atan2-at-origin", "At the origin")


@atan2.composed
def _(a: Tensor, b: Tensor) -> Any:
    turn = xp.where(b < 0, select(a < 0, -math.pi, math.pi, a), 0)
    return xp.where(xp.equal(b, 0) & xp.equal(a, 0), 0, xp.atan(a / b) + turn)


@atan2.differentiated
def _(g: Tensor, y: Tensor, a: Tensor, b: Tensor) -> list[Tensor]:
    length = xp.hypot(a, b)
    origin = xp.equal(length, 0)
    return [g * _ATAN2_ORIGIN.apply(origin, x / length / length, a, b) for x in (b, -a)]


@composite(elementwise=True, domains=(Domain(points=(1, -2)),))
def sinc(x: Tensor) -> Tensor:
    # Near 0 the quotient's derivatives cancel; this much of the series is exact in float64 there.
    near = xp.abs(x) < 2.0**-10
    far_angle = math.pi * xp.where(near, 1, x)
    square = xp.square(math.pi * xp.where(near, x, 0))
    series = 1 - square / 6 * (1 - square / 20 * (1 - square / 42 * (1 - square / 72)))
    return or_limit(xp.where(near, series, xp.sin(far_angle) / far_angle), xp.isinf(x), 0)
