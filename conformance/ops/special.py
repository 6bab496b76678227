"""The error and gamma functions. SciPy is imported on use, since workers may not have it."""

import math
from typing import Any

import numpy as np

from conformance.bounds import allowances
from conformance.bounds.ball import Ball, Evaluate, Step
from conformance.bounds.elementwise import rounded, unless_across, with_poles_at
from conformance.dtypes import Array
from conformance.ops.marks import first_spec
from conformance.ops.operator import elementwise, primitive
from conformance.ops.samples import Domain
from conformance.ops.tracing import Tensor, xp


def _scipy(name: str) -> Evaluate:
    def evaluate(*arguments: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arguments)

    return evaluate


def _bell(x: Tensor) -> Any:
    return 2 / math.sqrt(math.pi) * xp.exp(-(x * x))


def _erfc(x: Array) -> Any:
    # SciPy's erfc rounds x*x, which costs hundreds of units in the tail; the C library's does not.
    return np.vectorize(math.erfc, otypes=[np.float64])(x)


elementwise(
    "erf",
    _scipy("erf"),
    rounded(allowances.ELEMENTARY),
    derivative=lambda g, y, x: g * _bell(x),
    signed_zero=True,
)
elementwise(
    "erfc",
    _erfc,
    rounded(allowances.SPECIAL),
    formula=lambda x: 1 - xp.erf(x),
    derivative=lambda g, y, x: -g * _bell(x),
)


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (np.rint(x) == x)


def _lgamma(x: Array) -> Any:
    small = np.abs(x) < 1e-300  # SciPy overflows on subnormal numbers
    return np.where(small, -np.log(np.abs(x)), np.where(np.isinf(x), np.inf, _scipy("gammaln")(x)))


def _polygamma(x: Array, order: int) -> Any:
    """The derivative of lgamma of order + 1, by reflection for negative x."""
    positive = np.where(x < 0, 1 - x, x)
    if order == 0:
        y = _scipy("digamma")(positive)
    else:
        y = (-1) ** (order + 1) * math.factorial(order) * _scipy("zeta")(order + 1, positive)
    cotangent = np.polynomial.Polynomial([0, 1])
    for _ in range(order):
        cotangent = cotangent.deriv() * np.polynomial.Polynomial([-1, 0, -1])
    offset = x - np.rint(x)
    pole_term = np.pi ** (order + 1) * cotangent(1 / np.tan(np.pi * offset))
    return np.where(x < 0, (-1) ** order * y - pole_term, y)


def _gamma_rule(order: int) -> Any:
    """For lgamma (order -1) and its derivatives."""

    def spread(evaluate: Evaluate, y: Array, x: Ball) -> Any:
        # Between two poles the slope is steepest at an end.
        slopes = [np.abs(_polygamma(corner, order + 1)) for corner in x.corners()]
        return np.where(x.radius > 0, np.maximum(*slopes) * x.radius, 0.0)

    def terms(y: Array, x: Array) -> Any:
        # Recurrence and reflection add terms of this size, which cancel near each root.
        if order > 0:
            return np.abs(y) + np.where(x < 0, np.pi ** (order + 1), 0.0)
        reflected = np.abs(_lgamma(1 - x)) if order < 0 else np.log1p(np.abs(x))
        return np.abs(y) + 1 + np.where(x < 0, reflected, 0.0)

    between_poles = unless_across(lambda x: np.minimum(np.floor(x), 0), spread)
    return rounded(allowances.SPECIAL, between_poles, terms=terms)


def _off_poles(step: Step, evaluate: Evaluate, x: Ball, *, order: int = 0) -> Ball:
    y: Ball = _gamma_rule(order)(step, lambda v: _polygamma(v, order), x)
    # The two sides of a pole may differ in sign, and libraries disagree on what to give there.
    return y.unknown_where(_is_pole(x.mid))


# Some kernels step up from a negative input one at a time, so a huge one would hang each run.
_GAMMA = (Domain(low=-1e4, usual=(0.1, 6), points=(1, 2, -0.5, -2.5)),)
elementwise(
    "lgamma",
    _lgamma,
    with_poles_at(_is_pole, _gamma_rule(-1)),
    derivative=lambda g, y, x: g * xp.digamma(x),
    domains=_GAMMA,
)
elementwise(
    "digamma",
    lambda x: _polygamma(x, 0),
    _off_poles,
    derivative=lambda g, y, x: g * xp.polygamma(x, order=1),
    domains=_GAMMA,
)


@primitive(first_spec, _off_poles, elementwise=True, public=False)
def polygamma(x: Array, *, order: int) -> Any:
    return _polygamma(x, order)


polygamma.differentiated(lambda g, y, x, order: g * polygamma(x, order=order + 1))
