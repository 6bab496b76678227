"""Error rules for primitives that work element by element."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product
from typing import Any

import numpy as np

from conformance.bounds.ball import OVERFLOWED, UNKNOWN, Ball, Evaluate, Rule, Step, all_finite
from conformance.dtypes import Array

# Called as spread(evaluate, result, *operands): how far the operands' radii can move the result.
Spread = Callable[..., Any]


def distance(a: Any, b: Any) -> Array:
    """Zero for the same infinity or two NaNs, and unknown where only one is a number."""
    gap = np.abs(a - b)
    if all_finite(gap):
        return np.asarray(gap)
    same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(same, 0.0, np.where(np.isnan(gap), UNKNOWN, gap))


def across_corners(evaluate: Evaluate, y: Array, *xs: Ball) -> Any:
    """For functions that are monotone in each operand; a jump then admits both of its sides."""
    corners = product(*(x.corners() for x in xs))
    return reduce(np.maximum, (distance(evaluate(*corner), y) for corner in corners))


def slope_at_most(limit: float, height: float = np.inf) -> Spread:
    return lambda evaluate, y, *xs: np.minimum(limit * of_sum(evaluate, y, *xs), height)


def of_sum(evaluate: Evaluate, y: Array, *xs: Ball) -> Any:
    return reduce(np.add, [x.rad for x in xs if x.rad is not None])


def of_product(evaluate: Evaluate, y: Array, a: Ball, b: Ball) -> Any:
    if a.rad is None:
        return np.abs(a.mid) * b.rad
    if b.rad is None:
        return np.abs(b.mid) * a.rad
    return np.abs(a.mid) * b.rad + a.rad * (np.abs(b.mid) + b.rad)


def of_quotient(evaluate: Evaluate, y: Array, a: Ball, b: Ball) -> Any:
    if b.rad is None:
        return a.rad / np.abs(b.mid)
    least = np.abs(b.mid) - b.rad
    moved = np.abs(y) * (b.rad / least) + (0.0 if a.rad is None else a.rad / least)
    return np.where(least > 0, moved, np.where(b.rad > 0, UNKNOWN, 0.0))


def unless_across(branch: Callable[..., Any], spread: Spread = across_corners) -> Spread:
    """For functions with poles or cuts: `branch` must be the same at every corner."""

    def guarded(evaluate: Evaluate, y: Array, *xs: Ball) -> Any:
        crossed = across_corners(branch, branch(*(x.mid for x in xs)), *xs) > 0
        return np.where(crossed, UNKNOWN, spread(evaluate, y, *xs))

    return guarded


def rounded(
    allowance: float | None,
    spread: Spread = across_corners,
    *,
    underflows: bool = True,
    terms: Callable[..., Any] | None = None,
) -> Rule:
    """The rule of an elementwise primitive that adds `allowance` roundoffs of its own.

    None stands for a correctly rounded step. Roundoff is relative to the result, or to
    `terms(result, *midpoints)` for a function that no algorithm computes without cancelling.
    """

    def rule(step: Step, evaluate: Evaluate, *xs: Ball, **attrs: Any) -> Ball:
        evaluate = partial(evaluate, **attrs) if attrs else evaluate
        mids = [x.mid for x in xs]
        y = evaluate(*mids)
        if y.dtype.kind != "f":
            return _discrete(y, xs)
        inexact, finite = False, True
        for x in xs:
            inexact |= x.rad is not None
            finite &= x.finite
        moved = spread(evaluate, y, *xs) if inexact else None
        units = step.room if allowance is None else allowance
        if not units:
            own, stored = None, all(x.stored for x in xs)
            rad = moved if moved is None or moved.shape == y.shape else moved + np.zeros(y.shape)
        else:
            stored = False
            size = np.abs(y) if terms is None else terms(y, *mids)
            own = size * (units * step.unit)
            if underflows:
                zeros = np.count_nonzero(y) < y.size
                own = own + units * step.tiny * (_may_underflow(y, xs) if zeros else 1.0)
            rad = own if moved is None else own + moved * (1 + units * step.unit)
        if finite and (own is not None or all_finite(y)) and (rad is None or all_finite(rad)):
            return Ball(y, rad, finite=True, stored=stored)
        return Ball.checked(y, _settle(evaluate, y, xs, rad, own), stored=stored)

    return rule


def _may_underflow(y: Array, xs: tuple[Ball, ...]) -> Any:
    """A zero result is exact if an operand is exactly zero or infinite."""
    numbers = ((x.mid != 0) & ~np.isinf(x.mid) | (x.radius > 0) for x in xs)
    return (y != 0) | reduce(np.logical_and, numbers)


def _settle(evaluate: Evaluate, y: Array, xs: tuple[Ball, ...], rad: Any, own: Any) -> Any:
    """Radii where NaN or infinity takes part, which formulas for numbers cannot give."""
    inexact = any(x.rad is not None for x in xs)
    if not inexact and own is None:
        return None
    odd = reduce(np.logical_or, (~np.isfinite(x.mid) for x in xs), ~np.isfinite(y))
    careful = across_corners(evaluate, y, *xs) if inexact else np.zeros(y.shape)
    if own is not None:
        pole = reduce(np.logical_or, ((x.mid == 0) | np.isinf(x.mid) & (x.radius == 0) for x in xs))
        overflowed = np.isinf(y) & ~pole & (careful == 0)
        careful = np.where(overflowed, OVERFLOWED, careful + np.where(np.isfinite(own), own, 0))
    unknown = reduce(np.logical_or, (x.unknown for x in xs))
    return np.where(unknown, UNKNOWN, np.where(odd | np.isnan(rad), careful, rad))


def with_poles_at(poles: Callable[[Array], Any], rule: Rule) -> Rule:
    """An infinity at a pole other than zero is exact, not an overflow."""

    def at_poles(step: Step, evaluate: Evaluate, x: Ball, **attrs: Any) -> Ball:
        y: Ball = rule(step, evaluate, x, **attrs)
        if y.finite:
            return y
        return Ball.checked(y.mid, np.where(poles(x.mid) & (x.radius == 0), 0.0, y.radius))

    return at_poles


def _discrete(y: Array, xs: tuple[Ball, ...]) -> Ball:
    """Integer arithmetic is exact, and says nothing about operands that are in doubt."""
    exact = Ball(y, finite=True, stored=True)
    doubts = [x.rad > 0 for x in xs if x.rad is not None]
    return exact.unknown_where(reduce(np.logical_or, doubts)) if doubts else exact


def predicate(step: Step, evaluate: Evaluate, *xs: Ball) -> Ball:
    """Comparisons, tests and logic: in doubt (radius 1) where the radii allow either answer."""
    y = evaluate(*(x.mid for x in xs))
    if all(x.rad is None for x in xs):
        return Ball(y, finite=True, stored=True)
    corners = [x.corners() for x in xs]
    doubt = reduce(np.logical_or, (evaluate(*corner) != y for corner in product(*corners)))
    if len(xs) == 2 and xs[0].mid.dtype != bool:
        # Ranges that overlap hold a pair of equal values, which no corner need show.
        a, b = corners
        overlap = (a[0] <= b[-1]) & (b[0] <= a[-1]) & (xs[0].radius + xs[1].radius > 0)
        doubt = doubt | overlap
    if not all(x.finite for x in xs):
        doubt = reduce(np.logical_or, (x.unknown for x in xs), doubt)
    return Ball(y, doubt.astype(np.float64) if doubt.any() else None, finite=True, stored=True)


def selected(step: Step, evaluate: Evaluate, condition: Ball, a: Ball, b: Ball) -> Ball:
    """`where`: the chosen operand's radius, or both operands if the choice is in doubt."""
    y = np.where(condition.mid, a.mid, b.mid)
    finite, stored = a.finite and b.finite, a.stored and b.stored
    if a.rad is None and b.rad is None and condition.rad is None:
        return Ball(y, finite=finite or all_finite(y), stored=stored)
    rad = np.where(condition.mid, a.radius, b.radius)
    if condition.rad is not None:
        apart = distance(a.mid.astype(np.float64), b.mid.astype(np.float64))
        other = apart + np.where(condition.mid, b.radius, a.radius)
        rad = np.where(condition.rad > 0, np.maximum(rad, other), rad)
    return (
        Ball(y, rad, finite=True, stored=stored) if finite else Ball.checked(y, rad, stored=stored)
    )
